package storagetest

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/registrygate/registry-gate/health"
)

const (
	patience   = time.Minute
	networkDir = base + "/_gate/network"
)

func testNetwork(t *testing.T, h Harness) {
	t.Run("unreachable", func(t *testing.T) {
		server := httptest.NewServer(http.NotFoundHandler())
		server.Close()
		for name, call := range calls(h.OpenAt(t, server.URL, patience), networkDir) {
			wantFault(t, name, call(t.Context()), health.EndpointUnreachable, true)
		}
	})
	t.Run("hanging", func(t *testing.T) {
		for name, call := range calls(h.OpenAt(t, hang(t, func() {}), 50*time.Millisecond), networkDir) {
			wantFault(t, name, call(t.Context()), health.EndpointTimeout, true)
		}
	})
	t.Run("cancelled while waiting", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		if _, err := h.OpenAt(t, hang(t, cancel), patience).List(ctx, blobsDir, 1); !errors.Is(err, context.Canceled) {
			t.Errorf("List: got %v, want context.Canceled", err)
		}
	})

	page := "<!doctype html>\n<html><head><title>Console</title></head><body>" + strings.Repeat("<p>Log in</p>\n", 1000) + "</body></html>"
	for _, reply := range []struct {
		name              string
		status            int
		contentType, body string
		calls             []string
		code              health.Code
		transient         bool
	}{
		{"a web page", http.StatusOK, "text/html", page, []string{"List"}, health.EndpointNotStorage, false},
		{"a web server's 404", http.StatusNotFound, "text/html", page, []string{"List", "Read"}, health.EndpointNotStorage, false},
		{"overloaded", http.StatusServiceUnavailable, "", "", []string{"List", "Read", "Write"}, health.StorageError, true},
		{"throttled", http.StatusTooManyRequests, "", "", []string{"List", "Read", "Write"}, health.StorageError, true},
		{"forbidden", http.StatusForbidden, "", "", []string{"List", "Read", "Write"}, health.AccessDenied, false},
	} {
		t.Run(reply.name, func(t *testing.T) {
			var requests atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				requests.Add(1)
				w.Header().Set("Content-Type", reply.contentType)
				w.WriteHeader(reply.status)
				_, _ = io.WriteString(w, reply.body)
			}))
			defer server.Close()
			all := calls(h.OpenAt(t, server.URL, patience), networkDir)
			for _, name := range reply.calls {
				wantFault(t, name, all[name](t.Context()), reply.code, reply.transient)
				if n := requests.Swap(0); n != 1 {
					t.Errorf("%s made %d requests, want 1", name, n)
				}
			}
		})
	}
}

// hang starts a server that calls arrived for each request and never answers.
func hang(t *testing.T, arrived func()) (url string) {
	release := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		arrived()
		<-release
	}))
	t.Cleanup(func() {
		close(release)
		server.Close()
	})
	return server.URL
}
