package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/storage"
	"github.com/registrygate/registry-gate/storage/azure"
)

const (
	azureRealm      = "core.windows.net"
	azureMaxRetries = 5
	azureRetryDelay = 100 * time.Millisecond
	// azurePatientPolls come to about five seconds, for drivers that wait for a copy on terms of their own.
	azurePatientPolls = 10
)

func openAzure(_ context.Context, in storeInput) (*store, []health.Finding) {
	p := readAzureParams(in)
	o := p.options(in)
	if p.unusable {
		return nil, p.findings
	}
	driver, err := azure.New(o)
	if err != nil {
		problem := health.Finding{Code: health.ConfigInvalid, Message: err.Error(), Fix: "correct the parameters"}
		if fault, ok := errors.AsType[*storage.Fault](err); ok {
			problem = fault.Finding
		}
		problem.Impact = health.ImpactPull
		return nil, append(p.findings, problem)
	}
	s := &store{driver: driver, endpoint: o.Settings["serviceurl"]}

	other, where := p.otherPrefix(o)
	if where.driver, err = azure.New(other); err == nil {
		s.elsewhere = []place{where}
	}
	s.elsewhere = append(s.elsewhere, otherRoots(o.Root, func(root string) (storage.Driver, error) {
		other := o
		other.Root = root
		return azure.New(other)
	})...)
	return s, p.findings
}

var azureAccountName = regexp.MustCompile(`^[0-9a-z]{3,24}$`)

func (p *azureParams) options(in storeInput) azure.Options {
	o := azure.Options{
		AccountName: p.text("accountname"), Container: p.required("container"), ServiceURL: p.address("serviceurl"),
		SkipVerify: p.skipVerify(), LeadingSlash: p.leadingSlash(),
		Redirect: in.redirects, Legacy: p.rules.LegacySDK,
		AppendSmallWrites: p.rules.AppendsSmallWrites, CreatesContainer: p.rules.CreatesContainer,
		Settings: p.settings(), Timeout: in.timeout, OnRequest: in.onRequest,
	}
	o.CopyPolls, o.CopyDelay = p.copyPatience()
	if o.Root = p.text("rootdirectory"); !p.rules.Typed {
		var problems []health.Finding
		o.Root, problems = printedRoot(p.values["rootdirectory"])
		p.add(problems...)
	}
	p.credentials(&o)

	switch {
	case o.AccountName == "" && (p.rules.Typed || o.ServiceURL == "" || o.Credentials == azure.SharedKey):
		p.required("accountname")
	case p.rules.LegacySDK && !azureAccountName.MatchString(o.AccountName):
		p.refuse("accountname", "accountname is not 3 to 24 lower-case letters and digits", "give the storage account's bare name")
	}
	realm := p.address("realm")
	if o.ServiceURL == "" {
		if realm == "" && p.rules.Typed && p.values["realm"].Kind() == config.String {
			p.refuse("realm", "realm is empty, so the store's host name is cut short", "remove the key to use "+azureRealm)
		}
		o.ServiceURL = "https://" + o.AccountName + ".blob." + cmp.Or(realm, azureRealm)
		o.Settings["serviceurl"] = o.Settings["accountname"]
	}
	return o
}

