package server

import (
	"context"
	"errors"
	"net"
	"syscall"
)

// listenPrivate sets the mode before binding: Linux gives the file the mode of its socket.
func listenPrivate(path string) (net.Listener, error) {
	config := net.ListenConfig{Control: func(_, _ string, conn syscall.RawConn) error {
		var chmodErr error
		err := conn.Control(func(fd uintptr) { chmodErr = syscall.Fchmod(int(fd), 0o600) })
		return errors.Join(err, chmodErr)
	}}
	return config.Listen(context.Background(), "unix", path)
}
