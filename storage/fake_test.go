package storage

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/registrygate/registry-gate/health"
)

const (
	blobA = BlobsDir + "/sha256/aa/aa11/data"
	blobB = BlobsDir + "/sha256/bb/bb22/data"
)

// fake is a store in memory whose calls can be watched and made to fail.
type fake struct {
	mu      sync.Mutex
	objects map[string]fakeObject
	calls   []string
	// before runs ahead of each call, such as "read KEY", and its error is the call's.
	before func(ctx context.Context, call string) error
}

type fakeObject struct {
	data     []byte
	modified time.Time
}

func newFake(keys ...string) *fake {
	f := &fake{objects: map[string]fakeObject{}}
	for _, key := range keys {
		f.put(key, "content of "+key, time.Now())
	}
	return f
}

func (f *fake) put(key, data string, modified time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.objects[key] = fakeObject{[]byte(data), modified}
}

func (f *fake) drop(key string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.objects, key)
}

func (f *fake) keys() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Sorted(maps.Keys(f.objects))
}

// takeCalls returns the verbs of the calls since it was last asked.
func (f *fake) takeCalls() (verbs []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, call := range f.calls {
		verbs = append(verbs, strings.Fields(call)[0])
	}
	f.calls = nil
	return verbs
}

// failing makes the calls with these verbs return their errors.
func (f *fake) failing(errs map[string]error) {
	f.before = func(_ context.Context, call string) error { return errs[strings.Fields(call)[0]] }
}

func (f *fake) call(ctx context.Context, call string) error {
	f.mu.Lock()
	f.calls = append(f.calls, call)
	f.mu.Unlock()
	if f.before != nil {
		if err := f.before(ctx, call); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (f *fake) List(ctx context.Context, dir string, limit int) (objects []Object, err error) {
	if err := f.call(ctx, "list "+dir); err != nil {
		return nil, err
	}
	keys := f.keys()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, key := range keys {
		if o, ok := f.objects[key]; ok && strings.HasPrefix(key, dir+"/") && len(objects) < limit {
			objects = append(objects, Object{Key: key, Size: int64(len(o.data)), Modified: o.modified})
		}
	}
	return objects, nil
}

func (f *fake) Read(ctx context.Context, key string, limit int64) ([]byte, error) {
	if err := f.call(ctx, "read "+key); err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	o, ok := f.objects[key]
	if !ok {
		return nil, ErrNotExist
	}
	return o.data[:min(int64(len(o.data)), limit)], nil
}

func (f *fake) Write(ctx context.Context, key string, data []byte) error {
	err := f.call(ctx, "write "+key)
	if err == nil {
		f.put(key, string(data), time.Now())
	}
	return err
}

func (f *fake) Remove(ctx context.Context, dir string) error {
	if err := f.call(ctx, "remove "+dir); err != nil {
		return err
	}
	for _, key := range f.keys() {
		if strings.HasPrefix(key, dir+"/") {
			f.drop(key)
		}
	}
	return nil
}

func (f *fake) PullSteps(sample Sample) []Step {
	return []Step{{Name: "redirect", Run: func(ctx context.Context) error {
		if err := f.call(ctx, "redirect "+sample.Key); err != nil {
			return err
		}
		if sample.Head != nil && !slices.Contains(f.keys(), sample.Key) {
			return fault(health.RedirectBroken)
		}
		return nil
	}}}
}

func (f *fake) PushSteps(dir string, _ Sample) []Step {
	step := func(name string, after ...string) Step {
		return Step{Name: name, After: after, Run: func(ctx context.Context) error {
			err := f.call(ctx, name)
			if err == nil {
				f.put(dir+"/"+name, name, time.Now())
			}
			return err
		}}
	}
	return []Step{step("stream"), step("reopen", "stream"), step("move", "reopen"), step("copy")}
}

func fault(code health.Code, rights ...string) *Fault {
	return &Fault{Finding: health.Finding{Code: code, Message: "no"}, Rights: rights}
}

func outage(code health.Code) *Fault {
	return &Fault{Finding: health.Finding{Code: code, Message: "down", Transient: true}}
}

func warning(code health.Code) *Fault {
	return &Fault{Finding: health.Finding{Code: code, Message: "mind", Impact: health.ImpactNone}}
}

func brief(r Result) string {
	var parts []string
	for _, f := range r.Findings {
		parts = append(parts, string(f.Code)+"/"+string(f.Impact))
	}
	return strings.Join(parts, " ")
}
