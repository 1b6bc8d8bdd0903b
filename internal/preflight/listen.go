package preflight

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
)

// listenFindings finds an address that the registry cannot listen on, as far as the gate shares its files and network.
func listenFindings(cfg *config.Config, o Options) []health.Finding {
	addr := cfg.Get("http", "addr")
	if cfg.Get("http", "net").Text() == "unix" {
		dir := filepath.Dir(addr.Text())
		if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) && !o.Sidecar {
			return []health.Finding{addr.Invalid(fmt.Sprintf("the socket's directory %q does not exist", dir), "create it, or mount a volume there")}
		}
		return nil
	}
	host, _, _ := net.SplitHostPort(addr.Text())
	if !o.Wraps || net.ParseIP(host) == nil {
		return nil
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if errors.Is(err, syscall.EADDRNOTAVAIL) {
		return []health.Finding{addr.Invalid(host+" is no address of this machine", "leave the host out, as in :5000")}
	}
	if err == nil {
		listener.Close()
	}
	return nil
}
