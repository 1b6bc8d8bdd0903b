package constraints

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/registrygate/registry-gate/internal/kube"
)

// Options says which registry to advise on.
type Options struct {
	// Namespace may be empty, for kubectl's default.
	Namespace string
	// Workload is KIND/NAME, as kubectl spells it.
	Workload string
	// RegistryHosts are the names by which images refer to this registry.
	RegistryHosts []string
	// System adds what a node roll needs: kube-system's pods, nodes and leases.
	System bool
}

// The resources that can hold a registry.
const (
	deployments  = "deployments"
	daemonSets   = "daemonsets"
	statefulSets = "statefulsets"
)

var resourceOfKind = map[string]string{
	"deploy": deployments, "deployment": deployments, deployments: deployments,
	"ds": daemonSets, "daemonset": daemonSets, daemonSets: daemonSets,
	"sts": statefulSets, "statefulset": statefulSets, statefulSets: statefulSets,
}

// Validate returns an error that names the flag to mend.
func (o Options) Validate() error {
	if _, _, err := parseWorkload(o.Workload); err != nil {
		return err
	}
	for _, host := range o.RegistryHosts {
		if u, err := url.Parse("//" + host); err != nil || u.Hostname() == "" || u.Host != host {
			// The value is not echoed: a URL may hold a password.
			return errors.New("--registry-host takes HOST or HOST:PORT, as an image's name begins, with no scheme or path")
		}
	}
	if o.Namespace == "" {
		return nil
	}
	return kube.CheckNamespace(o.Namespace)
}

func parseWorkload(text string) (resource, name string, err error) {
	if text == "" {
		return "", "", errors.New("--workload is required, such as deployment/registry")
	}
	kind, name, ok := strings.Cut(text, "/")
	if !ok || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", "", fmt.Errorf("--workload %q must be KIND/NAME, such as deployment/registry", text)
	}
	kind, group, _ := strings.Cut(strings.ToLower(kind), ".")
	resource, ok = resourceOfKind[kind]
	if !ok || !slices.Contains([]string{"", "apps", "v1.apps"}, group) {
		return "", "", fmt.Errorf("--workload %q: the kind must be deployment, daemonset or statefulset", text)
	}
	return resource, name, nil
}
