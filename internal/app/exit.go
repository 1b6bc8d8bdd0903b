// Package app wires each command's parts together, and starts and stops them.
package app

import (
	"errors"
	"fmt"
	"io"

	"github.com/sirupsen/logrus"
)

// The exit statuses, besides 0.
const (
	// ExitNo is a definite no: misconfigured, refused, exposed.
	ExitNo = 1
	// ExitUsage is a wrong use of the command line.
	ExitUsage = 2
	// ExitUnknown means that nothing answered in time, or that the evidence is missing.
	ExitUnknown = 3
)

// Env is what every command gets from the process.
type Env struct {
	Stdin io.Reader
	// Stdout takes reports; Log writes to standard error.
	Stdout  io.Writer
	Log     *logrus.Logger
	Environ []string
	Version string
}

type exitError struct {
	status int
	// cause is nil when the command has already said why.
	cause error
}

func (e *exitError) Error() string {
	if e.cause == nil {
		return fmt.Sprintf("exit status %d", e.status)
	}
	return e.cause.Error()
}

func (e *exitError) Unwrap() error { return e.cause }

// Exit ends a command that has already reported why. With status 0 it is nil.
func Exit(status int) error {
	if status == 0 {
		return nil
	}
	return &exitError{status: status}
}

// Failed ends a command with status, and has err printed.
func Failed(status int, err error) error {
	return &exitError{status: status, cause: err}
}

// Usage ends a command for a wrong use of the command line.
func Usage(format string, args ...any) error {
	return Failed(ExitUsage, fmt.Errorf(format, args...))
}

// Status returns the exit status for a command's error, and what is left to print. A plain error is ExitNo.
func Status(err error) (status int, message string) {
	if err == nil {
		return 0, ""
	}
	exit, ok := errors.AsType[*exitError](err)
	switch {
	case !ok:
		return ExitNo, err.Error()
	case exit.cause == nil:
		return exit.status, ""
	}
	return exit.status, err.Error()
}
