// Package storagetest is the conformance suite that every storage.Driver passes.
package storagetest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage"
)

// Harness makes the drivers under test.
type Harness struct {
	// Open returns a new, empty store, and a driver whose rootdirectory in it is root.
	Open func(t *testing.T, root string) Store
	// OpenMissing returns a driver whose bucket does not exist. It is nil for a store without buckets.
	OpenMissing func(t *testing.T) storage.Driver
	// OpenAt returns a driver that sends its requests to url, with this time-out. It is nil for a local store.
	OpenAt func(t *testing.T, url string, timeout time.Duration) storage.Driver
	// BreaksPushes holds the characters that make the registry's own pushes fail if the root has one.
	BreaksPushes string
}

// Store is a driver, and a way around it to what it works on.
//
// Names are whole: relative to the bucket, or to the directory that holds the root, with no leading slash.
type Store struct {
	Driver storage.Driver
	// Put stores an object.
	Put func(name string, data []byte)
	// Contents names every object, unfinished upload and directory, in any order.
	Contents func() []string
}

// Run tests a driver against the contract of storage.Driver.
func Run(t *testing.T, h Harness) {
	for name, test := range map[string]func(*testing.T, Harness){
		"absent key":                   testAbsentKey,
		"absent dir":                   testAbsentDir,
		"absent bucket":                testAbsentBucket,
		"list":                         testList,
		"read limits":                  testReadLimits,
		"write replaces":               testWriteReplaces,
		"awkward keys":                 testAwkwardKeys,
		"awkward roots":                testAwkwardRoots,
		"cancelled context":            testCancelled,
		"step lists are well formed":   testStepLists,
		"pull steps":                   testPullSteps,
		"pull steps on absent sample":  testPullStepsOnAbsentSample,
		"push steps pass twice":        testPushStepsTwice,
		"remove after interrupted run": testRemoveAfterInterruption,
		"remove spares neighbours":     testRemoveSparesNeighbours,
		"concurrent rehearsals":        testConcurrentRehearsals,
		"leftovers":                    testLeftovers,
	} {
		t.Run(name, func(t *testing.T) { test(t, h) })
	}
	if h.OpenAt != nil {
		t.Run("network", func(t *testing.T) { testNetwork(t, h) })
	}
}

const (
	base     = "docker/registry/v2"
	blobsDir = base + "/blobs"
	blobKey  = blobsDir + "/sha256/ab/abcdef/data"
	linkKey  = base + "/repositories/app/_layers/sha256/abcdef/link"
	blobText = "the bytes of a layer"
)

// fixture is a store under test.
type fixture struct {
	Store
	t      *testing.T
	prefix string
}

func openEmpty(t *testing.T, h Harness, root string) fixture {
	t.Helper()
	f := fixture{Store: h.Open(t, root), t: t}
	if trimmed := strings.Trim(root, "/"); trimmed != "" {
		f.prefix = trimmed + "/"
	}
	return f
}

// openWithImage returns a store that holds one blob and one link.
func openWithImage(t *testing.T, h Harness, root string) fixture {
	t.Helper()
	f := openEmpty(t, h, root)
	f.put(blobKey, blobText)
	f.put(linkKey, "sha256:abcdef")
	return f
}

func (f fixture) put(key, text string) {
	f.Put(f.prefix+key, []byte(text))
}

// contents is a set: an upload may have the name of an object.
func (f fixture) contents() []string {
	return slices.Compact(slices.Sorted(slices.Values(f.Contents())))
}

func (f fixture) wantContents(when string, want []string) {
	f.t.Helper()
	if got := f.contents(); !slices.Equal(got, want) {
		f.t.Errorf("%s the store holds %q, want %q", when, got, want)
	}
}

// scratch returns the directory that the rehearsal with this id would use.
func (f fixture) scratch(id string) string {
	f.t.Helper()
	placer, ok := f.Driver.(storage.Placer)
	if !ok {
		return base + "/_gate/" + id
	}
	dir, err := placer.Scratch(f.t.Context(), id)
	if err != nil {
		f.t.Fatalf("Scratch: %v", err)
	}
	return dir
}

func (f fixture) write(key, text string) {
	f.t.Helper()
	if err := f.Driver.Write(f.t.Context(), key, []byte(text)); err != nil {
		f.t.Fatalf("Write(%q): %v", key, err)
	}
}

func (f fixture) writeMarker(dir string) storage.Sample {
	f.t.Helper()
	marker := markerIn(dir)
	f.write(marker.Key, string(marker.Head))
	return marker
}

func markerIn(dir string) storage.Sample {
	return storage.Sample{Key: dir + "/marker", Head: []byte("2026-01-02T03:04:05Z")}
}

func (f fixture) wantText(key string, limit int64, want string) {
	f.t.Helper()
	if got, err := f.Driver.Read(f.t.Context(), key, limit); err != nil || string(got) != want {
		f.t.Errorf("Read(%q, %d) = %q, %v; want %q", key, limit, got, err, want)
	}
}

func (f fixture) list(dir string, limit int) []storage.Object {
	f.t.Helper()
	objects, err := f.Driver.List(f.t.Context(), dir, limit)
	if err != nil {
		f.t.Fatalf("List(%q, %d): %v", dir, limit, err)
	}
	return objects
}

func (f fixture) remove(dir string) {
	f.t.Helper()
	if err := f.Driver.Remove(f.t.Context(), dir); err != nil {
		f.t.Errorf("Remove(%q): %v", dir, err)
	}
}

// runSteps runs steps in the order of their list, and lets warnings pass.
func runSteps(t *testing.T, steps []storage.Step) {
	t.Helper()
	for _, step := range steps {
		if err := step.Run(t.Context()); !passes(err) {
			t.Errorf("step %q: %v", step.Name, err)
			return
		}
	}
}

func passes(err error) bool {
	var fault *storage.Fault
	return err == nil || errors.As(err, &fault) && fault.Impact == health.ImpactNone
}

// calls returns each method of a driver as a function.
func calls(d storage.Driver, dir string) map[string]func(context.Context) error {
	return map[string]func(context.Context) error{
		"List":   func(ctx context.Context) error { _, err := d.List(ctx, blobsDir, 1); return err },
		"Read":   func(ctx context.Context) error { _, err := d.Read(ctx, blobKey, 1); return err },
		"Write":  func(ctx context.Context) error { return d.Write(ctx, dir+"/marker", []byte("x")) },
		"Remove": func(ctx context.Context) error { return d.Remove(ctx, dir) },
	}
}

func wantFault(t *testing.T, call string, err error, code health.Code, transient bool) {
	t.Helper()
	var fault *storage.Fault
	switch {
	case !errors.As(err, &fault):
		t.Errorf("%s: got %v, want a Fault with code %s", call, err, code)
	case fault.Code != code || fault.Transient != transient:
		t.Errorf("%s: got %v (transient %t), want %s (transient %t)", call, fault, fault.Transient, code, transient)
	case fault.Message == "" || strings.ContainsAny(fault.Message, "\r\n") || len(fault.Message) > 2000:
		t.Errorf("%s: the message is not one short line: %.200q", call, fault.Message)
	}
}

func keysOf(objects []storage.Object) []string {
	var keys []string
	for _, o := range objects {
		keys = append(keys, o.Key)
	}
	slices.Sort(keys)
	return keys
}
