// Package storage proves that a registry's store works, by rehearsing the registry's own calls on it.
package storage

import (
	"context"
	"errors"
	"time"

	"github.com/registrygate/registry-gate/health"
)

// ErrNotExist is the store's own, well-formed answer that an object is absent.
var ErrNotExist = errors.New("no such object")

// Driver makes the calls of one of the registry's storage drivers, with that driver's headers.
//
// Keys are relative to the configured root and have no leading slash: docker/registry/v2/blobs/….
// Every error is a *Fault, ErrNotExist, or the error of a context that has ended. A driver never retries, bounds
// each request by its own time-out, and is safe for concurrent use.
type Driver interface {
	// List returns up to limit objects at any depth below dir, with work that does not grow with the store.
	// An absent dir is empty. An absent bucket is a Fault.
	List(ctx context.Context, dir string, limit int) ([]Object, error)
	// Read returns up to limit bytes from the start of an object, in one request.
	Read(ctx context.Context, key string, limit int64) ([]byte, error)
	// Write stores a small object as the registry stores a link, replacing any that is there.
	Write(ctx context.Context, key string, data []byte) error
	// Remove deletes a scratch directory as the registry deletes an upload's, along with any unfinished upload that
	// PushSteps, in this process or another, left in it. An absent dir is no error.
	Remove(ctx context.Context, dir string) error
	// PullSteps returns the calls of a pull that List and Read do not cover, such as stat and redirect. They write nothing.
	PullSteps(sample Sample) []Step
	// PushSteps returns the calls of a push that Write and Remove do not cover: stream, reopen, move. They write only
	// inside dir, to the same keys each time. The marker is already there.
	PushSteps(dir string, marker Sample) []Step
}

// Placer is a Driver that chooses where rehearsals write. Others write below docker/registry/v2/_gate.
type Placer interface {
	// Scratch returns the directory for the rehearsal with this id. It creates nothing.
	Scratch(ctx context.Context, id string) (string, error)
	// Leftovers returns the scratch directories that exist now.
	Leftovers(ctx context.Context) ([]Object, error)
}

// Object is one entry of a listing.
type Object struct {
	Key      string
	Size     int64
	Modified time.Time
}

// Sample is an object for steps to work on.
type Sample struct {
	Key string
	// Head is its first bytes, and all of a marker. Nil means that it does not exist: the store is empty and may not
	// be written to, so "not found" is the right answer to a step.
	Head []byte
}

// Step is one call of a rehearsal. Steps run in parallel as far as After allows.
type Step struct {
	// Name is unique among a driver's steps, and shown to users: "list parts".
	Name string
	// After names earlier steps of the same list. This one is left out unless they all pass.
	After []string
	// Run may return a Fault with ImpactNone: a warning, which counts as a pass.
	Run func(ctx context.Context) error
}

// Fault is a failed call, sorted into a code.
//
// Setting is the name of the driver's parameter, such as "bucket", or a whole path that starts with "storage.".
// Impact is normally left empty: the rehearsal knows whether a pull or a push made the call.
type Fault struct {
	health.Finding
	// Rights names the permissions that a denied call lacks. Message and Fix leave them out, since a rehearsal
	// gathers those of all its steps into one finding.
	Rights []string
}

func (f *Fault) Error() string {
	return string(f.Code) + ": " + f.Message
}
