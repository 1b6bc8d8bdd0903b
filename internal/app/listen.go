package app

import (
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
)

// stateLimits say how long a connection to the probe port may stay in each state. No probe has a body or takes long.
var stateLimits = [...]time.Duration{http.StateNew: 10 * time.Second, http.StateActive: 30 * time.Second, http.StateIdle: 2 * time.Minute}

// listenProbes serves handler on address until the server is closed.
func listenProbes(log *logrus.Logger, address string, handler http.Handler) (*http.Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	log.WithField("address", listener.Addr().String()).Info("serving probes")
	return serveProbes(listener, handler), nil
}

func serveProbes(listener net.Listener, handler http.Handler) *http.Server {
	s := &http.Server{
		Handler: handler, MaxHeaderBytes: 64 << 10,
		ConnState: func(c net.Conn, state http.ConnState) { c.(*timedConn).enter(state) },
	}
	go func() { _ = s.Serve(timedListener{listener}) }()
	return s
}

type timedListener struct{ net.Listener }

func (l timedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &timedConn{Conn: conn, opened: time.Now(), ended: make(chan struct{})}, nil
}

// timedConn closes itself when it has been in one state for too long. The server's own time-outs would do that too,
// but move several timers for each request, which costs a tenth of the rate of /ready.
type timedConn struct {
	net.Conn
	opened time.Time
	// due is when the present state runs out, counted from opened.
	due   atomic.Int64
	ended chan struct{}
}

func (c *timedConn) enter(state http.ConnState) {
	if state > http.StateIdle {
		close(c.ended)
		return
	}
	c.due.Store(int64(time.Since(c.opened) + stateLimits[state]))
	if state == http.StateNew {
		go c.watch()
	}
}

func (c *timedConn) watch() {
	for {
		left := time.Duration(c.due.Load()) - time.Since(c.opened)
		if left <= 0 {
			c.Close()
			return
		}
		select {
		case <-c.ended:
			return
		// A later state may bring the end nearer.
		case <-time.After(min(left, stateLimits[http.StateActive])):
		}
	}
}

// CloseWrite lets the server end a refused request without a reset, which could lose the reply.
func (c *timedConn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}
