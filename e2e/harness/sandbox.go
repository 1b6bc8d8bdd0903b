package harness

import (
	"path/filepath"
	"strconv"
	"strings"
)

// Sandbox is a private mount namespace, as a container has. Inside it host names resolve by /etc/hosts alone, so
// that a look-up fails without asking any server. It needs root.
type Sandbox struct {
	// UID is the child's user and group.
	UID int
	// Setup is a shell script that root runs in the namespace first, usually to mount something.
	Setup string
}

func (s *Sandbox) wrap(t T, path string, args []string) (string, []string) {
	t.Helper()
	NeedRoot(t)
	// The program may lie in a directory that the user cannot enter.
	program := File(t, filepath.Base(path), "")
	script := strings.Join([]string{
		`mount --bind "$1" /etc/nsswitch.conf`,
		`mount --bind "$2" "$3"`,
		`shift 3`,
		s.Setup,
		`exec "$@"`,
	}, "\n")
	id := strconv.Itoa(s.UID)
	return Tool(t, "unshare"), append([]string{
		"--mount", "sh", "-ec", script, "sh", File(t, "nsswitch.conf", "hosts: files\n"), path, program,
		Tool(t, "setpriv"), "--reuid", id, "--regid", id, "--clear-groups", "--pdeathsig", "KILL", program,
	}, args...)
}
