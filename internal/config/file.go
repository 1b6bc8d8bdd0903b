package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"
)

const (
	pathVariable = "REGISTRY_CONFIGURATION_PATH"
	stockSource  = "stock config"
)

// Variables, so that tests can change them.
var (
	defaultPaths = []string{"/etc/distribution/config.yml", "/etc/docker/registry/config.yml"}
	readTimeout  = 10 * time.Second
)

// findFile returns the path of the config, or "" if nothing names one and none is in the usual places.
func findFile(argument, fromVariable string) string {
	if path := cmp.Or(argument, fromVariable); path != "" {
		return path
	}
	for _, path := range defaultPaths {
		// A file that is there but cannot be read must be reported, not passed over.
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return path
		}
	}
	return ""
}

func noFileMessage() string {
	return fmt.Sprintf("no config file: none is given, %s is not set, and there is no %s", pathVariable, strings.Join(defaultPaths, " or "))
}

func tooLarge() *refusal {
	return &refusal{limit: true, cause: fmt.Sprintf("is larger than the limit of %d MiB", maxBytes>>20), fix: "check that it is the registry's config"}
}

// readFile reads a file or, as the registry does, a pipe. It gives up on one that stays silent, and on a hung mount.
func readFile(path string) ([]byte, *refusal) {
	type result struct {
		data    []byte
		refused *refusal
	}
	timeout := readTimeout
	done := make(chan result, 1)
	go func() {
		data, refused := readWithin(path, timeout)
		done <- result{data, refused}
	}()
	select {
	case r := <-done:
		return r.data, r.refused
	case <-time.After(timeout):
		return nil, unreadable(os.ErrDeadlineExceeded, timeout)
	}
}

func readWithin(path string, timeout time.Duration) ([]byte, *refusal) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, unreadable(err, timeout)
	case info.IsDir():
		return nil, &refusal{
			cause: "is a directory",
			fix:   "give the path of the file in it; Docker mounts an empty directory in place of a file that the host lacks",
		}
	case info.Mode()&(fs.ModeDevice|fs.ModeSocket) != 0:
		return nil, &refusal{cause: "is a device or a socket, not a file", fix: "give the path of the registry's config.yml"}
	}
	// Without O_NONBLOCK, opening a pipe that has no writer never returns.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, unreadable(err, timeout)
	}
	defer file.Close()
	_ = file.SetReadDeadline(time.Now().Add(timeout)) // only pipes have deadlines
	data, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	switch {
	case err != nil:
		return nil, unreadable(err, timeout)
	case len(data) > maxBytes:
		return nil, tooLarge()
	case len(data) == 0 && info.Mode()&fs.ModeNamedPipe != 0:
		return nil, &refusal{cause: "is a pipe that nothing has written to", fix: "give the path of a regular file"}
	}
	return data, nil
}

func unreadable(err error, timeout time.Duration) *refusal {
	var pathErr *fs.PathError
	if errors.As(err, &pathErr) {
		err = pathErr.Err
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return &refusal{cause: "does not exist", fix: "correct the path, or mount the registry's config there"}
	case errors.Is(err, fs.ErrPermission):
		return &refusal{
			cause: fmt.Sprintf("cannot be read by uid %d: permission denied", os.Getuid()),
			fix:   "run the gate as the registry's user, or make the file readable",
		}
	case errors.Is(err, os.ErrDeadlineExceeded):
		return &refusal{cause: fmt.Sprintf("could not be read within %s", timeout), fix: "check the mount, or the program that writes to the pipe"}
	default:
		return &refusal{cause: "cannot be read: " + err.Error(), fix: "correct the path"}
	}
}
