//go:build linux

package cluster

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/registrygate/registry-gate/e2e/harness"
)

// cluster is the Kubernetes that all tests share.
type cluster struct {
	kubeconfig  string
	address     string // of this machine, as pods reach it
	dir         string // scratch space; removed at the end
	stateDir    string // cluster.sh's CLUSTER_DIR; empty for a cluster started some other way
	netns       string // the network namespace to enter; empty for our own
	kubectlPath string // the other Kubernetes programs are beside it
	api         *http.Client

	gateImage, registryImage, busyboxImage image
}

// sharedCluster starts the cluster on first use.
var sharedCluster = harness.Share(func(t harness.T) *cluster {
	c := &cluster{dir: harness.TempDir(t), kubectlPath: harness.Tool(t, "kube/bin/kubectl")}
	if kubeconfig := os.Getenv("E2E_KUBECONFIG"); kubeconfig != "" {
		harness.Must(t, c.attach(kubeconfig))
	} else {
		c.start(t)
	}
	c.startProxy(t)
	c.loadImages(t)
	return c
})

func (c *cluster) start(t harness.T) {
	harness.NeedRoot(t)
	var err error
	c.stateDir, err = os.MkdirTemp("", "gate-cluster-")
	harness.Must(t, err)
	// A file, not a pipe: the script must be able to write after this process has gone.
	log, err := os.Create(filepath.Join(c.stateDir, "cluster.log"))
	harness.Must(t, err)
	defer log.Close()

	cmd := c.script("hold")
	cmd.Stderr = log
	// In a session of its own, the script outlives an interrupt and can clean up.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	lifeline, err := cmd.StdinPipe()
	harness.Must(t, err)
	announcement, err := cmd.StdoutPipe()
	harness.Must(t, err)
	harness.Must(t, cmd.Start())
	t.Cleanup(func() {
		if err := errors.Join(lifeline.Close(), cmd.Wait()); err != nil || t.Failed() {
			t.Logf("the cluster's logs are in %s (cluster.sh: %v)", c.stateDir, cmd.ProcessState)
			return
		}
		_ = os.RemoveAll(c.stateDir)
	})
	if _, err := bufio.NewReader(announcement).ReadString('\n'); err != nil {
		said, _ := os.ReadFile(log.Name())
		t.Fatalf("cluster.sh did not start a cluster:\n%s", said)
	}
	harness.Must(t, c.enter())
}

// attach uses a running cluster: one of cluster.sh, known by its PID file, or any other.
func (c *cluster) attach(kubeconfig string) error {
	kubeconfig, err := filepath.Abs(kubeconfig)
	if err != nil {
		return err
	}
	if _, err := os.Stat(kubeconfig); err != nil {
		return fmt.Errorf("E2E_KUBECONFIG: %w", err)
	}
	if run := filepath.Dir(kubeconfig); filepath.Base(run) == "run" {
		if _, err := os.Stat(filepath.Join(run, "pid")); err == nil {
			c.stateDir = filepath.Dir(run)
			return c.enter()
		}
	}
	c.kubeconfig, c.address = kubeconfig, os.Getenv("E2E_HOST_ADDRESS")
	if c.address == "" || os.Getenv("E2E_LOAD_IMAGE") == "" {
		return errors.New("E2E_KUBECONFIG needs E2E_HOST_ADDRESS and E2E_LOAD_IMAGE too: see README.md")
	}
	return nil
}

func (c *cluster) enter() error {
	pid, err := os.ReadFile(filepath.Join(c.stateDir, "run", "pid"))
	if err != nil {
		return err
	}
	c.netns = "/proc/" + strings.TrimSpace(string(pid)) + "/ns/net"
	c.kubeconfig = filepath.Join(c.stateDir, "run", "kubeconfig")
	c.address = "10.88.0.1"
	return nil
}

func (c *cluster) path() string {
	return "PATH=" + filepath.Dir(c.kubectlPath) + ":" + os.Getenv("PATH") + ":/usr/sbin:/sbin"
}

// script runs cluster.sh. `script("exec", "ctr", ...)` reaches the node's containerd.
func (c *cluster) script(args ...string) *exec.Cmd {
	cmd := exec.Command("./cluster.sh", args...)
	cmd.Env = []string{c.path(), "HOME=" + c.dir, "CLUSTER_DIR=" + c.stateDir, "CNI_BIN=" + os.Getenv("CNI_BIN")}
	return cmd
}

// command runs a program of this machine in the cluster's network, with KUBECONFIG set and
// none of the user's own settings. The process is the program itself, so it can be signalled.
func (c *cluster) command(program string, args ...string) *exec.Cmd {
	if c.netns != "" {
		program, args = "nsenter", append([]string{"--net=" + c.netns, program}, args...)
	}
	cmd := exec.Command(program, args...)
	cmd.Env = []string{c.path(), "HOME=" + c.dir, "KUBECONFIG=" + c.kubeconfig}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// result is what a finished command did.
type result struct {
	stdout string
	output string // standard output, then standard error
	err    error  // holds the command line and the output
	took   time.Duration
}

func run(cmd *exec.Cmd, stdin io.Reader) result {
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr
	start := time.Now()
	err := cmd.Run()
	r := result{stdout: stdout.String(), output: stdout.String() + stderr.String(), took: time.Since(start)}
	if err != nil {
		r.err = fmt.Errorf("%s: %w\n%s", cmd, err, r.output)
	}
	return r
}

// must fails the test unless the command succeeded, and returns its standard output, trimmed.
func (r result) must(t harness.T) string {
	t.Helper()
	harness.Must(t, r.err)
	return strings.TrimSpace(r.stdout)
}
