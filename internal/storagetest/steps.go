package storagetest

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/registrygate/registry-gate/storage"
)

func (f fixture) wantNewOnlyInside(dir string, before []string) {
	f.t.Helper()
	for _, name := range f.contents() {
		if !slices.Contains(before, name) && !strings.HasPrefix(name+"/", f.prefix+dir+"/") {
			f.t.Errorf("%q was written outside %q", name, f.prefix+dir)
		}
	}
}

func testStepLists(t *testing.T, h Harness) {
	f := openWithImage(t, h, "root")
	before := f.contents()
	dir := f.scratch("lists")
	push := f.Driver.PushSteps(dir, markerIn(dir))
	if len(push) == 0 {
		t.Error("there are no push steps")
	}
	var names []string
	for _, steps := range [][]storage.Step{f.Driver.PullSteps(markerIn(dir)), push} {
		first := len(names)
		for _, step := range steps {
			if step.Name == "" || slices.Contains(names, step.Name) {
				t.Errorf("the step name %q is empty or repeated", step.Name)
			}
			for _, earlier := range step.After {
				if !slices.Contains(names[first:], earlier) {
					t.Errorf("step %q follows %q, which is no earlier step of its list", step.Name, earlier)
				}
			}
			names = append(names, step.Name)
		}
	}
	f.wantContents("before any step has run", before)
}

func testPullSteps(t *testing.T, h Harness) {
	f := openWithImage(t, h, "root")
	before := f.contents()
	for _, head := range []string{blobText[:1], blobText} {
		runSteps(t, f.Driver.PullSteps(storage.Sample{Key: blobKey, Head: []byte(head)}))
	}
	f.wantContents("after the pull steps", before)
}

func testPullStepsOnAbsentSample(t *testing.T, h Harness) {
	f := openEmpty(t, h, "root")
	before := f.contents()
	runSteps(t, f.Driver.PullSteps(storage.Sample{Key: blobKey}))
	f.wantContents("after the pull steps", before)
}

func testPushStepsTwice(t *testing.T, h Harness) {
	for _, f := range []fixture{openWithImage(t, h, "root"), openEmpty(t, h, "")} {
		before := f.contents()
		dir := f.scratch("twice")
		marker := f.writeMarker(dir)
		runSteps(t, f.Driver.PushSteps(dir, marker))
		f.wantNewOnlyInside(dir, before)
		first := f.contents()

		runSteps(t, f.Driver.PushSteps(dir, marker))
		f.wantContents("after the second run", first)
		// Pull steps read the marker meanwhile, and the sweep goes by it.
		f.wantText(marker.Key, 100, string(marker.Head))

		f.remove(dir)
		f.wantContents("after Remove", before)
	}
}

func testRemoveAfterInterruption(t *testing.T, h Harness) {
	f := openWithImage(t, h, "root")
	before := f.contents()
	dir := f.scratch("interrupted")
	for done := range len(f.Driver.PushSteps(dir, markerIn(dir))) {
		runSteps(t, f.Driver.PushSteps(dir, f.writeMarker(dir))[:done])
		f.remove(dir)
		f.wantContents(fmt.Sprintf("after %d steps and Remove", done), before)

		// A failing push probe starts again over what it left.
		runSteps(t, f.Driver.PushSteps(dir, f.writeMarker(dir))[:done])
		runSteps(t, f.Driver.PushSteps(dir, f.writeMarker(dir)))
		f.remove(dir)
		f.wantContents(fmt.Sprintf("after %d steps, a whole run and Remove", done), before)
	}
}

func testRemoveSparesNeighbours(t *testing.T, h Harness) {
	f := openWithImage(t, h, "root")
	mine, theirs := f.scratch("id1"), f.scratch("id12")
	steps := f.Driver.PushSteps(theirs, f.writeMarker(theirs))
	runSteps(t, steps[:1])
	before := f.contents()

	f.writeMarker(mine)
	f.remove(mine)
	f.wantContents("after Remove", before)
	runSteps(t, steps[1:])
}

func testConcurrentRehearsals(t *testing.T, h Harness) {
	f := openWithImage(t, h, "root")
	before := f.contents()
	var wg sync.WaitGroup
	for i := range 4 {
		dir := f.scratch(fmt.Sprint("concurrent", i))
		marker := f.writeMarker(dir)
		wg.Go(func() {
			runInParallel(t, slices.Concat(f.Driver.PullSteps(marker), f.Driver.PushSteps(dir, marker)))
			f.remove(dir)
		})
	}
	wg.Wait()
	f.wantContents("after the rehearsals", before)
}

// runInParallel starts each step as soon as its After allows.
func runInParallel(t *testing.T, steps []storage.Step) {
	done := map[string]chan struct{}{}
	for _, step := range steps {
		done[step.Name] = make(chan struct{})
	}
	var wg sync.WaitGroup
	for _, step := range steps {
		wg.Go(func() {
			defer close(done[step.Name])
			for _, earlier := range step.After {
				if ch, ok := done[earlier]; ok {
					<-ch
				}
			}
			runSteps(t, []storage.Step{step})
		})
	}
	wg.Wait()
}

func testLeftovers(t *testing.T, h Harness) {
	f := openWithImage(t, h, "root")
	placer, ok := f.Driver.(storage.Placer)
	if !ok {
		return
	}
	wantLeftovers := func(want ...string) {
		t.Helper()
		objects, err := placer.Leftovers(t.Context())
		if got := keysOf(objects); err != nil || !slices.Equal(got, want) {
			t.Errorf("Leftovers = %q, %v; want %q", got, err, want)
		}
	}
	dir := f.scratch("left")
	wantLeftovers()
	f.writeMarker(dir)
	wantLeftovers(dir)
	f.remove(dir)
	wantLeftovers()
}
