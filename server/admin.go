package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/go-chi/chi/v5"
)

// NewAdmin returns the routes that change state: POST /drain?wait=DURATION&force=BOOL and POST /undrain. Each
// answers with its function's result as JSON. They have no authentication: serve them on ListenAdmin alone.
func NewAdmin[Result any](drain func(ctx context.Context, wait time.Duration, force bool) Result, undrain func() Result) http.Handler {
	reply := func(w http.ResponseWriter, result Result) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result) // fails only if the caller has gone
	}
	routes := chi.NewRouter()
	routes.Post("/drain", func(w http.ResponseWriter, r *http.Request) {
		wait, force, err := drainParameters(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		reply(w, drain(r.Context(), wait, force))
	})
	routes.Post("/undrain", func(w http.ResponseWriter, _ *http.Request) { reply(w, undrain()) })
	return routes
}

func drainParameters(r *http.Request) (wait time.Duration, force bool, err error) {
	query := r.URL.Query()
	if query.Has("wait") {
		if wait, err = time.ParseDuration(query.Get("wait")); err != nil || wait < 0 {
			return 0, false, errors.New("wait must be a duration such as 60s")
		}
	}
	if query.Has("force") {
		if force, err = strconv.ParseBool(query.Get("force")); err != nil {
			return 0, false, errors.New("force must be true or false")
		}
	}
	return wait, force, nil
}

// ListenAdmin listens on a Unix socket that has mode 0600 from the moment it exists. It replaces a socket that a
// dead process left behind, and nothing else. Closing the listener removes the file.
func ListenAdmin(path string) (net.Listener, error) {
	if strings.HasPrefix(path, "@") {
		return nil, fmt.Errorf("%s would be an abstract socket, which anyone may use: give a file's path", path)
	}
	if limit := len(syscall.RawSockaddrUnix{}.Path) - 1; len(path) > limit {
		return nil, fmt.Errorf("%s is too long: a socket's path has at most %d bytes", path, limit)
	}
	if err := removeStaleSocket(path); err != nil {
		return nil, err
	}
	return listenPrivate(path)
}

func removeStaleSocket(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return fmt.Errorf("%s exists and is not a socket: give another path", path)
	}
	conn, err := net.DialTimeout("unix", path, time.Second)
	if err == nil {
		conn.Close()
		return fmt.Errorf("%s is in use by another process: give each gate its own path", path)
	}
	if !errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("cannot tell whether %s is in use: %w", path, err)
	}
	return os.Remove(path)
}
