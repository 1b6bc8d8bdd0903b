// Package nodelabel keeps a node's label, and the inverse taint, true to the readiness of the registry's
// pod on that node.
package nodelabel

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/registrygate/registry-gate/internal/kube"
)

const (
	// workers is the most requests that are ever in flight, watches aside.
	workers = 8
	// repairGap keeps two controllers that disagree about one key from flooding the API server.
	repairGap = time.Second
	// servingOn indexes the pods that serve by their node.
	servingOn = "servingOn"
)

// record is what the controller knows of a node in its care.
type record struct {
	// state is what its marks last said, or were made to say. It is empty until then.
	state state
	// outdated is a version of the node that has been patched since.
	outdated string
	// repaired is when someone else's change to its marks was last undone.
	repaired time.Time
}

// Controller marks nodes. Any number may run at once, since each write follows from the cluster's state alone.
type Controller struct {
	client   *kube.Client
	log      logrus.FieldLogger
	marks    marks
	selector labels.Selector
	pods     *mirror[*corev1.Pod]
	nodes    *mirror[*corev1.Node]
	queue    workqueue.TypedRateLimitingInterface[string]

	mu   sync.Mutex
	seen map[string]record
	// failing holds the last error for each node that could not be put right.
	failing   map[string]error
	converged bool
}

// New returns a controller that has yet to be run.
func New(client *kube.Client, o Options, log logrus.FieldLogger) (*Controller, error) {
	selector, err := o.nodeSelector()
	if err != nil {
		return nil, err
	}
	c := &Controller{
		client:   client,
		log:      log,
		marks:    marks{o.Label, o.Taint},
		selector: selector,
		queue:    workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstRetry, lastRetry)),
		seen:     map[string]record{},
		failing:  map[string]error{},
	}
	pods := kube.Resource{Name: "pods", Namespace: o.Namespace, Labels: o.Selector}
	c.pods = &mirror[*corev1.Pod]{
		store:    cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{servingOn: servedNode}),
		client:   client,
		resource: pods,
		log:      log,
		list:     func(ctx context.Context) (runtime.Object, error) { return listPods(ctx, client, pods) },
		trim:     trimPod,
		changed:  func(pod *corev1.Pod) { c.queue.Add(pod.Spec.NodeName) },
		synced:   c.queueAll,
		err:      errors.New("the pods have not been read yet"),
	}
	// Every node is watched, selected or not, so that one that leaves the selection can be unmarked.
	c.nodes = &mirror[*corev1.Node]{
		store:    cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{}),
		client:   client,
		resource: allNodes,
		log:      log,
		list:     func(ctx context.Context) (runtime.Object, error) { return listNodes(ctx, client, allNodes) },
		trim:     trimNode,
		changed:  func(node *corev1.Node) { c.queue.Add(node.Name) },
		synced:   c.queueAll,
		err:      errors.New("the nodes have not been read yet"),
	}
	return c, nil
}

func servedNode(object any) ([]string, error) {
	if pod, ok := object.(*corev1.Pod); ok && serves(pod) {
		return []string{pod.Spec.NodeName}, nil
	}
	return nil, nil
}

// Run works until ctx ends. The marks stay, for the other replica or the next start.
func (c *Controller) Run(ctx context.Context) {
	var group sync.WaitGroup
	group.Go(func() { c.pods.run(ctx) })
	group.Go(func() { c.nodes.run(ctx) })
	for range workers {
		group.Go(func() { c.work(ctx) })
	}
	<-ctx.Done()
	c.queue.ShutDown()
	group.Wait()
}

// Ready returns nil once every node has been put right, for as long as the controller can read and write.
func (c *Controller) Ready() error {
	if err := errors.Join(c.pods.problem(), c.nodes.problem()); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.failing) > 0 {
		first := slices.Min(slices.Collect(maps.Keys(c.failing)))
		return fmt.Errorf("%d of the nodes cannot be marked: %w", len(c.failing), c.failing[first])
	}
	if c.converged {
		return nil
	}
	for _, object := range c.nodes.store.List() {
		if node := object.(*corev1.Node); c.selects(node) && c.seen[node.Name].state == "" {
			return errors.New("not every node has been marked yet")
		}
	}
	c.converged = true
	return nil
}

