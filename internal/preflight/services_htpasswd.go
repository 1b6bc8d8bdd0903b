package preflight

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/bcrypt"
	"golang.org/x/sys/unix"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
)

const addBcryptUser = "write each entry with `htpasswd -B`"

// htpasswdFile follows the file as the registry does, which stats it at each login and reads it again if its time changed.
type htpasswdFile struct {
	path config.Value
	// modified is the time of the version that gave findings; zero until one has been read.
	modified time.Time
	findings []health.Finding
}

func (h *htpasswdFile) judge(context.Context) []health.Finding {
	path := h.path.Text()
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && h.modified.IsZero() && !config.HoldsContents(path):
		return []health.Finding{h.missing()}
	case err == nil && info.ModTime().Equal(h.modified) && health.Worst(h.findings) == health.ImpactNone:
		return h.findings
	}
	data, err := readServiceFile(path)
	if err != nil {
		return []health.Finding{unreadableFile(h.path, health.AuthFileInvalid, err)}
	}
	if info != nil {
		h.modified = info.ModTime()
	}
	h.findings = h.parse(data)
	return h.findings
}

func (h *htpasswdFile) missing() health.Finding {
	const fix = "mount the file there, or correct the path"
	path := h.path.Text()
	if err := couldCreateFile(path); err != nil {
		return failureAt(h.path, health.AuthFileInvalid,
			fmt.Sprintf("%q does not exist, and the registry stops when it cannot create it: %s", path, err), fix)
	}
	return warningAt(h.path, health.AuthFileInvalid, fmt.Sprintf(
		"%q does not exist: the registry will create it with the one user docker, and log a random password; no other login will work",
		path), fix)
}

// couldCreateFile asks without trying: a file left by the gate would be one that the registry does not fill.
func couldCreateFile(path string) error {
	if path == "" || strings.HasSuffix(path, "/") {
		return errors.New("it is no file's name")
	}
	dir := filepath.Dir(path)
	if target, err := os.Readlink(path); err == nil {
		// No directory is made for the target of a link.
		if !filepath.IsAbs(target) {
			target = filepath.Join(dir, target)
		}
		dir = filepath.Dir(target)
	} else {
		for dir != filepath.Dir(dir) {
			if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
				break
			}
			dir = filepath.Dir(dir)
		}
	}
	if err := unix.Access(dir, unix.W_OK|unix.X_OK); err != nil {
		return fmt.Errorf("%q: %w", dir, err)
	}
	return nil
}

// parse names lines by number only: a broken one may be a password.
func (h *htpasswdFile) parse(data []byte) []health.Finding {
	fail := func(problem, fix string) []health.Finding {
		return []health.Finding{failureAt(h.path, health.AuthFileInvalid, fmt.Sprintf("every login fails: %q %s", h.path.Text(), problem), fix)}
	}
	// For each user, the line of an entry that can never match, or 0. A later entry replaces an earlier one.
	users := map[string]int{}
	lines := bufio.NewScanner(bytes.NewReader(data))
	for n := 1; lines.Scan(); n++ {
		line := strings.TrimSpace(lines.Text())
		if line == "" || line[0] == '#' {
			continue
		}
		user, hash, ok := strings.Cut(line, ":")
		if !ok {
			return fail(fmt.Sprintf("has no colon on line %d", n), "write that line as user:hash, or remove it")
		}
		users[user] = 0
		if _, err := bcrypt.Cost([]byte(hash)); err != nil || strings.HasPrefix(user, "\ufeff") {
			users[user] = n
		}
	}
	if lines.Err() != nil {
		return fail("has a line of more than 64 KiB", addBcryptUser)
	}

	var dead []int
	for _, n := range users {
		if n > 0 {
			dead = append(dead, n)
		}
	}
	fix := addBcryptUser
	if bytes.HasPrefix(data, []byte("\ufeff")) {
		fix = "remove the byte-order mark, which becomes part of the first name, and " + fix
	}
	switch len(dead) {
	case len(users):
		return fail("has no usable bcrypt entry, the only kind that the registry accepts", fix)
	case 0:
		return nil
	}
	return []health.Finding{warningAt(h.path, health.AuthFileInvalid, fmt.Sprintf(
		"%d of the %d users in %q cannot log in, for want of a usable bcrypt entry; the first is on line %d",
		len(dead), len(users), h.path.Text(), slices.Min(dead)), fix)}
}
