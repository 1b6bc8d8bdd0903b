package main

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

// startBare runs this program again, as bareHandler.
func startBare(t h.T, flags ...string) proxy {
	self, err := os.Executable()
	h.Must(t, err)
	addr := h.FreeAddr(t)
	p := h.Start(t, h.Cmd{Path: self, Args: append(flags, "-bare", addr)})
	p.Await("the bare peer to listen", func() bool { return h.Listening(addr) })
	return proxy{p, "http://" + addr}
}

// bareHandler is the least that net/http needs in order to answer as /ready does, or to forward to upstream.
func bareHandler(upstream string) http.Handler {
	if upstream == "" {
		ok := []byte("ok")
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(ok) })
	}
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: upstream})
	forward.Transport, forward.BufferPool = &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}, &buffers{}
	return forward
}

type buffers struct{ pool sync.Pool }

type buffer = [256 << 10]byte

func (b *buffers) Get() []byte {
	if kept, ok := b.pool.Get().(*buffer); ok {
		return kept[:]
	}
	return new(buffer)[:]
}

func (b *buffers) Put(used []byte) { b.pool.Put((*buffer)(used)) }

// startNginx runs one process, with buffering and logs off, connections to the registry kept, and further directives.
func startNginx(t h.T, upstream, directives string) proxy {
	addr := h.FreeAddr(t)
	config := h.File(t, "nginx.conf", fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
  access_log off; client_max_body_size 0; keepalive_requests 1000000;
  %s
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  upstream registry { server %s; keepalive 256; keepalive_requests 1000000; }
  server {
    listen %s;
    location / {
      proxy_pass http://registry; proxy_http_version 1.1; proxy_buffering off; proxy_request_buffering off;
      proxy_set_header Connection ""; proxy_set_header Host $http_host; proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
    }
  }
}`, directives, upstream, addr))
	p := h.Start(t, h.Cmd{Path: h.Tool(t, "nginx"), Args: []string{"-e", "stderr", "-p", filepath.Dir(config), "-c", config}})
	p.Await("nginx to listen", func() bool { return h.Listening(addr) })
	return proxy{p, "http://" + addr}
}
