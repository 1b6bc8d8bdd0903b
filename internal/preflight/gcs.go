package preflight

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/internal/dialect"
	"github.com/registrygate/registry-gate/storage"
	"github.com/registrygate/registry-gate/storage/gcs"
)

const (
	gcsEmulatorVariable = "STORAGE_EMULATOR_HOST"
	gcsChunkUnit        = 256 << 10
)

func openGCS(ctx context.Context, in storeInput) (*store, []health.Finding) {
	o, usable, findings := gcsOptions(in)
	if !usable {
		return nil, findings
	}
	driver, err := gcs.New(ctx, o)
	if err != nil {
		return nil, append(findings, health.Finding{
			Code: health.ConfigInvalid, Impact: health.ImpactPull, Message: err.Error(), Source: gcsEmulatorVariable,
			Fix: "give host:port, or unset the variable",
		})
	}
	return &store{driver: driver, elsewhere: otherRoots(o.Root, func(root string) (storage.Driver, error) {
		other := o
		other.Root = root
		return gcs.New(ctx, other)
	})}, findings
}

// gcsOptions also reports whether they are complete enough to try the store.
func gcsOptions(in storeInput) (gcs.Options, bool, []health.Finding) {
	rules, params := in.cfg.Dialect.GCS, in.params
	findings := params.Unknown(rules.Parameters...)
	o := gcs.Options{
		Bucket:       params.Get("bucket").Text(),
		MetadataHost: in.cfg.Getenv("GCE_METADATA_HOST"),
		Emulator:     in.cfg.Getenv(gcsEmulatorVariable),
		LegacyAPI:    rules.LegacyAPI,
		SendMD5:      rules.SendsMD5,
		Timeout:      in.timeout,
		OnRequest:    in.onRequest,
	}
	if v := params.Get("useragent"); v.Kind() == config.String && slices.Contains(rules.Parameters, "useragent") {
		o.UserAgent = v.Text()
	}
	if slices.Contains(rules.Parameters, "universe_domain") {
		o.Universe = params.Get("universe_domain").Text()
	}

	if o.Bucket == "" {
		findings = append(findings, params.Get("bucket").Invalid("no bucket is named", "set bucket"))
	}
	var problems []health.Finding
	o.Root, problems = printedRoot(params.Get("rootdirectory"))
	findings = slices.Concat(findings, problems, checkGCSChunkSize(params.Get("chunksize")), checkLimit(params.Get("maxconcurrency")))
	for _, name := range rules.Booleans {
		_, problems = parsedBool(params.Get(name), false)
		findings = append(findings, problems...)
	}

	problems = gcsCredentials(in, &o)
	findings = append(findings, problems...)
	o.Redirect = in.redirects && (rules.KeylessRedirects || o.CredentialsSetting != "")
	if o.Emulator != "" {
		// Signed URLs are always https://, and without a key they need a call to IAM.
		o.Redirect = o.Redirect && strings.HasPrefix(o.Emulator, "https://") && o.CredentialsSetting != "" && o.Credentials != nil
		findings = append(findings, emulatorWarning(rules, in.redirects && !o.Redirect))
	}
	return o, o.Bucket != "" && (o.Emulator != "" || health.Worst(problems) == health.ImpactNone), findings
}

func emulatorWarning(rules dialect.GCS, skipsRedirects bool) health.Finding {
	message := "the store is an emulator, so credentials are not tried"
	if skipsRedirects {
		message += ", nor are redirects"
	}
	if rules.Emulator {
		message += "; the registry still opens its uploads at www.googleapis.com"
	} else {
		message += "; this registry ignores the variable, and uses Google's own hosts"
	}
	return health.Finding{
		Code: health.NotVerified, Impact: health.ImpactNone, Message: message, Source: gcsEmulatorVariable,
		Fix: "unset " + gcsEmulatorVariable + " outside tests",
	}
}

func checkGCSChunkSize(v config.Value) []health.Finding {
	size, err := strconv.ParseInt(v.Text(), 10, 64)
	if v.Kind() == config.Absent || (err == nil && v.Kind() != config.Float && size > 0 && size%gcsChunkUnit == 0) {
		return nil
	}
	return []health.Finding{v.Invalid(fmt.Sprintf("chunksize is not a positive multiple of %d", gcsChunkUnit),
		"give a number of bytes such as 5242880, or remove the key")}
}
