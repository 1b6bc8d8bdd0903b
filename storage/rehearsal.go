package storage

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/registrygate/registry-gate/health"
)

const (
	// headSize is how much of a real blob the driver's own steps read.
	headSize = 16
	// writeGrace lets writes in flight land before the clean-up looks for them.
	writeGrace = 2 * time.Second
	// cleanUpGrace is how long after an interruption the clean-up may go on.
	cleanUpGrace = 5 * time.Second
)

func (s *Store) rehearse(ctx context.Context, write bool) Result {
	// Listing goes first and alone: it tells a missing bucket from a missing object, and nothing is written to an
	// endpoint that has not yet answered as a store.
	blobs, images, list := s.listBlobs(ctx)
	if list.fault != nil {
		return summarize([]outcome{list}, images)
	}

	var pulls, pushes []outcome
	pulled := false
	var wg sync.WaitGroup
	wg.Go(func() { pulls, pulled = s.pullBlob(ctx, blobs) })
	if write {
		wg.Go(func() { s.sweep(ctx) })
		pushes, write = s.push(ctx, len(blobs) == 0)
	}
	wg.Wait()
	if !pulled && (len(blobs) > 0 || !write) {
		pulls = s.pullNothing(ctx)
	}
	return summarize(append(append([]outcome{list}, pulls...), pushes...), images)
}

// pullBlob pulls the first of blobs that garbage collection does not take away meanwhile, and reports whether one stayed.
func (s *Store) pullBlob(ctx context.Context, blobs []Object) ([]outcome, bool) {
	for i, blob := range blobs[:min(len(blobs), 8)] {
		key := blob.Key
		var data []byte
		var intact health.Status
		var err error
		read := call(ctx, "read blob", health.ImpactPull, func(ctx context.Context) error {
			if data, intact, err = s.readBlob(ctx, blob); intact == health.False {
				return s.corruption(ctx, blob, blobs[i+1:])
			}
			return err
		})
		if errors.Is(err, ErrNotExist) {
			continue
		}
		if !read.ok() {
			return []outcome{read}, true
		}
		rest := callAll(ctx, ctx, health.ImpactPull, s.driver.PullSteps(Sample{Key: key, Head: data[:min(len(data), headSize)]}))
		if !allOK(rest) {
			if _, err := s.driver.Read(ctx, key, 1); errors.Is(err, ErrNotExist) {
				continue
			}
		}
		return append([]outcome{read}, rest...), true
	}
	return nil, false
}

// pullNothing shows as much of a pull as can be shown without an object.
func (s *Store) pullNothing(ctx context.Context) []outcome {
	absent := s.readAbsent("read absent blob", BlobsDir)
	steps := append([]Step{absent}, s.driver.PullSteps(Sample{Key: s.absentKey(BlobsDir)})...)
	return callAll(ctx, ctx, health.ImpactPull, steps)
}

func (s *Store) absentKey(dir string) string {
	return dir + "/_absent-" + s.id
}

// readAbsent needs a plain "not found": every push starts by asking for blobs that the registry lacks.
func (s *Store) readAbsent(name, dir string) Step {
	return Step{Name: name, Run: func(ctx context.Context) error {
		switch _, err := s.driver.Read(ctx, s.absentKey(dir), 1); {
		case errors.Is(err, ErrNotExist):
			return nil
		case err != nil:
			return err
		}
		return &Fault{Finding: health.Finding{
			Code: health.EndpointNotStorage, Message: "the endpoint returns content for an object that does not exist",
			Fix: "use the address of the storage API, not of a web site or a proxy with a fallback page",
		}}
	}}
}

// push rehearses a push, and reports whether the marker was written. In an empty store the marker stands in for a blob.
func (s *Store) push(stop context.Context, empty bool) (outcomes []outcome, written bool) {
	ctx, cancel := outlive(stop, writeGrace)
	defer cancel()

	var dir string
	marker := Sample{Head: []byte("registry-gate rehearsal " + newID())}
	// The marker comes first, so that whatever follows can be found by the sweep after a crash.
	write := call(ctx, "write", health.ImpactPush, func(ctx context.Context) (err error) {
		if err = stop.Err(); err != nil {
			return err
		}
		if dir, err = s.scratch(ctx); err != nil {
			return err
		}
		marker.Key = dir + "/marker"
		return s.driver.Write(ctx, marker.Key, marker.Head)
	})
	if !write.ok() {
		// A write that timed out or ran out of space may have left something. The failure is already reported.
		if dir != "" && !s.cleanUp(stop, dir).ok() && !write.fault.Transient {
			s.litter = ""
		}
		return []outcome{write}, false
	}

	readImpact, reads := health.ImpactPush, []Step{s.readBack(marker)}
	if empty {
		readImpact = health.ImpactPull
		reads = append(reads, s.driver.PullSteps(marker)...)
	}
	var readOutcomes []outcome
	var wg sync.WaitGroup
	wg.Go(func() { readOutcomes = callAll(ctx, stop, readImpact, reads) })
	writes := append([]Step{s.readAbsent("read absent link", RepositoriesDir)}, s.driver.PushSteps(dir, marker)...)
	writeOutcomes := callAll(ctx, stop, health.ImpactPush, writes)
	wg.Wait()

	outcomes = append(append([]outcome{write}, readOutcomes...), writeOutcomes...)
	return append(outcomes, s.cleanUp(stop, dir)), true
}

func (s *Store) readBack(marker Sample) Step {
	return Step{Name: "read", Run: func(ctx context.Context) error {
		got, err := s.driver.Read(ctx, marker.Key, int64(len(marker.Head))+1)
		if err != nil || bytes.Equal(got, marker.Head) {
			return err
		}
		return &Fault{Finding: health.Finding{
			Code: health.DataCorrupt, Message: "the store returned other bytes than were just written",
			Fix: "check any cache, gateway or proxy in front of the store",
		}}
	}}
}

func (s *Store) scratch(ctx context.Context) (string, error) {
	if placer, ok := s.driver.(Placer); ok {
		return placer.Scratch(ctx, s.id)
	}
	return scratchRoot + "/" + s.id, nil
}

// cleanUp is also the rehearsal of the delete that ends every push.
func (s *Store) cleanUp(stop context.Context, dir string) outcome {
	ctx, cancel := outlive(stop, cleanUpGrace)
	defer cancel()
	remove := call(ctx, "delete", health.ImpactPush, func(ctx context.Context) error { return s.driver.Remove(ctx, dir) })
	if s.litter = ""; !remove.ok() {
		s.litter = dir
	}
	return remove
}
