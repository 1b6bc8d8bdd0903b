// Package kubetest is a small in-memory API server for tests: get, paged list, watch, and merge patches of nodes.
package kubetest

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/registrygate/registry-gate/internal/kube"
)

// Object is any API object.
type Object interface {
	runtime.Object
	metav1.Object
}

// Request is what the server makes of an HTTP request.
type Request struct {
	// Verb is get, list, watch or patch, or else the HTTP method.
	Verb                      string
	Resource, Namespace, Name string
}

type key struct{ resource, namespace, name string }

type event struct {
	kind   watch.EventType
	key    key
	object Object
}

// Server holds objects. Its methods may be called at any time.
type Server struct {
	// Options reach it, with "default" as the namespace.
	Options kube.Options
	http    *httptest.Server

	mu      sync.Mutex
	objects map[key]Object
	// events[i] made resource version i+1.
	events    []event
	changed   chan struct{}
	held      map[string]bool
	requests  []Request
	intercept func(Request) int
}

// Start serves the objects until the test ends.
func Start(t testing.TB, objects ...Object) *Server {
	t.Helper()
	s := &Server{objects: map[key]Object{}, changed: make(chan struct{}), held: map[string]bool{}}
	s.Put(objects...)
	s.http = httptest.NewServer(http.HandlerFunc(s.serve))
	t.Cleanup(s.Stop)
	s.Options = OptionsFor(t, s.http.URL)
	return s
}

// OptionsFor writes a kubeconfig for the server at url.
func OptionsFor(t testing.TB, url string) kube.Options {
	t.Helper()
	file := filepath.Join(t.TempDir(), "kubeconfig")
	config := fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: test,
 clusters: [{name: test, cluster: {server: %q}}], contexts: [{name: test, context: {cluster: test}}]}`, url)
	if err := os.WriteFile(file, []byte("---\n"+config), 0o600); err != nil {
		t.Fatal(err)
	}
	return kube.Options{Kubeconfig: file, Timeout: time.Minute}
}

// Stop closes the port.
func (s *Server) Stop() {
	s.http.Listener.Close()
	s.http.CloseClientConnections()
	s.http.Close()
}

// Put creates or replaces objects.
func (s *Server) Put(objects ...Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, object := range objects {
		s.recordLocked(watch.Modified, object)
	}
}

// Delete removes an object.
func (s *Server) Delete(object Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recordLocked(watch.Deleted, object)
}

// Get returns a copy of the stored object with the type and name of like, or nil.
func Get[T Object](s *Server, like T) (stored T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if object, ok := s.objects[keyOf(like)]; ok {
		return object.DeepCopyObject().(T)
	}
	return stored
}

// Intercept has each request shown to f first. Unless f returns 0, the request fails with that status.
func (s *Server) Intercept(f func(Request) int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = f
}

// DropConnections ends every watch.
func (s *Server) DropConnections() { s.http.CloseClientConnections() }

// Hold delays a resource's watch events until release is called.
func (s *Server) Hold(resource string) (release func()) {
	set := func(held bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.held[resource] = held
		s.wakeLocked()
	}
	set(true)
	return func() { set(false) }
}

// Requests returns the requests so far that have one of the verbs, or all of them.
func (s *Server) Requests(verbs ...string) []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.requests), func(r Request) bool {
		return len(verbs) > 0 && !slices.Contains(verbs, r.Verb)
	})
}

func (s *Server) recordLocked(kind watch.EventType, object Object) Object {
	object = object.DeepCopyObject().(Object)
	object.SetResourceVersion(strconv.Itoa(len(s.events) + 1))
	object.GetObjectKind().SetGroupVersionKind(groupVersionOf(keyOf(object).resource).WithKind(kindOf(object)))
	k := keyOf(object)
	if kind == watch.Deleted {
		delete(s.objects, k)
	} else {
		s.objects[k] = object
	}
	s.events = append(s.events, event{kind, k, object})
	s.wakeLocked()
	return object
}

func (s *Server) wakeLocked() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Server) sortedKeysLocked() []key {
	return slices.SortedFunc(maps.Keys(s.objects), func(a, b key) int {
		return strings.Compare(a.namespace+"/"+a.name, b.namespace+"/"+b.name)
	})
}

func kindOf(object Object) string { return reflect.TypeOf(object).Elem().Name() }

func keyOf(object Object) key {
	return key{strings.ToLower(kindOf(object)) + "s", object.GetNamespace(), object.GetName()}
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
