package kubetest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
)

// listKinds are the resources that can be listed whole. Any can be listed as metadata.
var listKinds = map[string]string{
	"pods": "PodList", "nodes": "NodeList",
	"deployments": "DeploymentList", "daemonsets": "DaemonSetList", "statefulsets": "StatefulSetList",
	"mutatingwebhookconfigurations":   "MutatingWebhookConfigurationList",
	"validatingwebhookconfigurations": "ValidatingWebhookConfigurationList",
}

func groupVersionOf(resource string) schema.GroupVersion {
	switch {
	case strings.HasSuffix(resource, "webhookconfigurations"):
		return admissionv1.SchemeGroupVersion
	case resource == "deployments" || strings.HasSuffix(resource, "sets"):
		return appsv1.SchemeGroupVersion
	}
	return corev1.SchemeGroupVersion
}

func parse(r *http.Request) Request {
	_, path, _ := strings.Cut(r.URL.Path, "/v1/")
	var request Request
	parts := strings.Split(path, "/")
	if len(parts) > 2 {
		request.Namespace, parts = parts[1], parts[2:]
	}
	request.Resource = parts[0]
	if len(parts) > 1 {
		request.Name = parts[1]
	}
	switch {
	case r.Method != http.MethodGet:
		request.Verb = strings.ToLower(r.Method)
	case request.Name != "":
		request.Verb = "get"
	case r.FormValue("watch") == "true":
		request.Verb = "watch"
	default:
		request.Verb = "list"
	}
	return request
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	request := parse(r)
	s.mu.Lock()
	s.requests = append(s.requests, request)
	intercept := s.intercept
	s.mu.Unlock()
	if intercept != nil {
		if status := intercept(request); status != 0 {
			fail(w, request, status)
			return
		}
	}
	switch request.Verb {
	case "get":
		s.get(w, request)
	case "list":
		s.list(w, r, request)
	case "watch":
		s.watch(w, r, request)
	case "patch":
		s.patchNode(w, r, request)
	default:
		fail(w, request, http.StatusMethodNotAllowed)
	}
}

func fail(w http.ResponseWriter, r Request, code int) {
	status := apierrors.NewGenericServerResponse(code, r.Verb, schema.GroupResource{}, "", "", 0, false).Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	status.Message = fmt.Sprintf("%s: cannot %s %s", http.StatusText(code), r.Verb, r.Resource)
	if code == http.StatusConflict {
		status.Reason = metav1.StatusReasonConflict
	}
	reply(w, code, status)
}

func (s *Server) get(w http.ResponseWriter, r Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if object, ok := s.objects[key{r.Resource, r.Namespace, r.Name}]; ok {
		reply(w, http.StatusOK, object)
	} else {
		fail(w, r, http.StatusNotFound)
	}
}

// filter returns the test of whether an object is in the collection asked for.
func filter(r *http.Request, request Request) func(key, Object) bool {
	byLabel, err := labels.Parse(r.FormValue("labelSelector"))
	if err != nil {
		panic(err)
	}
	byField := fields.ParseSelectorOrDie(r.FormValue("fieldSelector"))
	return func(k key, object Object) bool {
		values := fields.Set{"metadata.name": k.name}
		if pod, ok := object.(*corev1.Pod); ok {
			values["spec.nodeName"] = pod.Spec.NodeName
		}
		return k.resource == request.Resource && k.namespace == request.Namespace &&
			byLabel.Matches(labels.Set(object.GetLabels())) && byField.Matches(values)
	}
}

func (s *Server) list(w http.ResponseWriter, r *http.Request, request Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list struct {
		metav1.TypeMeta
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []Object        `json:"items"`
	}
	list.TypeMeta = metav1.TypeMeta{APIVersion: groupVersionOf(request.Resource).String(), Kind: listKinds[request.Resource]}
	if strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadataList") {
		list.TypeMeta = metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadataList"}
	}
	// A later page keeps the first one's version, from which a watch then replays what the list may have missed.
	version, after, _ := strings.Cut(r.FormValue("continue"), " ")
	if version == "" {
		version = strconv.Itoa(len(s.events))
	}
	list.Metadata.ResourceVersion = version
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	wanted := filter(r, request)
	for _, k := range s.sortedKeysLocked() {
		if k.name <= after || !wanted(k, s.objects[k]) {
			continue
		}
		if list.Items = append(list.Items, s.objects[k]); len(list.Items) == limit {
			list.Metadata.Continue = version + " " + k.name
			break
		}
	}
	reply(w, http.StatusOK, list)
}

func (s *Server) watch(w http.ResponseWriter, r *http.Request, request Request) {
	next, _ := strconv.Atoi(r.FormValue("resourceVersion"))
	wanted := filter(r, request)
	w.Header().Set("Content-Type", "application/json")
	for {
		s.mu.Lock()
		events, changed := s.events[next:], s.changed
		if s.held[request.Resource] {
			events = nil
		}
		s.mu.Unlock()
		for _, e := range events {
			if e.key.resource != request.Resource || e.key.namespace != request.Namespace {
				continue
			}
			if !wanted(e.key, e.object) {
				e.kind = watch.Deleted // it may just have left the selection
			}
			_ = json.NewEncoder(w).Encode(map[string]any{"type": e.kind, "object": e.object})
		}
		next += len(events)
		_ = http.NewResponseController(w).Flush()
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}

// patchNode refuses a patch of anything but labels and taints.
func (s *Server) patchNode(w http.ResponseWriter, r *http.Request, request Request) {
	var patch struct {
		Metadata struct {
			Labels          map[string]*string
			ResourceVersion string
		}
		Spec struct{ Taints *[]corev1.Taint }
	}
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if decoder.Decode(&patch) != nil || r.Header.Get("Content-Type") != "application/merge-patch+json" {
		fail(w, request, http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	node, ok := s.objects[key{request.Resource, "", request.Name}].(*corev1.Node)
	if !ok {
		fail(w, request, http.StatusNotFound)
		return
	}
	if version := patch.Metadata.ResourceVersion; version != "" && version != node.ResourceVersion {
		fail(w, request, http.StatusConflict)
		return
	}
	node = node.DeepCopy()
	for name, value := range patch.Metadata.Labels {
		if value == nil {
			delete(node.Labels, name)
		} else {
			metav1.SetMetaDataLabel(&node.ObjectMeta, name, *value)
		}
	}
	if patch.Spec.Taints != nil {
		node.Spec.Taints = *patch.Spec.Taints
	}
	reply(w, http.StatusOK, s.recordLocked(watch.Modified, node))
}
