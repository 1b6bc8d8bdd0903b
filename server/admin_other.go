//go:build !linux

package server

import (
	"net"
	"syscall"
)

// listenPrivate narrows the whole process's umask for a moment, the only way here to choose a socket's first mode.
func listenPrivate(path string) (net.Listener, error) {
	defer syscall.Umask(syscall.Umask(0o177))
	return net.Listen("unix", path)
}
