package inject

import (
	"errors"
	"fmt"
	"math"
	"path"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/registrygate/registry-gate/internal/dialect"
)

// Options are the flags of `inject`.
type Options struct {
	// Image is the gate's.
	Image string
	// Container, Dialect, Config and Port are found out if they are zero.
	Container string
	Dialect   *dialect.Dialect
	Config    string
	Port      uint16
	Hook      bool
	// Workload, as KIND/NAME, spares all others.
	Workload string
	// IgnoreScript accepts a registry whose shell script sets variables.
	IgnoreScript bool

	user, group *int64
	ca          *corev1.VolumeSource
	env         []corev1.EnvVar
}

// Validate returns an error for what no manifest could make right.
func (o *Options) Validate() error {
	if o.Image == "" || strings.ContainsAny(o.Image, " \t\r\n") {
		return fmt.Errorf("--image %q is no image's name", o.Image)
	}
	if o.Config != "" && !path.IsAbs(o.Config) {
		return fmt.Errorf("--config %q must be an absolute path in the registry's container", o.Config)
	}
	return nil
}

// SetUser takes UID or UID:GID.
func (o *Options) SetUser(text string) error {
	id := func(text string) *int64 {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil && n >= 0 && n <= math.MaxInt32 {
			return &n
		}
		return nil
	}
	user, group, hasGroup := strings.Cut(text, ":")
	if o.user, o.group = id(user), id(group); o.user == nil || hasGroup && o.group == nil {
		return errors.New("use numbers: UID or UID:GID")
	}
	return nil
}

// SetCA takes secret/NAME or configmap/NAME.
func (o *Options) SetCA(text string) error {
	kind, name, _ := strings.Cut(text, "/")
	switch named := len(validation.IsDNS1123Subdomain(name)) == 0; {
	case named && strings.EqualFold(kind, secretKind):
		o.ca = &corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}}
	case named && strings.EqualFold(kind, configMapKind):
		o.ca = &corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}}
	default:
		return errors.New("use secret/NAME or configmap/NAME")
	}
	return nil
}

// AddEnv takes NAME=VALUE.
func (o *Options) AddEnv(text string) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok || len(validation.IsEnvVarName(name)) > 0 {
		return errors.New("use NAME=VALUE")
	}
	o.env = append(o.env, corev1.EnvVar{Name: name, Value: value})
	return nil
}
