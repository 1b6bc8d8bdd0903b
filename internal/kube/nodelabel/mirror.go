package nodelabel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/registrygate/registry-gate/internal/kube"
)

// Retries stay frequent, unlike client-go's own: while the API server is back and the controller is
// not, labels may be wrong.
const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 3 * time.Second
)

// mirror is a cache of one collection that knows whether it is current. An informer only knows that
// it once was, and a replica with a broken watch would go on undoing the other replica's work.
type mirror[T runtime.Object] struct {
	store    cache.Indexer
	client   *kube.Client
	resource kube.Resource
	log      logrus.FieldLogger
	// list reads the whole collection.
	list func(context.Context) (runtime.Object, error)
	// trim drops what the controller does not read.
	trim func(T) T
	// changed is told of each object that was added, changed or removed.
	changed func(T)
	// synced is told when the mirror has become current.
	synced func()

	mu       sync.Mutex
	watching bool
	err      error // why it was last not current; nil again once it is
}

// current reports whether changes are arriving as they happen.
func (m *mirror[T]) current() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.watching
}

// problem is nil while the mirror is current or is merely renewing its watch.
func (m *mirror[T]) problem() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err
}

func (m *mirror[T]) run(ctx context.Context) {
	var example T
	reflector := cache.NewReflectorWithOptions(m, example, m, cache.ReflectorOptions{
		Name:    m.resource.Name,
		Backoff: &wait.Backoff{Duration: time.Second}, // for a watch that the server throttles
	})
	delay := firstRetry
	for {
		start := time.Now()
		err := reflector.ListAndWatchWithContext(ctx)
		if ctx.Err() != nil {
			return
		}
		m.lost(cmp.Or(errors.Unwrap(err), err)) // the reflector's own prefix names only a Go type
		if time.Since(start) > time.Minute {
			delay = firstRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait.Jitter(delay, 0.5)):
		}
		delay = min(2*delay, lastRetry)
	}
}

// lost records that the watch has ended, or could not begin.
func (m *mirror[T]) lost(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watching = false
	if err == nil {
		return
	}
	if m.err == nil || m.err.Error() != err.Error() {
		m.log.WithError(err).Warnf("cannot follow %s; nodes keep their marks meanwhile", m.resource)
	}
	m.err = err
}

// ListWithContext ignores the reflector's options, which would accept an old copy from a lagging server.
func (m *mirror[T]) ListWithContext(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	return m.list(ctx)
}

// WatchWithContext opens the next watch.
func (m *mirror[T]) WatchWithContext(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
	m.lost(nil)
	w, err := m.client.Watch(ctx, m.resource, o)
	if err != nil {
		// Without its cause, so that the reflector gives up and the next round starts from a fresh list.
		return nil, errors.New(err.Error())
	}
	m.mu.Lock()
	if m.err != nil {
		m.log.Infof("following %s", m.resource)
	}
	m.watching, m.err = true, nil
	m.mu.Unlock()
	m.synced()
	return w, nil
}

// List is part of cache.ListerWatcher. The reflector calls ListWithContext.
func (m *mirror[T]) List(o metav1.ListOptions) (runtime.Object, error) {
	return m.ListWithContext(context.Background(), o)
}

// Watch is part of cache.ListerWatcher. The reflector calls WatchWithContext.
func (m *mirror[T]) Watch(o metav1.ListOptions) (watch.Interface, error) {
	return m.WatchWithContext(context.Background(), o)
}

// IsWatchListSemanticsUnSupported makes the reflector list first, so that an open watch means a full cache.
func (m *mirror[T]) IsWatchListSemanticsUnSupported() bool { return true }

// Add is called by the reflector.
func (m *mirror[T]) Add(object any) error { return m.apply(m.store.Add, object) }

// Update is called by the reflector.
func (m *mirror[T]) Update(object any) error { return m.apply(m.store.Update, object) }

// Delete is called by the reflector.
func (m *mirror[T]) Delete(object any) error { return m.apply(m.store.Delete, object) }

// Replace is called by the reflector with a whole list. The watch that follows announces it.
func (m *mirror[T]) Replace(objects []any, version string) error {
	return m.store.Replace(objects, version)
}

// Resync is part of cache.ReflectorStore. No period is set for it.
func (m *mirror[T]) Resync() error { return nil }

func (m *mirror[T]) apply(change func(any) error, object any) error {
	typed, ok := object.(T)
	if !ok {
		return fmt.Errorf("a %T among %s", object, m.resource)
	}
	typed = m.trim(typed)
	defer m.changed(typed)
	return change(typed)
}
