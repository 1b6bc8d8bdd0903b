package harness

import (
	"bytes"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Cmd describes a child process.
type Cmd struct {
	Path  string
	Args  []string
	Env   []string // added to Env; of two values for one name the later wins
	Dir   string
	Stdin io.Reader
	// Sandbox, if set, gives the child its own mounts and user.
	Sandbox *Sandbox
}

// Process is a child that has been started.
type Process struct {
	Started time.Time

	t                    T
	name                 string
	cmd                  *exec.Cmd
	stdout, stderr, both buffer
	done                 chan struct{}
	took                 time.Duration
}

// Result is what a finished process left.
type Result struct {
	Exit           int // 128 plus the signal's number if one killed it
	Stdout, Stderr string
	Took           time.Duration
}

// Start starts a child.
func Start(t T, c Cmd) *Process {
	t.Helper()
	p := &Process{t: t, name: strings.Join(append([]string{filepath.Base(c.Path)}, c.Args...), " "), done: make(chan struct{})}
	if c.Sandbox != nil {
		c.Path, c.Args = c.Sandbox.wrap(t, c.Path, c.Args)
	}
	p.cmd = exec.Command(c.Path, c.Args...)
	p.cmd.Env, p.cmd.Dir, p.cmd.Stdin = append(Env(t), c.Env...), c.Dir, c.Stdin
	p.cmd.Stdout, p.cmd.Stderr = io.MultiWriter(&p.stdout, &p.both), io.MultiWriter(&p.stderr, &p.both)
	p.cmd.WaitDelay = 10 * time.Second
	p.Started = time.Now()
	Must(t, spawn(p.cmd))
	go func() {
		_ = p.cmd.Wait() // the status is read from ProcessState
		p.took = time.Since(p.Started)
		close(p.done)
	}()
	t.Cleanup(func() {
		p.Kill()
		if log := p.Output(); t.Failed() && log != "" {
			t.Logf("output of %s:\n%s", p.name, tail(log, 6000))
		}
	})
	return p
}

// Run starts a child and waits for it.
func Run(t T, c Cmd) Result {
	t.Helper()
	return Start(t, c).Wait()
}

// Pid is the child's process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Output is all that the child has written so far, to either stream.
func (p *Process) Output() string { return p.both.String() }

// Exited reports whether the child has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Signal sends sig to the child, if it still runs.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// Kill ends the child and its own children at once, and waits for that.
func (p *Process) Kill() {
	if !p.Exited() {
		_ = syscall.Kill(-p.Pid(), syscall.SIGKILL)
	}
	<-p.done
}

// Stop sends SIGTERM and waits.
func (p *Process) Stop() Result {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait waits for the child to end.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(Patience):
		p.t.Fatalf("%s still runs after %v", p.name, Patience)
	}
	exit := p.cmd.ProcessState.ExitCode()
	if status, ok := p.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		exit = 128 + int(status.Signal())
	}
	return Result{Exit: exit, Stdout: p.stdout.String(), Stderr: p.stderr.String(), Took: p.took}
}

// Await polls until done returns true, and fails if the child ends first. It returns how long it waited.
func (p *Process) Await(what string, done func() bool) time.Duration {
	p.t.Helper()
	return Eventually(p.t, what, func() bool {
		exited := p.Exited()
		if done() {
			return true
		}
		if exited {
			p.t.Fatalf("%s ended while waiting for %s:\n%s", p.name, what, tail(p.Output(), 2000))
		}
		return false
	})
}

func tail(text string, size int) string {
	if len(text) > size {
		return "..." + text[len(text)-size:]
	}
	return text
}

type buffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
