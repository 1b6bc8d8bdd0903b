package kube_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/registrygate/registry-gate/internal/kube"
	"github.com/registrygate/registry-gate/internal/kube/kubetest"
)

var nodes = kube.Resource{Name: "nodes"}

func TestWhereCredentialsComeFrom(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	api := kubetest.Start(t, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}})
	empty := filepath.Join(t.TempDir(), "empty")
	if err := os.WriteFile(empty, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ name, flag, variable, want string }{
		{"flag first", api.Options.Kubeconfig, empty, "<nil>"},
		{"variable", "", api.Options.Kubeconfig, "<nil>"},
		{"neither", "", empty, "no cluster is configured"},
		{"an empty file is not passed over", empty, api.Options.Kubeconfig, "has no current context"},
		{"nor is a missing one", empty + "x", api.Options.Kubeconfig, "no such file"},
	} {
		t.Setenv("KUBECONFIG", c.variable)
		client, err := kube.NewClient(kube.Options{Kubeconfig: c.flag, Timeout: time.Minute})
		if err == nil {
			err = client.Get(t.Context(), nodes, "n", &corev1.Node{})
		}
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %s", c.name, err, c.want)
		}
	}
}

func clientFor(t *testing.T, timeout time.Duration, handler http.HandlerFunc) *kube.Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	o := kubetest.OptionsFor(t, server.URL)
	o.Timeout = timeout
	client, err := kube.NewClient(o)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestAnotherServersReplyIsNoEmptyList(t *testing.T) {
	for _, c := range []struct{ contentType, body string }{
		{"application/json", "{}"},
		{"application/json", ""},
		{"application/json", `{"apiVersion": "v1", "kind": "Status", "status": "Success"}`},
		{"text/html", "<h1>Sign in</h1>"},
	} {
		client := clientFor(t, time.Minute, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", c.contentType)
			_, _ = io.WriteString(w, c.body)
		})
		if _, err := kube.List(t.Context(), client, nodes, func(*corev1.NodeList) {}); err == nil {
			t.Errorf("%q passed for a list", c.body)
		}
	}
}

func TestASilentServerIsUnreachable(t *testing.T) {
	client := clientFor(t, 50*time.Millisecond, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	if err := client.Get(t.Context(), nodes, "n", &corev1.Node{}); !kube.Unreachable(err) {
		t.Errorf("got %v", err)
	}
}

func TestADroppedWatchIsAnError(t *testing.T) {
	client := clientFor(t, time.Minute, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	if _, err := client.Watch(t.Context(), nodes, metav1.ListOptions{}); err == nil {
		t.Error("the watch passed for open")
	}
}

func TestLogTo(t *testing.T) {
	var out bytes.Buffer
	log := logrus.New()
	log.SetOutput(&out)
	log.SetLevel(logrus.DebugLevel)
	log.SetFormatter(&logrus.TextFormatter{DisableTimestamp: true})
	kube.LogTo(log)
	t.Cleanup(klog.ClearLogger)

	klog.Background().WithValues("type", "Node").Error(errors.New("refused"), "Failed to watch")
	klog.Background().V(2).Info("Caches populated")
	klog.Background().V(8).Info("Request Body")
	const want = `level=error msg="Failed to watch" component=client-go error=refused type=Node
level=debug msg="Caches populated" component=client-go
`
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}
