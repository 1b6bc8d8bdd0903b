package app

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/registrygate/registry-gate/internal/storehttp"
)

// DefaultListen is the probe port's address.
const DefaultListen = ":5002"

// ProbeOptions are the flags of `probe`.
type ProbeOptions struct {
	// URL is empty for /ready at Listen.
	URL     string
	Listen  string
	Timeout time.Duration
}

// Probe prints a gate's reply, and fails unless it is 200.
func Probe(ctx context.Context, env Env, o ProbeOptions) error {
	if o.URL == "" {
		host, port, err := net.SplitHostPort(o.Listen)
		if err != nil {
			return Usage("--listen: %w", err)
		}
		if host == "" || net.ParseIP(host).IsUnspecified() {
			host = "127.0.0.1"
		}
		o.URL = "http://" + net.JoinHostPort(host, port) + "/ready"
	}
	ok, reason := ask(ctx, o)
	fmt.Fprintln(env.Stdout, reason)
	if !ok {
		return Exit(ExitNo)
	}
	return nil
}

func ask(ctx context.Context, o ProbeOptions) (ok bool, reason string) {
	status, body, err := storehttp.Get(ctx, storehttp.Options{Timeout: o.Timeout, NoProxy: true}, o.URL, 64<<10)
	if err != nil {
		return false, err.Error()
	}
	if reason = strings.TrimSpace(string(body)); reason == "" {
		reason = fmt.Sprintf("%d %s", status, http.StatusText(status))
	}
	return status == http.StatusOK, reason
}