func (c *Controller) queueAll() {
	names := c.nodes.store.ListKeys()
	c.mu.Lock()
	// These include nodes that were deleted while the watch was down, which must be forgotten.
	names = slices.AppendSeq(names, maps.Keys(c.seen))
	c.mu.Unlock()
	for _, name := range names {
		c.queue.Add(name)
	}
}

func (c *Controller) work(ctx context.Context) {
	for {
		name, stopped := c.queue.Get()
		if stopped || ctx.Err() != nil {
			return
		}
		err := c.reconcile(ctx, name)
		if err == nil {
			c.queue.Forget(name)
		} else {
			c.queue.AddRateLimited(name)
		}
		// A conflict is the lock at work, and a missing node is about to leave the cache.
		if ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			c.noteOutcome(name, err)
		}
		c.queue.Done(name)
	}
}

// reconcile puts one node right.
func (c *Controller) reconcile(ctx context.Context, name string) error {
	if !c.pods.current() || !c.nodes.current() {
		return nil // a mirror queues every node when it is current again
	}
	object, exists, err := c.nodes.store.GetByKey(name)
	if err != nil {
		return err
	}
	last, inCare := c.lastSeen(name)
	node, _ := object.(*corev1.Node)
	if !exists || (!inCare && !c.selects(node)) {
		c.remember(name, record{state: unmarked})
		return nil
	}
	if node.ResourceVersion == last.outdated {
		return nil // the patch is on its way back through the watch
	}
	want, err := c.wanted(node)
	if err != nil {
		return err
	}
	patch := c.marks.patch(node, want)
	if patch == nil {
		c.remember(name, record{state: want, repaired: last.repaired})
		return nil
	}
	if want == last.state {
		if due, err := c.repairDue(ctx, name, last); !due {
			return err
		}
		last.repaired = time.Now()
	}
	c.remember(name, last) // in care from here on: a patch that fails may still have been applied
	if err := patch.send(ctx, c.client, name); err != nil {
		return err
	}
	c.log.WithFields(logrus.Fields{"node": name, "state": want}).Info("marked a node")
	c.remember(name, record{state: want, outdated: node.ResourceVersion, repaired: last.repaired})
	return nil
}

// repairDue is for a node whose marks changed though its pods did not. That is a hand edit, unless the
// other replica has heard news of a pod that is still on its way here: ask, so as not to undo its work.
func (c *Controller) repairDue(ctx context.Context, name string, last record) (bool, error) {
	if wait := repairGap - time.Since(last.repaired); wait > 0 {
		c.queue.AddAfter(name, wait)
		return false, nil
	}
	now, err := c.wantedNow(ctx, name)
	if err != nil {
		return false, err
	}
	if now != last.state {
		// The news may never come, if the pod came and went between two lists.
		c.queue.AddAfter(name, lastRetry)
	}
	return now == last.state, nil
}

func (c *Controller) selects(node *corev1.Node) bool {
	return c.selector.Matches(labels.Set(node.Labels))
}

// wanted goes by the cache.
func (c *Controller) wanted(node *corev1.Node) (state, error) {
	if !c.selects(node) {
		return unmarked, nil
	}
	serving, err := c.pods.store.IndexKeys(servingOn, node.Name)
	if len(serving) > 0 {
		return open, err
	}
	return closed, err
}

// wantedNow asks the API server.
func (c *Controller) wantedNow(ctx context.Context, node string) (state, error) {
	onNode := c.pods.resource
	onNode.Fields = fields.OneTermEqualSelector("spec.nodeName", node).String()
	pods, err := listPods(ctx, c.client, onNode)
	for i := range pods.Items {
		if serves(&pods.Items[i]) {
			return open, err
		}
	}
	return closed, err
}

func (c *Controller) lastSeen(name string) (record, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last, ok := c.seen[name]
	return last, ok
}

func (c *Controller) remember(name string, r record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.state == unmarked {
		delete(c.seen, name)
	} else {
		c.seen[name] = r
	}
}

// noteOutcome logs the first failure on a node, and keeps the latest for Ready.
func (c *Controller) noteOutcome(name string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		delete(c.failing, name)
		return
	}
	if c.failing[name] == nil {
		c.log.WithField("node", name).WithError(err).Warn("cannot mark a node; retrying")
	}
	c.failing[name] = err
}
