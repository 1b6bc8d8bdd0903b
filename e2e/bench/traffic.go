package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

var wrkSummary = regexp.MustCompile(`(?s)(\d+) requests in.*Requests/sec:\s+([\d.]+)`)

// wrk loads a URL, and returns how many requests it made, and at what rate.
func wrk(t h.T, url string, flags ...string) (requests, perSecond float64) {
	result := h.Run(t, h.Cmd{Path: h.Tool(t, "wrk"), Args: append(flags, "--threads=1", "--connections=16", url)})
	m := wrkSummary.FindStringSubmatch(result.Stdout)
	if m == nil || strings.Contains(result.Stdout, "Non-2xx") || strings.Contains(result.Stdout, "Socket errors") {
		t.Fatalf("wrk on %s gave %+v", url, result)
	}
	requests, _ = strconv.ParseFloat(m[1], 64)
	perSecond, _ = strconv.ParseFloat(m[2], 64)
	return requests, perSecond
}

func probes(t h.T) {
	debug := h.FreeAddr(t)
	config := h.Cmd{
		Args: []string{h.Config(t, h.FilesystemStorage(h.TempDir(t)), quiet, "health: {storagedriver: {enabled: true}}")},
		Env:  []string{"REGISTRY_HTTP_DEBUG_ADDR=" + debug},
	}
	gate := h.Serve(t, config).WaitReady()
	defer gate.Kill()
	defer h.StartRegistry(t, h.V31, config).Kill()
	bare := startBare(t)
	defer bare.Kill()

	rate := func(url string) func() float64 {
		return func() float64 {
			_, perSecond := wrk(t, url, "--duration=1s")
			return perSecond
		}
	}
	m := medians(*rounds*5, rate(gate.URL+"/ready"), rate(bare.url+"/ready"), rate("http://"+debug+"/debug/health"))
	row("`/ready` requests a second", "%.0f", m[0], "a bare handler", m[1], "at least 0.95")
	row("The same", "%.0f", m[0], "the registry's `/debug/health`", m[2], "above 1")
}

// proxy is the gate's front, or its peer.
type proxy struct {
	*h.Process
	url string
}

// cpu returns the seconds of processor time that the proxy spends on work, for each unit that work returns.
func (p proxy) cpu(work func(url string) (units float64)) func() float64 {
	return func() float64 {
		before := p.CPU()
		units := work(p.url)
		return (p.CPU() - before).Seconds() / units
	}
}

func front(t h.T) {
	root := h.TempDir(t)
	config := h.Config(t, h.FilesystemStorage(root), quiet)
	registry := h.StartRegistry(t, h.V31, h.Cmd{Args: []string{config}})
	defer registry.Kill()
	addr := h.FreeAddr(t)
	gate := proxy{h.Serve(t, h.Cmd{Args: []string{config, "--upstream", registry.URL, "--front", addr}}).WaitReady().Process, "http://" + addr}
	defer gate.Kill()
	nginx := startNginx(t, registry.Addr, "")
	defer nginx.Kill()
	tuned := startNginx(t, registry.Addr, "client_body_buffer_size 256k; proxy_buffer_size 256k; proxy_buffers 4 256k;")
	defer tuned.Kill()

	const parts = 4
	blob := make([]byte, 1<<30/parts)
	_, _ = rand.Read(blob) // never fails
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(blob))
	up := func(url string) float64 {
		for range parts {
			location := send(t, http.MethodPost, url+"/v2/app/blobs/uploads/", nil).Get("Location")
			send(t, http.MethodPut, location+"&digest="+digest, blob)
		}
		return 1
	}
	down := func(url string) float64 {
		for range parts {
			send(t, http.MethodGet, url+"/v2/app/blobs/"+digest, nil)
		}
		return 1
	}
	m := medians(*rounds, gate.cpu(up), nginx.cpu(up), tuned.cpu(up))
	row("Front, CPU for a GiB pushed", "%.2f s", m[0], "nginx", m[1], "at most 1")
	row("The same", "%.2f s", m[0], "nginx with the front's 256 KiB buffers", m[2], "")
	m = medians(*rounds, gate.cpu(down), nginx.cpu(down), tuned.cpu(down))
	row("Front, CPU for a GiB pulled", "%.2f s", m[0], "nginx", m[1], "at most 1")
	row("The same", "%.2f s", m[0], "nginx with the front's 256 KiB buffers", m[2], "")

	h.Must(t, h.Push(context.Background(), registry.Addr+"/app:v1", h.Image(1<<10)))
	manifests := func(url string) float64 {
		requests, _ := wrk(t, url+"/v2/app/manifests/v1", "--duration=3s", "--header=Accept: application/vnd.docker.distribution.manifest.v2+json")
		return requests / 10_000
	}
	plain := startBare(t, "-upstream", registry.Addr)
	defer plain.Kill()
	m = medians(*rounds, gate.cpu(manifests), nginx.cpu(manifests), plain.cpu(manifests))
	row("Front, CPU for 10,000 manifests", "%.2f s", m[0], "nginx", m[1], "at most 1.8")
	row("The same", "%.2f s", m[0], "a tuned ReverseProxy alone", m[2], "")
}

// send makes a request that must succeed, and discards the reply's body.
func send(t h.T, method, url string, body []byte) http.Header {
	request, err := http.NewRequest(method, url, bytes.NewReader(body))
	h.Must(t, err)
	reply, err := h.Client.Do(request)
	h.Must(t, err)
	defer reply.Body.Close()
	_, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, reply.Body, make([]byte, 256<<10))
	h.Must(t, err)
	if reply.StatusCode >= http.StatusMultipleChoices {
		t.Fatalf("%s %s: %s", method, url, reply.Status)
	}
	return reply.Header
}
