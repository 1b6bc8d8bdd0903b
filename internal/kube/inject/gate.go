package inject

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	gateName    = "registry-gate"
	defaultPort = 5002
	// linger is long enough for the startup probe to put a failure into an Event.
	linger = "15s"

	caVolume = "registry-gate-ca"
	caDir    = "/etc/registry-gate/ca"
	// Harbor's entrypoint adds the CAs in these to the registry's trust store.
	harborCADir  = "/harbor_cust_cert"
	harborTLSDir = "/etc/harbor/ssl"
)

type warnFunc func(format string, args ...any)

// gate is the gate of one pod.
type gate struct {
	pod *corev1.PodTemplateSpec
	// registry is the name of the registry's container.
	registry string
	// base is what the sidecar and the hook's container share. Its Args follow the command's name.
	base    corev1.Container
	volumes []corev1.Volume
	port    int32
}

func newGate(pod *corev1.PodTemplateSpec, container string, o Options, warn warnFunc) (*gate, error) {
	all := slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers)
	registry := all[slices.IndexFunc(all, func(c corev1.Container) bool { return c.Name == container })].DeepCopy()
	if setsVariables(registry) && !o.IgnoreScript {
		return nil, fmt.Errorf("the command of container %q sets variables that the gate cannot see: move them to env, or repeat them with --env and give --ignore-script", container)
	}
	args, err := verifyArgs(registry, o, warn)
	if err != nil {
		return nil, err
	}
	g := &gate{pod: pod, registry: container, base: corev1.Container{
		Name: gateName, Image: o.Image, Args: args, WorkingDir: registry.WorkingDir,
		// The probe finds the gate's program by the image's own PATH.
		Env:     slices.DeleteFunc(registry.Env, func(v corev1.EnvVar) bool { return v.Name == "PATH" }),
		EnvFrom: registry.EnvFrom, VolumeMounts: registry.VolumeMounts, SecurityContext: registry.SecurityContext,
		Resources: resources(registry),
	}}
	if g.port, err = choosePort(all, int32(o.Port)); err != nil {
		return nil, err
	}
	g.runAs(o, warn)
	g.trust(o.ca)
	g.findHome()
	for _, v := range o.env {
		g.setEnv(v)
	}
	if probe := registry.LivenessProbe; probe != nil && strings.Contains(string(encode(probe.ProbeHandler)), "/debug/health") {
		warn("the liveness probe of %q asks /debug/health, so an outage of the store can restart every replica: probe / on the registry's port", container)
	}
	return g, nil
}

// verifyArgs say which config to verify, and by whose rules.
func verifyArgs(registry *corev1.Container, o Options, warn warnFunc) ([]string, error) {
	image := recognise(registry.Image)
	rules := cmp.Or(o.Dialect, image.dialect)
	if rules == nil {
		return nil, fmt.Errorf("cannot tell the registry's version from the image %q: give it with --registry", registry.Image)
	}
	flags := []string{"--registry=" + rules.Name, "--sidecar"}
	file := o.Config
	if file == "" {
		var err error
		if file, err = configPath(registry, image); err != nil {
			return nil, err
		}
	}
	switch {
	case file != "" && mounted(registry, file):
		// Kubernetes would expand a $( in an argument.
		return append([]string{strings.ReplaceAll(file, "$", "$$")}, flags...), nil
	case o.Config != "":
		return nil, fmt.Errorf("--config %q is on no mount of container %q, so the gate could not read it", file, registry.Name)
	case rules.Config.Stock == "":
		return nil, fmt.Errorf("container %q mounts no config, and %s has no stock one: mount it, and name it with --config", registry.Name, rules.Name)
	}
	if other := mountedConfig(registry); other != "" {
		warn("container %q serves %q and not the mounted %q; if that is not so, give --config", registry.Name, file, other)
	} else if !image.stock || file != image.config {
		warn("container %q mounts no config, so the gate takes the official image's; if this image has another, mount it or give --config", registry.Name)
	}
	return append([]string{"--stock-config"}, flags...), nil
}

// choosePort returns the port that was asked for, or else the first from the default on that no container declares.
func choosePort(containers []corev1.Container, asked int32) (int32, error) {
	taken := map[int32]string{}
	for _, c := range containers {
		for _, p := range c.Ports {
			taken[p.ContainerPort] = c.Name
		}
	}
	if owner, ok := taken[asked]; ok && asked != 0 {
		return 0, fmt.Errorf("--port %d belongs to container %q", asked, owner)
	}
	port := cmp.Or(asked, defaultPort)
	for taken[port] != "" {
		port++
	}
	return port, nil
}

