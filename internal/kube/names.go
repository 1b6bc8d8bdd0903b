package kube

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// CheckNamespace returns an error if no namespace can have this name.
func CheckNamespace(name string) error {
	if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
		return fmt.Errorf("--namespace %q is no namespace's name: %s", name, strings.Join(problems, "; "))
	}
	return nil
}
