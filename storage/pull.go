package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/registrygate/registry-gate/health"
)

const (
	// sampleSize is how many objects are listed in order to find one that reads.
	sampleSize = 8
	// maxRefusals is how many objects must be refused before the fault is taken for the store's.
	maxRefusals = 3
)

// ofOneObject reports whether a failure may lie with the object alone: its owner, its key, its archive class.
func (o outcome) ofOneObject() bool {
	return !o.ok() && !o.fault.Transient && (o.fault.Code == health.AccessDenied || o.fault.Code == health.StorageError)
}

// readAny reads objects until one answers, and returns its place among them. It passes over those that garbage
// collection has taken. One that is refused while another reads is a warning. The outcomes are nil if all had gone.
func readAny(ctx context.Context, name string, objects []Object, read func(ctx context.Context, i int) error) (_ []outcome, answered int) {
	var refused []outcome
	var firstRefused string
	for i, object := range objects[:min(len(objects), sampleSize)] {
		var err error
		o := call(ctx, name, health.ImpactPull, func(ctx context.Context) error {
			err = read(ctx, i)
			return err
		})
		switch {
		case errors.Is(err, ErrNotExist):
		case o.ofOneObject():
			if refused == nil {
				firstRefused = object.Key
			}
			if refused = append(refused, o); len(refused) == maxRefusals {
				return refused[:1], i
			}
		case o.ok() && refused != nil:
			f := refused[0].fault
			f.Impact, f.Message = health.ImpactNone, fmt.Sprintf("%s cannot be read, though others can: %s", firstRefused, f.Message)
			return []outcome{refused[0], o}, i
		default:
			return []outcome{o}, i
		}
	}
	return refused[:min(len(refused), 1)], len(objects)
}

// pullBlob pulls the first of blobs that garbage collection does not take away meanwhile, and reports whether one stayed.
func (s *Store) pullBlob(ctx context.Context, blobs []Object) ([]outcome, bool) {
	for blobs = blobs[:min(len(blobs), sampleSize)]; len(blobs) > 0; {
		var data []byte
		reads, i := readAny(ctx, "read blob", blobs, func(ctx context.Context, i int) (err error) {
			var intact health.Status
			if data, intact, err = s.readBlob(ctx, blobs[i]); intact == health.False {
				return s.corruption(ctx, blobs[i], blobs[i+1:])
			}
			return err
		})
		if reads == nil || !allOK(reads) {
			return reads, reads != nil
		}
		key := blobs[i].Key
		rest := callAll(ctx, ctx, health.ImpactPull, s.driver.PullSteps(Sample{Key: key, Head: data[:min(len(data), headSize)]}))
		if !allOK(rest) {
			if _, err := s.driver.Read(ctx, key, 1); errors.Is(err, ErrNotExist) {
				blobs = blobs[i+1:]
				continue
			}
		}
		s.mu.Lock()
		s.blob = key
		s.mu.Unlock()
		return append(reads, rest...), true
	}
	return nil, false
}

// pullLink reads one of the links by which every pull finds its blobs.
func (s *Store) pullLink(ctx context.Context) []outcome {
	var links []Object
	list := call(ctx, "list links", health.ImpactPull, func(ctx context.Context) (err error) {
		links, err = s.driver.List(ctx, RepositoriesDir, sampleSize)
		return err
	})
	links = slices.DeleteFunc(links, func(o Object) bool { return !strings.HasSuffix(o.Key, "/link") })
	reads, _ := readAny(ctx, "read link", links, func(ctx context.Context, i int) error {
		_, err := s.driver.Read(ctx, links[i].Key, 1)
		return err
	})
	return append([]outcome{list}, reads...)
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
