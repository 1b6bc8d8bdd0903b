//go:build linux

package cluster

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"runtime"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// inNetwork calls open on a thread that is in the cluster's network. Sockets stay where they were opened.
func (c *cluster) inNetwork(open func() error) error {
	if c.netns == "" {
		return open()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	ours, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer ours.Close()
	theirs, err := os.Open(c.netns)
	if err != nil {
		return err
	}
	defer theirs.Close()
	if err := unix.Setns(int(theirs.Fd()), unix.CLONE_NEWNET); err != nil {
		return err
	}
	defer func() {
		if err := unix.Setns(int(ours.Fd()), unix.CLONE_NEWNET); err != nil {
			panic(fmt.Sprint("a thread is stuck in the cluster's network: ", err))
		}
	}()
	return open()
}

// dial connects to the IP address and port of a pod, a Service or the API server.
func (c *cluster) dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	// A name would be resolved, and dialled, on another thread and so outside the cluster.
	if _, err := netip.ParseAddrPort(address); err != nil {
		return nil, fmt.Errorf("the cluster has no DNS, so %q must be an IP address and port: %w", address, err)
	}
	err = c.inNetwork(func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// httpClient makes its requests from inside the cluster's network.
func (c *cluster) httpClient(t *testing.T) *http.Client {
	transport := &http.Transport{DialContext: c.dial}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: patience}
}

// relay offers pods a server that listens on this machine's loopback.
type relay struct {
	address string // as pods reach it

	cluster *cluster
	target  string
	cancel  context.CancelFunc
	copying sync.WaitGroup
}

// expose relays to target, a host and port, until the test ends.
func (c *cluster) expose(t *testing.T, target string) *relay {
	t.Helper()
	r := &relay{address: net.JoinHostPort(c.address, "0"), cluster: c, target: target}
	r.start(t)
	t.Cleanup(r.stop)
	return r
}

func (r *relay) url() string { return "http://" + r.address }

// stop makes the server look stopped: open connections end and new ones are refused.
func (r *relay) stop() {
	r.cancel()
	r.copying.Wait()
}

// start undoes stop, on the same address.
func (r *relay) start(t *testing.T) {
	t.Helper()
	var listener net.Listener
	// While the relay was stopped, its port may have been lent to another connection.
	eventually(t, "a listener on "+r.address, func() error {
		return r.cluster.inNetwork(func() (err error) {
			listener, err = net.Listen("tcp", r.address)
			return err
		})
	})
	r.address = listener.Addr().String()
	ctx, cancel := context.WithCancel(context.Background())
	r.cancel = cancel
	context.AfterFunc(ctx, func() { listener.Close() })
	r.copying.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.copying.Go(func() { r.forward(ctx, client) })
		}
	})
}

func (r *relay) forward(ctx context.Context, client net.Conn) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", r.target)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { client.Close(); server.Close() })()
	r.copying.Go(func() {
		_, _ = io.Copy(server, client)
		_ = server.(*net.TCPConn).CloseWrite()
	})
	_, _ = io.Copy(client, server)
}
