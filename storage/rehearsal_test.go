package storage

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/registrygate/registry-gate/health"
)

func TestRehearsalVerdicts(t *testing.T) {
	denied := fault(health.AccessDenied)
	for _, tc := range []struct {
		name     string
		blobs    []string
		readOnly bool
		errs     map[string]error
		want     string
		images   health.Status
	}{
		{name: "empty", images: health.False},
		{name: "with images", blobs: []string{blobA}, images: health.True},
		{name: "missing bucket", errs: map[string]error{"list": fault(health.BucketNotFound)}, want: "bucket_not_found/pull", images: health.Unknown},
		{name: "a store that the registry will create", errs: map[string]error{"list": warning(health.BucketNotFound), "write": denied}, want: "bucket_not_found/none", images: health.False},
		{name: "no write", blobs: []string{blobA}, errs: map[string]error{"write": denied, "remove": denied}, want: "access_denied/push", images: health.True},
		{name: "no write, and none needed", readOnly: true, errs: map[string]error{"write": denied}, images: health.False},
		{name: "no read", blobs: []string{blobA}, errs: map[string]error{"read": denied}, want: "access_denied/pull", images: health.True},
		{name: "no read while empty", errs: map[string]error{"read": denied}, want: "access_denied/pull", images: health.False},
		{name: "no read or write while empty", errs: map[string]error{"read": denied, "write": denied}, want: "access_denied/pull", images: health.False},
		{name: "no read while empty and read-only", readOnly: true, errs: map[string]error{"read": denied}, want: "access_denied/pull", images: health.False},
		{name: "broken redirect while empty", errs: map[string]error{"redirect": fault(health.RedirectBroken)}, want: "redirect_broken/pull", images: health.False},
		{name: "a warning lets later steps run", errs: map[string]error{"stream": warning(health.NotVerified), "move": denied}, want: "access_denied/push not_verified/none", images: health.False},
		{name: "a failure stops later steps", errs: map[string]error{"stream": denied, "move": fault(health.StorageError)}, want: "access_denied/push", images: health.False},
		{name: "one outage, two symptoms", errs: map[string]error{"stream": outage(health.EndpointTimeout), "copy": outage(health.EndpointUnreachable)}, want: "endpoint_timeout/push", images: health.False},
		{name: "a written object vanishes", errs: map[string]error{"move": ErrNotExist}, want: "data_corrupt/push", images: health.False},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFake(tc.blobs...)
			f.failing(tc.errs)
			got := NewStore(f, Options{ReadOnly: tc.readOnly}).Rehearse(t.Context())
			if brief(got) != tc.want || got.Images != tc.images {
				t.Errorf("got %q, images %s; want %q, images %s", brief(got), got.Images, tc.want, tc.images)
			}
			if !slices.Equal(f.keys(), tc.blobs) {
				t.Errorf("the store now holds %q", f.keys())
			}
			if calls := f.takeCalls(); tc.readOnly && (slices.Contains(calls, "write") || slices.Contains(calls, "remove")) {
				t.Errorf("read-only mode made the calls %q", calls)
			}
		})
	}
}

func TestOneFindingNamesEveryMissingRight(t *testing.T) {
	f := newFake()
	f.failing(map[string]error{
		"reopen": fault(health.AccessDenied, "ListUploads"), "copy": fault(health.AccessDenied, "Copy", "ListUploads"),
		"remove": fault(health.AccessDenied, "Delete"),
	})
	got := NewStore(f, Options{}).Rehearse(t.Context()).Findings
	if len(got) != 1 || got[0].Message != "no; missing: ListUploads, Copy, Delete" || got[0].Fix != "grant ListUploads, Copy, Delete" {
		t.Errorf("got %+v", got)
	}
}

func TestWrongBytesAreCorruption(t *testing.T) {
	f := newFake(blobA)
	f.before = func(_ context.Context, call string) error {
		if key, ok := strings.CutPrefix(call, "read "); ok && strings.HasSuffix(key, "/marker") {
			f.put(key, "stale", time.Now())
		}
		return nil
	}
	if got := brief(NewStore(f, Options{}).Rehearse(t.Context())); got != "data_corrupt/push" {
		t.Errorf("got %q", got)
	}
}

func TestGarbageCollectionDuringTheRehearsalIsNoFault(t *testing.T) {
	for _, moment := range []string{"read ", "redirect "} {
		for _, blobs := range [][]string{{blobA}, {blobA, blobB}} {
			f := newFake(blobs...)
			f.before = func(_ context.Context, call string) error {
				if call == moment+blobA {
					f.drop(blobA)
				}
				return nil
			}
			if got := brief(NewStore(f, Options{}).Rehearse(t.Context())); got != "" {
				t.Errorf("one of %d blobs went before %q: got %q", len(blobs), moment, got)
			}
		}
	}
}

func TestFolderMarkersDoNotHideImages(t *testing.T) {
	f := newFake(blobB)
	for i := range 50 {
		f.put(fmt.Sprintf("%s/sha256/%02x/", BlobsDir, i), "", time.Now())
	}
	if got := NewStore(f, Options{}).Rehearse(t.Context()).Images; got != health.True {
		t.Errorf("got %s", got)
	}
}

func TestAnInterruptedRehearsalFailsAndCleansUp(t *testing.T) {
	for _, moment := range []string{"write", "stream", "reopen"} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			f := newFake(blobA)
			f.before = func(_ context.Context, call string) error {
				if strings.HasPrefix(call, moment) {
					cancel()
					time.Sleep(time.Second) // the request lands after the signal
				}
				return nil
			}
			got := NewStore(f, Options{}).Rehearse(ctx)
			if health.Worst(got.Findings) == health.ImpactNone || !slices.Equal(f.keys(), []string{blobA}) {
				t.Errorf("interrupted at %s: got %q, leaving %q", moment, brief(got), f.keys())
			}
		})
	}
}

func TestSweepTakesOnlyOldLeftoversOfGates(t *testing.T) {
	f := newFake()
	old := time.Now().Add(-61 * time.Minute)
	f.put(scratchRoot+"/00000000000000aa/marker", "old", old)
	f.put(scratchRoot+"/00000000000000aa/stream", "old", old)
	f.put(scratchRoot+"/00000000000000bb/marker", "in use again", time.Now())
	f.put(scratchRoot+"/00000000000000bb/stream", "old", old)
	f.put(scratchRoot+"/00000000000000cc/marker", "young", time.Now().Add(-59*time.Minute))
	f.put(scratchRoot+"/notes/readme", "not a gate's", old)
	want := f.keys()[2:]
	NewStore(f, Options{}).Rehearse(t.Context())
	if !slices.Equal(f.keys(), want) {
		t.Errorf("got %q, want %q", f.keys(), want)
	}
}
