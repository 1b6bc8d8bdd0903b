package preflight

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/internal/storehttp"
)

const proxyCheck = "proxy"

// proxyService checks the registry that a pull-through cache fetches from.
func proxyService(in serviceInput) ([]health.Check, []health.Finding) {
	remote := in.cfg.Get("proxy", "remoteurl")
	if remote.Text() == "" {
		return nil, nil
	}
	u, err := url.Parse(remote.Text())
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, []health.Finding{remote.Invalid("proxy.remoteurl is not an http:// or https:// URL",
			"write it with its scheme and without /v2, as in https://registry.example.com")}
	}

	client := followingClient(in.timeout)
	// The registry must reach the remote to start, unless a helper supplies its credentials. From then on it
	// serves what it has cached, which is most wanted just when the remote is down.
	needed := in.cfg.Get("proxy", "exec").Kind() != config.Map
	check := in.startupCheck(proxyCheck, func(ctx context.Context) []health.Finding {
		status, err := askStatus(ctx, client, http.MethodGet, remote.Text()+"/v2/", nil)
		if err != nil {
			f := requestFailure(err)
			if !needed {
				return []health.Finding{warningAt(remote, f.Code, "only cached images can be pulled: "+f.Message, f.Fix)}
			}
			fatal := failureAt(remote, f.Code, "the registry does not start without its remote: "+f.Message, f.Fix)
			fatal.Transient = f.Transient
			return []health.Finding{fatal}
		}
		needed = false
		if registryAnswer(status) {
			return nil
		}
		// Pulls replace the last part of the path, so a remote that needs no login works with a surplus /v2.
		if status, _ := askStatus(ctx, client, http.MethodGet, u.ResolveReference(&url.URL{Path: "v2/"}).String(), nil); status == http.StatusOK {
			return nil
		}
		f := warningAt(remote, health.CheckFailed,
			fmt.Sprintf("only cached images can be pulled: %s answered %d to /v2/, where a registry answers 200 or 401", u.Host, status),
			"give the remote registry's base URL, without /v2; if it is right, look at that registry's status")
		f.Transient = storehttp.Status(status, "", "").Transient
		return []health.Finding{f}
	})
	// The remote is somebody else's.
	check.Interval = max(check.Interval, time.Minute)
	return []health.Check{check}, nil
}

// upstreamService checks the registry's own listener.
func upstreamService(in serviceInput) ([]health.Check, []health.Finding) {
	if in.upstream == "" {
		return nil, nil
	}
	client := storehttp.Client(storehttp.Options{Timeout: in.timeout, NoProxy: true})
	if in.upstreamTransport != nil {
		client.Transport, client.Timeout = in.upstreamTransport, in.timeout
	}
	prefix := (&url.URL{Path: strings.TrimRight(in.cfg.Get("http", "prefix").Text(), "/")}).EscapedPath()
	target := strings.TrimSuffix(strings.TrimRight(in.upstream, "/"), prefix) + prefix + "/v2/"

	run := func(ctx context.Context) []health.Finding {
		status, err := askStatus(ctx, client, http.MethodGet, target, nil)
		f := health.Finding{Check: "upstream", Code: health.UpstreamDown, Impact: health.ImpactPull}
		switch {
		case err != nil:
			cause := requestFailure(err)
			// Unlike the store, this listener is the replica's alone: if it is closed, the others should get the traffic now.
			f.Transient = cause.Transient && !errors.Is(err, syscall.ECONNREFUSED)
			f.Message, f.Fix = cause.Message, "see the registry's log, and that --upstream matches its http.addr"
			if cause.Code == health.TLSUntrusted || cause.Code == health.TLSMismatch {
				f.Fix = "make the scheme and host of --upstream, and --upstream-ca, match the registry's http.tls"
			}
		case registryAnswer(status):
			return nil
		default:
			f.Transient = status >= http.StatusInternalServerError || status == http.StatusTooManyRequests
			f.Message = fmt.Sprintf("%s answered %d, where a working registry answers 200 or 401", storehttp.Clean(target), status)
			f.Fix = "make the scheme and port of --upstream match the registry's http.tls and http.addr"
			if f.Transient {
				f.Fix = "see the registry's log; it answers 503 while one of its own health checks fails"
			}
		}
		return []health.Finding{f}
	}
	return []health.Check{{
		Name: "upstream", Impact: health.ImpactPull, Run: run, Interval: in.interval, Threshold: in.threshold, Timeout: in.timeout,
	}}, nil
}

func registryAnswer(status int) bool {
	return status == http.StatusOK || status == http.StatusUnauthorized
}

// followingClient follows redirects and honours proxy variables, as the registry's own requests do.
func followingClient(timeout time.Duration) *http.Client {
	client := storehttp.Client(storehttp.Options{Timeout: timeout})
	client.CheckRedirect = nil
	return client
}

func askStatus(ctx context.Context, client *http.Client, method, target string, header http.Header) (int, error) {
	req, err := http.NewRequestWithContext(ctx, method, target, nil)
	if err != nil {
		// The parser's error quotes the URL, password and all.
		return 0, errors.New("the URL cannot be parsed")
	}
	if header != nil {
		req.Header = header.Clone()
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 4<<10) // only so that the connection can be used again
	return resp.StatusCode, nil
}

func requestFailure(err error) health.Finding {
	if fault := storehttp.Classify(err); fault != nil {
		return fault.Finding
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return health.Finding{
		Code: health.EndpointUnreachable, Message: storehttp.Clean(err.Error()), Fix: "correct the URL", Transient: true,
	}
}
