package storage

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/registrygate/registry-gate/health"
)

func started(t *testing.T, f *fake, o Options) *Store {
	t.Helper()
	s := NewStore(f, o)
	if got := s.Rehearse(t.Context()); health.Worst(got.Findings) != health.ImpactNone {
		t.Fatalf("the rehearsal failed: %q", brief(got))
	}
	f.takeCalls()
	return s
}

func expect(t *testing.T, f *fake, got Result, want string, calls ...string) {
	t.Helper()
	if made := f.takeCalls(); brief(got) != want || calls != nil && !slices.Equal(made, calls) {
		t.Fatalf("got %q from the calls %q; want %q from %q", brief(got), made, want, calls)
	}
}

func TestPullProbeIsOneRequest(t *testing.T) {
	f := newFake(blobA)
	expect(t, f, started(t, f, Options{}).ProbePull(t.Context()), "", "read")
	expect(t, f, started(t, f, Options{ProbeByListing: true}).ProbePull(t.Context()), "", "list")
	f = newFake()
	expect(t, f, started(t, f, Options{}).ProbePull(t.Context()), "", "list")
}

func TestPullProbeChoosesAnotherBlob(t *testing.T) {
	f := newFake(blobA, blobB)
	s := started(t, f, Options{})
	f.drop(blobA)
	expect(t, f, s.ProbePull(t.Context()), "", "read", "list")
	expect(t, f, s.ProbePull(t.Context()), "", "read")

	// Some stores give one answer for a missing object and a missing bucket.
	f.drop(blobB)
	f.failing(map[string]error{"list": fault(health.BucketNotFound)})
	expect(t, f, s.ProbePull(t.Context()), "bucket_not_found/pull", "read", "list")
}

func TestPullProbeTakesOverAFaultThatOnlyThePushProbeCouldSee(t *testing.T) {
	f := newFake(blobA)
	s := started(t, f, Options{})
	f.failing(map[string]error{"redirect": fault(health.RedirectBroken)})
	expect(t, f, s.ProbePull(t.Context()), "", "read")
	expect(t, f, s.ProbePush(t.Context()), "redirect_broken/push")
	expect(t, f, s.ProbePull(t.Context()), "redirect_broken/pull")
	f.failing(nil)
	expect(t, f, s.ProbePull(t.Context()), "")
	expect(t, f, s.ProbePull(t.Context()), "", "read")
}

func TestWarningsLastUntilTheNextRehearsal(t *testing.T) {
	f := newFake(blobA)
	f.failing(map[string]error{"redirect": warning(health.RedirectPrivate)})
	s := started(t, f, Options{})
	expect(t, f, s.ProbePull(t.Context()), "redirect_private/none", "read")
	f.failing(nil)
	expect(t, f, s.ProbePush(t.Context()), "")
	expect(t, f, s.ProbePull(t.Context()), "", "read")
}

func TestAfterAFailedCleanUpOnlyTheDeleteIsRetried(t *testing.T) {
	f := newFake(blobA)
	s := started(t, f, Options{})
	f.failing(map[string]error{"remove": fault(health.AccessDenied)})
	expect(t, f, s.ProbePush(t.Context()), "access_denied/push")
	expect(t, f, s.ProbePush(t.Context()), "access_denied/push", "remove")

	// A delete that works again is no evidence for the rest.
	f.failing(map[string]error{"stream": fault(health.StorageFull)})
	expect(t, f, s.ProbePush(t.Context()), "storage_full/push")
	if !slices.Equal(f.keys(), []string{blobA}) {
		t.Errorf("the store holds %q", f.keys())
	}
}

func TestLitterDoesNotGrow(t *testing.T) {
	f := newFake()
	f.failing(map[string]error{"remove": warning(health.AccessDenied)})
	s := started(t, f, Options{})
	before := f.keys()
	expect(t, f, s.ProbePush(t.Context()), "")
	if len(before) == 0 || !slices.Equal(f.keys(), before) {
		t.Errorf("the store held %q, and now %q", before, f.keys())
	}
}

func denying(f *fake, part string) {
	f.before = func(_ context.Context, call string) error {
		if strings.HasPrefix(call, "read ") && strings.Contains(call, part) && !strings.Contains(call, "_absent") {
			return fault(health.AccessDenied)
		}
		return nil
	}
}

func TestOneUnreadableBlobIsAWarning(t *testing.T) {
	f := newFake(blobA, blobB)
	s := started(t, f, Options{})
	denying(f, blobA)
	expect(t, f, s.ProbePull(t.Context()), "access_denied/none")
	expect(t, f, s.ProbePull(t.Context()), "", "read")
	expect(t, f, s.Rehearse(t.Context()), "access_denied/none")
	expect(t, f, s.ProbePull(t.Context()), "access_denied/none", "read")
	denying(f, BlobsDir)
	expect(t, f, s.ProbePull(t.Context()), "access_denied/pull")
}

func TestUnreadableLinksFailPulls(t *testing.T) {
	f := newFake(blobA, RepositoriesDir+"/a/_layers/x/link", RepositoriesDir+"/b/_layers/x/link")
	denying(f, RepositoriesDir+"/a")
	expect(t, f, NewStore(f, Options{ReadOnly: true}).Rehearse(t.Context()), "access_denied/none")
	denying(f, RepositoriesDir)
	expect(t, f, NewStore(f, Options{ReadOnly: true}).Rehearse(t.Context()), "access_denied/pull")
}