// credentials falls back, when the type is wanting, to the one that the other parameters are for. It never falls back
// to default credentials, which would be a guess.
func (p *azureParams) credentials(o *azure.Options) {
	value := p.values["credentials.type"]
	kind := cmp.Or(p.text("credentials.type"), p.rules.DefaultCredentialsType)
	if kind != "shared_key" && kind != "client_secret" && kind != "default_credentials" {
		message := "credentials.type is required, and the registry does not start without it"
		if kind != "" {
			message = fmt.Sprintf("the registry knows no credentials of the type %q", kind)
		}
		kind = "shared_key"
		if p.values["credentials.secret"].Text() != "" {
			kind = "client_secret"
		}
		p.add(value.Invalid(message, fmt.Sprintf("set `%s: %s`; the types are shared_key, client_secret and default_credentials",
			p.rules.Parameters["credentials.type"], kind)))
		if kind == "shared_key" && p.values["accountkey"].Text() == "" {
			p.unusable = true
			return
		}
	}

	switch {
	case kind == "client_secret":
		o.Credentials = azure.ClientSecret
		o.TenantID, o.ClientID, o.Secret = p.required("credentials.tenantid"), p.required("credentials.clientid"), p.required("credentials.secret")
	case kind == "default_credentials" && !p.rules.DefaultMeansSharedKey:
		o.Credentials = azure.DefaultCredentials
	case kind == "default_credentials":
		f := value.Ignored(p.dialect+" takes default_credentials for shared_key", "run 3.1 or later, or use client_secret or shared_key")
		if o.AccountKey = p.text("accountkey"); o.AccountKey == "" {
			f.Code, f.Impact, f.Message, p.unusable = health.CredentialsMissing, health.ImpactPull, f.Message+", and there is no accountkey", true
		}
		p.add(f)
	default:
		o.AccountKey = p.required("accountkey")
		if o.AccountKey == "" && p.rules.Typed {
			// This registry starts without one, and is refused by the store.
			p.findings[len(p.findings)-1].Code = health.CredentialsMissing
		}
	}
}

// leadingSlash applies GitLab's two keys, of which one is the other's opposite.
func (p *azureParams) leadingSlash() bool {
	legacy, trim := p.values["legacyrootprefix"], p.values["trimlegacyrootprefix"]
	keeps, problems := parsedBool(legacy, true)
	trims, more := parsedBool(trim, true)
	p.add(append(problems, more...)...)
	switch {
	case legacy.Kind() == config.Absent && trim.Kind() == config.Absent:
		return p.rules.LeadingSlash
	case legacy.Kind() == config.Absent:
		return !trims
	case trim.Kind() != config.Absent && keeps == trims && problems == nil && more == nil:
		p.add(trim.Invalid(fmt.Sprintf("legacyrootprefix and trimlegacyrootprefix are both %t", keeps), "remove trimlegacyrootprefix"))
	}
	return keeps
}

// copyPatience is how often the registry looks at a pending copy before the look at which it gives up.
func (p *azureParams) copyPatience() (polls int, delay time.Duration) {
	if p.rules.Parameters["max_retries"] == "" {
		return azurePatientPolls, azureRetryDelay
	}
	delay = azureRetryDelay
	if p.text("retry_delay") != "" && p.values["retry_delay"].Kind() == config.String {
		delay = p.duration(p.values["retry_delay"], delay)
	}
	return max(cmp.Or(p.number("max_retries"), azureMaxRetries)-1, 0), delay
}

// otherPrefix is where the images are if they were pushed with the opposite habit of slashes.
func (p *azureParams) otherPrefix(o azure.Options) (azure.Options, place) {
	o.LeadingSlash, o.CreatesContainer = !o.LeadingSlash, false
	where := place{always: true, setting: "container"}
	switch {
	case p.rules.Parameters["legacyrootprefix"] != "":
		where.setting = "legacyrootprefix"
		where.fix = fmt.Sprintf("set `legacyrootprefix: %t`, and remove any trimlegacyrootprefix", o.LeadingSlash)
	case o.LeadingSlash:
		o.Root = "" // 2.8 has none
		where.fix = "no setting of this version reaches what 2.8 stored: copy each blob to its name without the leading slash " +
			"(and below any rootdirectory), or stay on 2.8"
	default:
		o.Root = p.params.Get("rootdirectory").Text()
		where.fix = "no setting of this version reaches what 3.x stored: run 3.x, or copy each blob to the same name below /docker"
	}
	prefix := strings.TrimPrefix(strings.Trim(o.Root, "/")+"/docker/registry/v2", "/")
	where.where = fmt.Sprintf("under %q, without a leading slash", prefix)
	if o.LeadingSlash {
		where.where = fmt.Sprintf("under %q, with a leading slash", "/"+prefix)
	}
	return o, where
}
