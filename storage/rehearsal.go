package storage

import (
	"bytes"
	"context"
	"slices"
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

	var pulls, links, pushes []outcome
	pulled := false
	var wg sync.WaitGroup
	wg.Go(func() { pulls, pulled = s.pullBlob(ctx, blobs) })
	if len(blobs) > 0 {
		wg.Go(func() { links = s.pullLink(ctx) })
	}
	if write {
		wg.Go(func() { s.sweep(ctx) })
		pushes, write = s.push(ctx, len(blobs) == 0)
	}
	wg.Wait()
	if !pulled && (len(blobs) > 0 || !write) {
		pulls = s.pullNothing(ctx)
	}
	return summarize(slices.Concat([]outcome{list}, pulls, links, pushes), images)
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
		return []outcome{s.nameScratch(write)}, false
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
	return s.nameScratch(remove)
}

// nameScratch explains a denial to one whose policy has the right, but only for the registry's own directories.
func (s *Store) nameScratch(o outcome) outcome {
	if _, placed := s.driver.(Placer); !placed && !o.ok() && o.fault.Code == health.AccessDenied && o.fault.Fix != "" {
		o.fault.Fix += "; the gate itself writes under " + scratchRoot + "/"
	}
	return o
}
