package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/internal/dialect"
	"github.com/registrygate/registry-gate/storage"
	"github.com/registrygate/registry-gate/storage/s3"
)

func openS3(_ context.Context, in storeInput) (*store, []health.Finding) {
	p := readS3Params(in)
	o := p.options(in)
	if p.unusable {
		return nil, p.findings
	}
	driver, err := s3.New(o)
	if fault, ok := errors.AsType[*storage.Fault](err); ok {
		fault.Impact = cmp.Or(fault.Impact, health.ImpactPull)
		return nil, append(p.findings, fault.Finding)
	}
	p.warnOfUnusedIdentity(o, driver.CredentialSource())
	return &store{
		driver:         driver,
		probeByListing: o.Rules.ListsV1,
		endpoint:       "regionendpoint",
		fixes:          func(f health.Finding) []fix { return s3Fixes(o, p.rules, driver.BucketRegion(), f) },
		elsewhere: otherRoots(o.Root, func(root string) (storage.Driver, error) {
			other := o
			other.Root = root
			return s3.New(other)
		}),
	}, p.findings
}

func (p *s3Params) options(in storeInput) s3.Options {
	o := s3.Options{
		Rules: s3.Rules(p.rules.Calls), Getenv: p.cfg.Getenv,
		Bucket: p.text("bucket"), Root: p.text("rootdirectory"),
		AccessKey: p.text("accesskey"), SecretKey: p.text("secretkey"),
		Encrypt: p.booleans["encrypt"], KeyID: p.text("keyid"), ACL: p.acl(), Checksum: p.checksum(),
		CopyThreshold: p.integers["multipartcopythresholdsize"], UserAgent: p.text("useragent"),
		PlainHTTP: !p.booleans["secure"], Accelerate: p.booleans["accelerate"],
		DualStack: p.booleans["usedualstack"] || p.variableIsOn("AWS_USE_DUALSTACK_ENDPOINT"),
		FIPS:      p.booleans["usefipsendpoint"] || p.variableIsOn("AWS_USE_FIPS_ENDPOINT"),
		StatsRoot: p.cfg.Get("health", "storagedriver", "enabled").Bool(),
		Redirect:  in.redirects, RedirectEndpoint: p.redirectEndpoint(),
		SkipVerify: p.booleans["skipverify"], NoProxy: p.booleans["skipverify"] && p.rules.SkipVerifyDropsProxy,
		RootCAs: p.caBundle(), Timeout: in.timeout, OnRequest: in.onRequest,
	}
	o.Endpoint, o.Region = p.endpoint(), p.region()
	o.PathStyle = p.rules.PathStyleWithEndpoint && p.text("regionendpoint") != ""
	if name := o.Rules.PathStyleSetting; name != "" && p.isSet(name) {
		o.PathStyle = p.booleans[name]
	}
	if o.StorageClass = p.choice("storageclass", "STANDARD", p.rules.StorageClasses, strings.ToUpper); o.StorageClass == "NONE" {
		o.StorageClass = ""
	}
	if o.Bucket == "" {
		p.invalid("bucket", "the bucket is not named", "set `bucket`")
		p.unusable = true
	}
	if (o.AccessKey == "") != (o.SecretKey == "") {
		given, lacking := "accesskey", "secretkey"
		if o.AccessKey == "" {
			given, lacking = lacking, given
		}
		p.ignored(given, fmt.Sprintf("the registry ignores %s without %s, and looks for other credentials", given, lacking), "set both, or neither")
	}
	p.checkSignature()
	p.checkVariables()
	return o
}

func (p *s3Params) endpoint() string {
	endpoint := p.text("regionendpoint")
	if p.rules.Calls.SDKv2 {
		return cmp.Or(p.cfg.Getenv("AWS_ENDPOINT_URL_S3"), endpoint, p.cfg.Getenv("AWS_ENDPOINT_URL"))
	}
	switch {
	case endpoint == "" || strings.Contains(endpoint, "://"):
		return endpoint
	case p.booleans["secure"]:
		return "https://" + endpoint
	}
	return "http://" + endpoint
}

func (p *s3Params) region() string {
	region, custom := p.text("region"), p.text("regionendpoint") != ""
	if custom && p.rules.RegionOptional && region == "" {
		if !p.isSet("region") {
			return "<nil>"
		}
		region = p.cfg.Getenv("AWS_REGION")
	}
	switch {
	case region == "":
		p.invalid("region", "the region is not named", "set `region`; a store without regions takes us-east-1")
		p.unusable = p.unusable || !custom
		return "us-east-1"
	case !custom && !slices.Contains(p.rules.Regions, region):
		p.invalid("region", fmt.Sprintf("%s does not know region %q, and does not start", p.cfg.Dialect.Name, region),
			"correct it; if it is newer than the registry, set `regionendpoint` to its S3 endpoint, which lifts the check"+p.patched("know it"))
		p.unusable = p.unusable || !slices.Contains(dialect.V31.S3.Regions, region)
	}
	return region
}

// patched ends a fix for a limit that a vendor's build may not have.
func (p *s3Params) patched(may string) string {
	if p.rules.Patches == "" {
		return ""
	}
	return fmt.Sprintf(" (%s's patched build may %s)", p.rules.Patches, may)
}

func (p *s3Params) acl() string {
	if !p.booleans["objectownership"] {
		return p.choice("objectacl", "private", dialect.S3ACLs, strings.Clone)
	}
	if p.isSet("objectacl") {
		p.invalid("objectacl", "objectacl cannot be set together with `objectownership: true`", "remove one of them")
	}
	return ""
}

func (p *s3Params) checksum() string {
	if p.rules.Checksums == nil {
		return ""
	}
	for _, name := range []string{"checksum_algorithm", "checksum_disabled"} {
		if p.isSet(name) && !p.rules.Calls.SDKv2 {
			p.ignored(name, "only the driver s3_v2 uses "+name, "remove it")
		}
	}
	if !p.booleans["checksum_disabled"] {
		return p.choice("checksum_algorithm", p.rules.Checksums[0], p.rules.Checksums, strings.ToUpper)
	}
	if p.isSet("checksum_algorithm") && p.rules.Calls.SDKv2 {
		p.ignored("checksum_algorithm", "`checksum_disabled: true` overrides checksum_algorithm", "remove one of them")
	}
	return ""
}

func (p *s3Params) checkSignature() {
	endpoint := p.text("regionendpoint")
	switch {
	case p.booleans["v4auth"]:
	case p.rules.Calls.SDKv2:
		p.ignored("v4auth", "s3_v2 always signs with Signature V4", "remove `v4auth`")
	case endpoint == "" || strings.Contains(endpoint, "s3.amazonaws.com"):
		p.invalid("v4auth", "the registry refuses Signature V2 on Amazon S3", "remove `v4auth`")
	default:
		p.unverifiable("v4auth", "", "the registry signs with Signature V2", "remove `v4auth` if the store takes Signature V4")
	}
}

// isSet is false for a null too, which the driver reads as absent.
func (p *s3Params) isSet(name string) bool {
	kind := p.values.Get(name).Kind()
	return kind != config.Absent && kind != config.Null
}
