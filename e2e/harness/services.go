package harness

import (
	"net"
	"net/http"
)

// Server is a running Redis or Prometheus.
type Server struct {
	*Process
	Addr, URL string
}

// StartRedis starts Redis, with further arguments such as --requirepass.
func StartRedis(t T, args ...string) *Server {
	t.Helper()
	addr := FreeAddr(t)
	host, port, _ := net.SplitHostPort(addr)
	p := Start(t, Cmd{Path: Tool(t, "redis-server"), Dir: TempDir(t),
		Args: append([]string{"--bind", host, "--port", port, "--save", ""}, args...)})
	p.Await("Redis to start", func() bool { return Listening(addr) })
	return &Server{Process: p, Addr: addr, URL: "redis://" + addr}
}

// StartPrometheus starts Prometheus with this prometheus.yml and further arguments.
func StartPrometheus(t T, config string, args ...string) *Server {
	t.Helper()
	addr := FreeAddr(t)
	p := Start(t, Cmd{Path: Tool(t, "prometheus"), Args: append([]string{
		"--config.file", File(t, "prometheus.yml", config), "--storage.tsdb.path", TempDir(t), "--web.listen-address", addr}, args...)})
	s := &Server{Process: p, Addr: addr, URL: "http://" + addr}
	p.Await("Prometheus to start", func() bool { return Status(s.URL+"/-/ready") == http.StatusOK })
	return s
}
