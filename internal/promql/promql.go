// Package promql sends instant queries to an existing Prometheus.
package promql

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/registrygate/registry-gate/internal/storehttp"
)

// giveUpAfter keeps a dead server from costing a time-out for each of thousands of queries.
const giveUpAfter = 8

// Options say how to reach the server.
type Options struct {
	URL string
	// TokenFile holds a bearer token, and CAFile the server's CA. Both are optional.
	TokenFile, CAFile string
	Timeout           time.Duration
}

// Client sends each distinct query once. It is safe for concurrent use.
type Client struct {
	api v1.API
	// silences counts the queries in a row that got no reply at all.
	silences atomic.Int32

	mu      sync.Mutex
	answers map[string]func() (model.Vector, error)
}

// New reads the token and the CA. It sends nothing.
func New(o Options) (*Client, error) {
	options := storehttp.Options{Timeout: o.Timeout}
	if o.CAFile != "" {
		pem, err := os.ReadFile(o.CAFile)
		if err != nil {
			return nil, fmt.Errorf("read Prometheus' CA: %w", err)
		}
		if options.RootCAs = x509.NewCertPool(); !options.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", o.CAFile)
		}
	}
	client := storehttp.Client(options)
	if o.TokenFile != "" {
		text, err := os.ReadFile(o.TokenFile)
		if err != nil {
			return nil, fmt.Errorf("read Prometheus' token: %w", err)
		}
		words := strings.Fields(string(text))
		if len(words) != 1 {
			return nil, fmt.Errorf("%s must hold one token and nothing else", o.TokenFile)
		}
		client.Transport = bearer{token: words[0], next: client.Transport}
	}
	inner, err := api.NewClient(api.Config{Address: o.URL, Client: client})
	if err != nil {
		return nil, errors.New(storehttp.Clean(err.Error()))
	}
	return &Client{api: v1.NewAPI(inner), answers: map[string]func() (model.Vector, error){}}, nil
}

type bearer struct {
	token string
	next  http.RoundTripper
}

func (b bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+b.token)
	return b.next.RoundTrip(req)
}

// Query returns the samples of an instant query. Its error is one line, safe to show.
func (c *Client) Query(ctx context.Context, query string) (model.Vector, error) {
	query = strings.TrimSpace(query)
	c.mu.Lock()
	answer := c.answers[query]
	if answer == nil {
		answer = sync.OnceValues(func() (model.Vector, error) { return c.send(ctx, query) })
		c.answers[query] = answer
	}
	c.mu.Unlock()
	return answer()
}

func (c *Client) send(ctx context.Context, query string) (model.Vector, error) {
	if c.silences.Load() >= giveUpAfter {
		return nil, fmt.Errorf("not sent, as the last %d queries got no reply", giveUpAfter)
	}
	// With no time given, the server uses its own clock.
	value, warnings, _, err := c.api.Query(ctx, query, time.Time{})
	if fault := storehttp.Classify(err); fault != nil {
		c.silences.Add(1)
		return nil, errors.New(fault.Message)
	}
	c.silences.Store(0)
	if err != nil {
		return nil, errors.New(storehttp.Clean(err.Error()))
	}
	for _, warning := range warnings {
		// Any other is about a store that did not answer, whose missing series could read as good news.
		if !strings.HasPrefix(warning, "PromQL ") {
			return nil, errors.New("the answer is partial: " + storehttp.Clean(warning))
		}
	}
	vector, ok := value.(model.Vector)
	if !ok {
		return nil, errors.New("the result is not an instant vector")
	}
	return vector, nil
}
