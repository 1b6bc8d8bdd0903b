//go:build !linux

package harness

import (
	"os/exec"
	"syscall"
)

func spawn(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd.Start()
}
