package storage

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/registrygate/registry-gate/health"
)

// Options says what the registry does with its store.
type Options struct {
	// ReadOnly leaves out everything that writes.
	ReadOnly bool
	// ProbeByListing is for a registry whose pulls list, and so fail without that right.
	ProbeByListing bool
}

// Store rehearses and probes one store. The pull probe may run beside a rehearsal or a push probe.
type Store struct {
	driver  Driver
	options Options
	// id names the one set of keys that this Store writes.
	id string

	mu sync.Mutex
	// blob is the key that the pull probe reads, or empty.
	blob string
	// pullsSuspect is set while a fault stands that reading one byte would not show.
	pullsSuspect bool
	// warnings are the last whole rehearsal's, which the pull probe repeats.
	warnings []health.Finding

	// writing guards the scratch directory and the fields below.
	writing sync.Mutex
	// litter is the scratch directory, if it could not be removed.
	litter    string
	lastSweep time.Time
}

// NewStore returns a Store that works through driver.
func NewStore(driver Driver, options Options) *Store {
	return &Store{driver: driver, options: options, id: newID()}
}

// Rehearse makes the driver's whole pull and push in miniature, and removes what it wrote, even if ctx ends.
func (s *Store) Rehearse(ctx context.Context) Result {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.rehearseLocked(ctx)
}

func (s *Store) rehearseLocked(ctx context.Context) Result {
	result := s.rehearse(ctx, !s.options.ReadOnly)
	s.mu.Lock()
	defer s.mu.Unlock()
	if health.Worst(result.Findings) == health.ImpactNone {
		s.warnings = slices.Clone(result.Findings)
	}
	// The pull probe sees an outage by itself, and must stay one request through it.
	s.pullsSuspect = slices.ContainsFunc(result.Findings, func(f health.Finding) bool {
		return f.Impact == health.ImpactPull && !f.Transient
	})
	return result
}

// ProbePull checks that pulls work: with one small request while they do.
func (s *Store) ProbePull(ctx context.Context) Result {
	s.mu.Lock()
	blob, suspect, warnings := s.blob, s.pullsSuspect, s.warnings
	s.mu.Unlock()

	var result Result
	if suspect {
		result = s.rehearse(ctx, false)
		s.mu.Lock()
		s.pullsSuspect = health.Worst(result.Findings) != health.ImpactNone
		s.mu.Unlock()
	} else {
		result = s.touch(ctx, blob)
	}
	for _, w := range warnings {
		if !slices.ContainsFunc(result.Findings, func(f health.Finding) bool { return f.Code == w.Code }) {
			result.Findings = append(result.Findings, w)
		}
	}
	return result
}

// touch reads a byte of a known blob, which is billed at a fraction of a listing.
func (s *Store) touch(ctx context.Context, blob string) Result {
	if blob != "" && !s.options.ProbeByListing {
		gone := false
		read := call(ctx, "read blob", health.ImpactPull, func(ctx context.Context) error {
			_, err := s.driver.Read(ctx, blob, 1)
			gone = errors.Is(err, ErrNotExist)
			return err
		})
		switch {
		case read.ok():
			return summarize([]outcome{read}, health.True)
		case read.ofOneObject():
			return s.rehearse(ctx, false)
		case !gone:
			return summarize([]outcome{read}, health.Unknown)
		}
	}
	_, images, list := s.listBlobs(ctx)
	return summarize([]outcome{list}, images)
}

// ProbePush rehearses again and returns only the failures, all as the push's: whether pulls fail too is for the pull
// probe to say, which notices a recovery much sooner. While the last clean-up has failed, it retries only that.
func (s *Store) ProbePush(ctx context.Context) Result {
	s.writing.Lock()
	defer s.writing.Unlock()
	var result Result
	if s.litter != "" {
		result = summarize([]outcome{s.cleanUp(ctx, s.litter)}, health.Unknown)
	}
	if s.litter == "" {
		result = s.rehearseLocked(ctx)
	}
	result.Findings = slices.DeleteFunc(result.Findings, func(f health.Finding) bool { return f.Impact == health.ImpactNone })
	for i := range result.Findings {
		result.Findings[i].Impact = health.ImpactPush
	}
	return result
}

// Blob returns the key of a blob that the last look at the store found, or "".
func (s *Store) Blob() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.blob
}

// listBlobs returns a few blobs, the smallest first, and remembers that one for the pull probe.
func (s *Store) listBlobs(ctx context.Context) (blobs []Object, images health.Status, list outcome) {
	images = health.Unknown
	list = call(ctx, "list", health.ImpactPull, func(ctx context.Context) error {
		// The long listing is for a store that starts with a run of folder markers.
		for _, limit := range []int{sampleSize, 1000} {
			objects, err := s.driver.List(ctx, BlobsDir, limit)
			if err != nil {
				return err
			}
			for _, o := range objects {
				if isBlob(o) {
					blobs, images = append(blobs, o), health.True
				}
			}
			if blobs == nil && len(objects) < limit {
				images = health.False
			}
			if images != health.Unknown {
				break
			}
		}
		return nil
	})
	if !list.ok() {
		return nil, health.Unknown, list
	}
	if list.fault != nil {
		// The registry will create the store, so it holds nothing yet.
		images = health.False
	}
	slices.SortStableFunc(blobs, func(a, b Object) int { return cmp.Compare(a.Size, b.Size) })
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.blob = ""; blobs != nil {
		s.blob = blobs[0].Key
	}
	return blobs, images, list
}
