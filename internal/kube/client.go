// Package kube talks to a Kubernetes API server. It knows only the API groups in use, because
// client-go's typed clientset would nearly double the size of the binary.
package kube

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"reflect"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	// clientName appears in the API server's audit log and in managed fields.
	clientName = "registry-gate"
	// pageSize bounds how many whole objects are in memory at once.
	pageSize = 250
)

// Options says how to reach the cluster.
type Options struct {
	// Kubeconfig is a file. Without one, kubectl's rules apply: $KUBECONFIG, ~/.kube/config, the pod's identity.
	Kubeconfig string
	// Timeout bounds each request other than a watch.
	Timeout time.Duration
}

// Client reads, watches and patches objects.
type Client struct {
	rest      *rest.RESTClient
	timeout   time.Duration
	namespace string
}

// NewClient reads the credentials. It makes no request.
func NewClient(o Options) (*Client, error) {
	source, err := configSource(o.Kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config, err := source.ClientConfig()
	switch {
	case clientcmd.IsEmptyConfig(err) && o.Kubeconfig != "":
		return nil, fmt.Errorf("the kubeconfig %s has no current context that names a cluster", o.Kubeconfig)
	case clientcmd.IsEmptyConfig(err):
		return nil, errors.New("no cluster is configured: pass --kubeconfig, or run in a pod with a service account token")
	case err != nil:
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	namespace, _, err := source.Namespace()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}

	scheme := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, admissionv1.AddToScheme, metav1.AddMetaToScheme)
	if err := groups.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config.GroupVersion = &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.UserAgent = clientName
	// Callers bound their own concurrency. The default of 5 a second would take minutes over a large cluster.
	config.QPS = -1
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("setting up the Kubernetes client: %w", err)
	}
	return &Client{rest: client, timeout: o.Timeout, namespace: namespace}, nil
}

func configSource(file string) (clientcmd.ClientConfig, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.MigrationRules = nil // they would write to the home directory
	if file == "" {
		return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}), nil
	}
	// The deferred loader would pass over an empty file and use the pod's identity, in what may be another cluster.
	rules.ExplicitPath = file
	config, err := rules.Load()
	if err != nil {
		return nil, err
	}
	return clientcmd.NewNonInteractiveClientConfig(*config, "", &clientcmd.ConfigOverrides{}, rules), nil
}

// Namespace returns the namespace that kubectl would use by default.
func (c *Client) Namespace() string { return c.namespace }

// Resource is a collection of objects in version v1 of its API group.
type Resource struct {
	Group string
	// Name is the plural, such as "pods".
	Name string
	// Namespace is empty for a resource of the whole cluster.
	Namespace string
	// Labels and Fields are selectors that narrow lists and watches.
	Labels, Fields string
}

func (r Resource) path() string {
	p := "/api/v1"
	if r.Group != "" {
		p = path.Join("/apis", r.Group, "v1")
	}
	if r.Namespace != "" {
		p = path.Join(p, "namespaces", r.Namespace)
	}
	return path.Join(p, r.Name)
}

// String names the collection in messages.
func (r Resource) String() string {
	if r.Namespace == "" {
		return r.Name
	}
	return r.Name + " in " + r.Namespace
}

// Get reads one object.
func (c *Client) Get(ctx context.Context, r Resource, name string, into runtime.Object) error {
	if err := c.do(ctx, c.rest.Get().AbsPath(r.path(), name), into); err != nil {
		return fmt.Errorf("reading %q of %s: %w", name, r, err)
	}
	return nil
}

// Patch applies a JSON merge patch to one object.
func (c *Client) Patch(ctx context.Context, r Resource, name string, patch []byte) error {
	request := c.rest.Patch(types.MergePatchType).AbsPath(r.path(), name).Param("fieldManager", clientName).Body(patch)
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	if err := request.Do(ctx).Error(); err != nil {
		return fmt.Errorf("patching %q of %s: %w", name, r, err)
	}
	return nil
}

// Watch streams the changes to a collection.
func (c *Client) Watch(ctx context.Context, r Resource, o metav1.ListOptions) (watch.Interface, error) {
	o.Watch = true
	w, err := c.collection(r, o).MaxRetries(0).Watch(ctx)
	if err != nil {
		return nil, fmt.Errorf("watching %s: %w", r, err)
	}
	// client-go hides a time-out or a dropped connection behind a watch that is already closed.
	if _, open := w.(*watch.StreamWatcher); !open {
		return nil, fmt.Errorf("watching %s: the API server did not answer", r)
	}
	return w, nil
}

// listPointer is a pointer to a list type, such as *corev1.PodList.
type listPointer[L any] interface {
	*L
	runtime.Object
	metav1.ListInterface
}

// List hands each page of a collection, as it is now, to visit. It returns the version to watch from.
func List[L any, P listPointer[L]](ctx context.Context, c *Client, r Resource, visit func(P)) (string, error) {
	options := metav1.ListOptions{Limit: pageSize}
	for {
		page := P(new(L))
		request := c.collection(r, options)
		if _, ok := runtime.Object(page).(*metav1.PartialObjectMetadataList); ok {
			request.SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")
		}
		if err := c.do(ctx, request, page); err != nil {
			return "", fmt.Errorf("listing %s: %w", r, err)
		}
		visit(page)
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return page.GetResourceVersion(), nil
		}
	}
}

func (c *Client) collection(r Resource, o metav1.ListOptions) *rest.Request {
	o.LabelSelector, o.FieldSelector = r.Labels, r.Fields
	return c.rest.Get().AbsPath(r.path()).SpecificallyVersionedParams(&o, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

func (c *Client) do(ctx context.Context, request *rest.Request, into runtime.Object) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	// Decoding straight into the target would take any JSON, such as a proxy's "{}", for an empty list.
	object, err := request.Do(ctx).Get()
	if err != nil {
		return err
	}
	if reflect.TypeOf(object) != reflect.TypeOf(into) {
		return fmt.Errorf("the server answered with a %T", object)
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(object).Elem())
	return nil
}

// Unreachable reports whether err means that the API server gave no answer.
func Unreachable(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, context.Canceled)
}
