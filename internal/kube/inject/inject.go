// Package inject adds the gate to the registries in a stream of Kubernetes manifests.
package inject

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
)

// Run returns the manifests with a gate beside each registry, and what the operator should know.
// A document that it need not change stays as it is, byte for byte.
func Run(manifests io.Reader, o Options) (result []byte, warnings []string, err error) {
	s, err := readStream(manifests)
	if err != nil {
		return nil, nil, err
	}
	in := &injection{Options: o, stream: s}
	if err := in.everyRegistry(); err != nil {
		return nil, nil, err
	}
	if len(in.hooks) > 0 && !s.fromHelm4 {
		in.warnings = append(in.warnings, "--hook needs Helm 4: Helm 3 and kubectl would apply the Job as an ordinary manifest, and stop for nothing")
	}

	var out bytes.Buffer
	out.Grow(s.size + 64<<10)
	for _, d := range s.documents {
		// An earlier run's hook is made anew, as it must follow the config.
		if !o.Hook || d.Metadata.Annotations[hookMark] == "" {
			out.Write(d.text)
		}
	}
	for _, text := range in.hooks {
		if !bytes.HasSuffix(out.Bytes(), []byte("\n")) {
			out.WriteByte('\n')
		}
		out.WriteString("---\n")
		out.Write(text)
	}
	return out.Bytes(), in.warnings, nil
}

// injection is the state of one Run.
type injection struct {
	Options
	stream *stream
	// isRegistry is the sign that is being looked for.
	isRegistry func(program) bool

	found    int
	hooks    [][]byte
	warnings []string
	// seen names the workloads that hold no registry.
	seen []string
}

// everyRegistry goes by a container's name alone only if nothing better is in the stream: other products use such names too.
func (in *injection) everyRegistry() error {
	signs := []func(program) bool{runsRegistry, namedLikeRegistry}
	if in.Container != "" {
		signs = []func(program) bool{func(p program) bool { return p.Name == in.Container }}
	}
	for _, in.isRegistry = range signs {
		in.seen = nil
		for _, d := range in.stream.documents {
			if !d.mayHoldPods() {
				continue
			}
			if err := d.edit(in.object); err != nil {
				return fmt.Errorf("line %d: %w", d.line, err)
			}
		}
		if in.found > 0 {
			return nil
		}
	}
	return in.noRegistry()
}

// object returns a manifest with the gate added, if it runs a registry.
func (in *injection) object(manifest object) (object, error) {
	w, err := asWorkload(manifest)
	if w == nil || err != nil {
		return manifest, err
	}
	if in.Workload != "" && !strings.EqualFold(in.Workload, w.String()) {
		return manifest, nil
	}
	if err := in.workload(w); err != nil {
		return nil, fmt.Errorf("%s: %w", w, err)
	}
	return w.manifest, nil
}

func (in *injection) workload(w *workload) error {
	container, err := w.findRegistry(in.isRegistry)
	if err != nil {
		return err
	}
	if container == "" {
		in.seen = append(in.seen, w.String())
		return nil
	}
	in.found++
	warn := func(format string, args ...any) {
		in.warnings = append(in.warnings, w.String()+": "+fmt.Sprintf(format, args...))
	}
	if w.hasOwnGate() {
		warn("it has a gate of its own, and is left as it is")
		return nil
	}
	pod, err := w.template()
	if err != nil {
		return err
	}
	g, err := newGate(pod, container, in.Options, warn)
	if err != nil {
		return err
	}
	if problem := w.rolloutProblem(); problem != "" {
		warn("the rollout defeats --atomic: %s", problem)
	}
	if in.Hook {
		hook, err := g.hook(w, in.stream, warn)
		if err != nil {
			return err
		}
		in.hooks = append(in.hooks, hook...)
	}
	checksum, err := in.stream.checksum(w.Metadata.Namespace, g.checkPod())
	if err != nil {
		return err
	}
	return w.add(g.sidecar(), g.volumes, checksum)
}

func (in *injection) noRegistry() error {
	if len(in.seen) == 0 && in.Workload != "" {
		return fmt.Errorf("no registry found: standard input holds no %q", in.Workload)
	}
	if len(in.seen) == 0 {
		return errors.New("no registry found: standard input holds no Deployment, StatefulSet, DaemonSet or Pod")
	}
	const most = 5
	where := strings.Join(in.seen[:min(len(in.seen), most)], ", ")
	if len(in.seen) > most {
		where += fmt.Sprintf(" or %d more", len(in.seen)-most)
	}
	if in.Container != "" {
		return fmt.Errorf("no registry found: no container is named %q in %s", in.Container, where)
	}
	return fmt.Errorf("no registry found in %s: name its container with --container", where)
}
