package storehttp

import (
	"context"
	"errors"
	"io"
	"net/http"
)

// Get makes one request and returns up to limit bytes of the reply. Its error is one plain line, safe to show.
func Get(ctx context.Context, o Options, url string, limit int64) (status int, body []byte, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, nil, Plain(err)
	}
	client := Client(o)
	defer client.CloseIdleConnections()
	resp, err := client.Do(req)
	if err != nil {
		return 0, nil, Plain(err)
	}
	defer resp.Body.Close()
	if body, err = io.ReadAll(io.LimitReader(resp.Body, limit)); err != nil {
		return 0, nil, Plain(err)
	}
	return resp.StatusCode, body, nil
}

// Plain words an error the same way each time it happens, without the local port of the attempt.
func Plain(err error) error {
	if fault := Classify(err); fault != nil {
		return errors.New(fault.Message)
	}
	return errors.New(Clean(err.Error()))
}
