// Package harness runs the built gate, real registries and real stores on loopback.
//
// Whatever a function starts is stopped by the cleanup of its T, dies with this process, and has its log printed if
// the test fails. Children inherit no environment and have no way out of the machine: see Env.
package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"
)

// Patience bounds every wait. It is long because it only has to end a hang, on however busy a machine.
const Patience = 2 * time.Minute

// T is the part of testing.TB that the harness uses. Programs get one from Main.
type T interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
	Skipf(format string, args ...any)
}

// Main runs f outside a test, stops what it started, and exits: with 1 if f gave up.
func Main(f func(t T)) {
	s := &scope{}
	stopped := s.run(f)
	s.close(stopped != nil)
	if stopped != nil {
		fmt.Fprintln(os.Stderr, stopped.reason)
		os.Exit(1)
	}
	os.Exit(0)
}

var shared = &scope{}

// Share returns a function that calls start on first use and gives every test the same result. A package that uses
// it must run its tests with RunTests.
func Share[V any](start func(t T) V) func(t T) V {
	var (
		once    sync.Once
		value   V
		stopped *stop
	)
	return func(t T) V {
		t.Helper()
		once.Do(func() { stopped = shared.run(func(t T) { value = start(t) }) })
		if stopped != nil && stopped.skip {
			t.Skipf("%s", stopped.reason)
		} else if stopped != nil {
			t.Fatalf("%s", stopped.reason)
		}
		return value
	}
}

// RunTests is the body of a TestMain: it runs the tests, then stops what Share started.
func RunTests(m *testing.M) {
	shared.close(m.Run() != 0)
}

// scope is a T that belongs to no test.
type scope struct {
	mu       sync.Mutex
	cleanups []func()
	failed   bool
}

type stop struct {
	reason string
	skip   bool
}

func (s *scope) run(f func(T)) (stopped *stop) {
	defer func() {
		r := recover()
		var ours bool
		if stopped, ours = r.(*stop); r != nil && !ours {
			panic(r)
		}
	}()
	f(s)
	return nil
}

func (s *scope) close(failed bool) {
	s.mu.Lock()
	cleanups := s.cleanups
	s.cleanups, s.failed = nil, failed
	s.mu.Unlock()
	for _, f := range slices.Backward(cleanups) {
		f()
	}
}

func (s *scope) Helper() {}

func (s *scope) Cleanup(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, f)
}

func (s *scope) Failed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failed
}

func (s *scope) Fatalf(format string, args ...any) {
	panic(&stop{reason: fmt.Sprintf(format, args...)})
}

func (s *scope) Skipf(format string, args ...any) {
	panic(&stop{reason: fmt.Sprintf(format, args...), skip: true})
}

func (s *scope) Logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
}

// Must ends the test if err is not nil.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Eventually polls until done returns true, and returns how long that took.
func Eventually(t T, what string, done func() bool) time.Duration {
	t.Helper()
	start := time.Now()
	for !done() {
		if time.Since(start) > Patience {
			t.Fatalf("waited %v for %s", Patience, what)
		}
		time.Sleep(20 * time.Millisecond)
	}
	return time.Since(start)
}

// TempDir makes a directory that, unlike the one from testing, other users may enter.
func TempDir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "gate-e2e-")
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	Must(t, os.Chmod(dir, 0o755))
	return dir
}

// File writes content to a file of that name in a new directory, and returns its path.
func File(t T, name, content string) string {
	t.Helper()
	path := filepath.Join(TempDir(t), name)
	Must(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}