// resources has requests, which an autoscaler needs of every container, and a limit wherever a quota may demand one.
func resources(registry *corev1.Container) corev1.ResourceRequirements {
	r := corev1.ResourceRequirements{Requests: corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("64Mi"),
	}, Limits: corev1.ResourceList{}}
	for name, limit := range map[corev1.ResourceName]string{corev1.ResourceCPU: "500m", corev1.ResourceMemory: "256Mi"} {
		if _, ok := registry.Resources.Limits[name]; ok {
			r.Limits[name] = resource.MustParse(limit)
		}
	}
	return r
}

// runAs gives the gate the registry's user. Unless the manifest names one, only the registry's image knows it.
func (g *gate) runAs(o Options, warn warnFunc) {
	own := cmp.Or(g.base.SecurityContext, &corev1.SecurityContext{})
	named := cmp.Or(own.RunAsUser, cmp.Or(g.pod.Spec.SecurityContext, &corev1.PodSecurityContext{}).RunAsUser)
	if o.user == nil {
		if named == nil {
			warn("the manifest names no user, so the gate may have other rights on files than the registry: give --run-as-user (the official image runs as 0)")
		}
		return
	}
	if named != nil && *named != *o.user {
		warn("--run-as-user is %d, but the registry runs as %d, so the gate may have other rights on files", *o.user, *named)
	}
	own.RunAsUser, own.RunAsGroup = o.user, cmp.Or(o.group, own.RunAsGroup)
	g.base.SecurityContext = own
}

// trust adds to the gate's trust store what the registry has from its image or its entrypoint.
func (g *gate) trust(ca *corev1.VolumeSource) {
	var dirs []string
	for _, m := range g.base.VolumeMounts {
		if within(m.MountPath, harborCADir) && !slices.Contains(dirs, harborCADir) {
			dirs = append(dirs, harborCADir)
		} else if within(m.MountPath, harborTLSDir) && m.SubPath == "" {
			dirs = append(dirs, m.MountPath)
		}
	}
	if ca != nil {
		g.volumes = []corev1.Volume{{Name: caVolume, VolumeSource: *ca}}
		g.base.VolumeMounts = append(g.base.VolumeMounts, corev1.VolumeMount{Name: caVolume, MountPath: caDir, ReadOnly: true})
		dirs = append(dirs, caDir)
	}
	if dirs != nil {
		// The variable takes the place of the default directory.
		const name = "SSL_CERT_DIR"
		g.setEnv(corev1.EnvVar{Name: name, Value: cmp.Or(literal(&g.base, name), "/etc/ssl/certs") + ":" + strings.Join(dirs, ":")})
	}
}

var credentialsMount = regexp.MustCompile(`^(/.+?)/\.(aws|config/gcloud)(/|$)`)

// findHome points the cloud SDKs at mounted credentials. The registry has its HOME from its image's list of users.
func (g *gate) findHome() {
	for _, m := range g.base.VolumeMounts {
		if home := credentialsMount.FindStringSubmatch(m.MountPath); home != nil && literal(&g.base, "HOME") == "" {
			g.setEnv(corev1.EnvVar{Name: "HOME", Value: home[1]})
		}
	}
}

// setEnv never repeats a name, which server-side apply refuses.
func (g *gate) setEnv(v corev1.EnvVar) {
	g.base.Env = append(slices.DeleteFunc(g.base.Env, func(old corev1.EnvVar) bool { return old.Name == v.Name }), v)
}

// sidecar is the container that joins the registry's pod.
func (g *gate) sidecar() corev1.Container {
	c := *g.base.DeepCopy()
	listen := fmt.Sprintf("--listen=:%d", g.port)
	c.Args = slices.Concat([]string{"serve"}, c.Args, []string{"--startup-timeout=0", "--linger=" + linger, listen})
	c.Ports = []corev1.ContainerPort{{Name: "gate-probes", ContainerPort: g.port}}
	get := func(path string) corev1.ProbeHandler {
		return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(g.port)}}
	}
	// An exec probe's output becomes an Event, which outlives the pod. The threshold is out of
	// reach, so that waiting out an outage restarts nothing.
	c.StartupProbe = &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{gateName, "probe", listen}}},
		PeriodSeconds: 2, TimeoutSeconds: 10, FailureThreshold: 10_000_000,
	}
	c.ReadinessProbe = &corev1.Probe{ProbeHandler: get("/ready"), PeriodSeconds: 2, TimeoutSeconds: 5, FailureThreshold: 2}
	c.LivenessProbe = &corev1.Probe{ProbeHandler: get("/live"), PeriodSeconds: 10, TimeoutSeconds: 5, FailureThreshold: 6}
	return c
}
