package storage

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// leftoverAge is far longer than any rehearsal, so that no running gate loses its keys.
	leftoverAge = time.Hour
	// sweepLimit keeps a sweep from holding up a start. The rest waits for the next.
	sweepLimit = 16
)

// sweep removes what killed gates left behind, at most once in leftoverAge. It is housekeeping: if it fails for a
// reason that matters, the rehearsal fails too.
func (s *Store) sweep(ctx context.Context) {
	if time.Since(s.lastSweep) < leftoverAge {
		return
	}
	dirs, err := s.leftovers(ctx)
	if err != nil {
		return
	}
	dirs = slices.DeleteFunc(dirs, func(o Object) bool {
		return o.Modified.IsZero() || time.Since(o.Modified) < leftoverAge || strings.HasSuffix(o.Key, s.id)
	})
	if len(dirs) <= sweepLimit {
		s.lastSweep = time.Now()
	}
	var wg sync.WaitGroup
	for _, dir := range dirs[:min(len(dirs), sweepLimit)] {
		wg.Go(func() { _ = s.driver.Remove(ctx, dir.Key) })
	}
	wg.Wait()
}

// leftovers returns each scratch directory with the time of its newest object.
func (s *Store) leftovers(ctx context.Context) ([]Object, error) {
	if placer, ok := s.driver.(Placer); ok {
		return placer.Leftovers(ctx)
	}
	objects, err := s.driver.List(ctx, scratchRoot, 1000)
	if err != nil {
		return nil, err
	}
	newest := map[string]time.Time{}
	for _, o := range objects {
		id, _, inside := strings.Cut(strings.TrimPrefix(o.Key, scratchRoot+"/"), "/")
		if inside && isID(id) && o.Modified.After(newest[id]) {
			newest[id] = o.Modified
		}
	}
	var dirs []Object
	for id, modified := range newest {
		dirs = append(dirs, Object{Key: scratchRoot + "/" + id, Modified: modified})
	}
	return dirs, nil
}
