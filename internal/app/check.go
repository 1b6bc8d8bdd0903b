package app

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/sirupsen/logrus"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/preflight"
	"github.com/registrygate/registry-gate/internal/report"
)

// VerifyOptions are the flags that check and serve share.
type VerifyOptions struct {
	preflight.Options
	JSON           bool
	Verbose        bool
	TerminationLog string
}

// Check verifies once. On a pass it becomes command, if there is one.
func Check(ctx context.Context, env Env, o VerifyOptions, command []string) error {
	var program string
	if o.Starts = len(command) > 0; o.Starts {
		var err error
		if program, err = exec.LookPath(command[0]); err != nil {
			return Failed(ExitUsage, err)
		}
	}
	o.Config.Environ, o.Wraps = env.Environ, o.Starts
	plan := preflight.New(ctx, o.Options)
	result := plan.Verify(ctx, logWaiting(env.Log))
	if plan.Config != nil {
		result.Findings = append(result.Findings, otherConfig(plan.Config.Path, command)...)
	}
	if err := conclude(env, o, plan, result); err != nil || !o.Starts {
		return err
	}
	if ctx.Err() != nil {
		return Failed(ExitUnknown, fmt.Errorf("interrupted before starting %s", command[0]))
	}
	return fmt.Errorf("start %s: %w", program, syscall.Exec(program, command, env.Environ))
}

// otherConfig warns when the command is a registry that will serve another file than was checked.
func otherConfig(checked string, command []string) []health.Finding {
	i := slices.Index(command, "serve")
	if i < 0 || i != len(command)-2 {
		return nil
	}
	served, err := os.Stat(command[i+1])
	if err != nil {
		return nil
	}
	if read, err := os.Stat(checked); err != nil || os.SameFile(read, served) {
		return nil
	}
	return []health.Finding{{
		Check: "config", Code: health.NotVerified, Impact: health.ImpactNone, Source: checked,
		Message: fmt.Sprintf("the command serves %q, which is not the file that was checked", command[i+1]),
		Fix:     "name that file before the --",
	}}
}

// conclude writes the report, and on a failure the termination log. Its error carries the exit status.
func conclude(env Env, o VerifyOptions, plan *preflight.Plan, result preflight.Result) error {
	r := report.Verification{
		OK: result.Verdict == preflight.Passed, Undecided: result.Verdict == preflight.Undecided,
		Findings: result.Findings, Steps: result.Steps,
	}
	if !r.OK {
		writeTerminationLog(env.Log, o.TerminationLog, r.Text())
	}
	if r.Verbose = o.Verbose; r.Verbose && plan.Config != nil {
		for _, s := range plan.Config.Settings() {
			r.Settings = append(r.Settings, report.Setting{Name: s.Name, Value: s.Value, Source: s.Source})
		}
	}
	err := r.Write(env.Stdout, o.JSON)
	switch {
	case r.Undecided:
		return Exit(ExitUnknown)
	case !r.OK:
		return Exit(ExitNo)
	}
	return err
}

// writeTerminationLog never creates the file: the kubelet has, wherever one is wanted.
func writeTerminationLog(log *logrus.Logger, name, text string) {
	// The kubelet keeps only the end of a longer message, and the cause comes first.
	const limit = 4096
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_TRUNC|syscall.O_NONBLOCK, 0)
	if err == nil {
		defer file.Close()
		_, err = file.WriteString(strings.ToValidUTF8(text[:min(len(text), limit)], ""))
	}
	if err != nil && !os.IsNotExist(err) {
		log.WithError(err).Warn("cannot write the termination log")
	}
}

// logWaiting logs what the verification is waiting for, once for each cause.
func logWaiting(log *logrus.Logger) func([]health.Finding) {
	var last health.Code
	return func(findings []health.Finding) {
		if f := findings[0]; f.Code != last {
			last = f.Code
			withFinding(log, f).Info("retrying: " + f.Message)
		}
	}
}

func withFinding(log *logrus.Logger, f health.Finding) *logrus.Entry {
	fields := logrus.Fields{"check": f.Check, "code": f.Code, "impact": f.Impact}
	for name, text := range map[string]string{"setting": f.Setting, "source": f.Source, "fix": f.Fix} {
		if text != "" {
			fields[name] = text
		}
	}
	return log.WithFields(fields)
}
