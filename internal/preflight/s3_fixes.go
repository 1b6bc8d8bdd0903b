package preflight

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/dialect"
	"github.com/registrygate/registry-gate/storage/s3"
)

// callWithOptions finds the calls that carry write options. Trying those after any other failure would only add litter.
var callWithOptions = regexp.MustCompile(`\b(PutObject|CopyObject|CreateMultipartUpload)`)

// s3Trial collects the changes worth trying on one set of options.
type s3Trial struct {
	options s3.Options
	fixes   []fix
}

func (t *s3Trial) add(f fix, change func(*s3.Options)) {
	o := t.options
	change(&o)
	if driver, err := s3.New(o); err == nil {
		f.driver = driver
		t.fixes = append(t.fixes, f)
	}
}

// s3Fixes sends requests only to the configured endpoint: on Amazon's own, another region is another host, and so is
// the way from path style to a host name.
func s3Fixes(o s3.Options, rules *dialect.S3, bucketRegion string, f health.Finding) []fix {
	t := &s3Trial{options: o}
	switch {
	case f.Code == health.WrongRegion:
		if o.Endpoint != "" && bucketRegion != "" {
			t.add(fix{setting: "region", value: bucketRegion}, func(o *s3.Options) { o.Region = bucketRegion })
		}
	case f.Setting == "multipartcopythresholdsize":
		most := rules.Integers[f.Setting].Max
		t.add(fix{setting: f.Setting, value: strconv.FormatInt(most, 10)}, func(o *s3.Options) { o.CopyThreshold = most })
	case f.Impact == health.ImpactPull:
		t.addPathStyle(f)
	case f.Code == health.WriteOptionRejected, !f.Transient && callWithOptions.MatchString(f.Message):
		t.addWriteOptions(rules, f)
	}
	return t.fixes
}

func (t *s3Trial) addPathStyle(f health.Finding) {
	o := t.options
	if o.Endpoint == "" || o.PathStyle || o.Accelerate || f.Code == health.CredentialsMissing || f.Code == health.CredentialsExpired || f.Code == health.ClockSkew {
		return
	}
	change := fix{setting: o.Rules.PathStyleSetting, value: "true", code: health.WrongAddressing}
	if f.Code != health.WrongAddressing {
		change.message = fmt.Sprintf("the registry puts the bucket's name in the host name, which this store does not serve (%s)", f.Message)
	}
	t.add(change, func(o *s3.Options) { o.PathStyle = true })
}

// addWriteOptions never tries an ACL that opens objects to others.
func (t *s3Trial) addWriteOptions(rules *dialect.S3, f health.Finding) {
	o := t.options
	add := func(setting, value string, change func(*s3.Options)) {
		tried := fix{setting: setting, value: value, code: health.WriteOptionRejected}
		if f.Code != health.WriteOptionRejected {
			message, _, _ := strings.Cut(f.Message, "; missing: ")
			tried.message = fmt.Sprintf("the store refuses writes with the present `%s`: %s", setting, message)
		}
		t.add(tried, change)
	}
	// Encryption is given up last.
	if !o.Encrypt && (o.KeyID != "" || f.Code == health.AccessDenied) {
		add("encrypt", "true", func(o *s3.Options) { o.Encrypt = true })
	}
	if o.KeyID != "" {
		add("keyid", `""`, func(o *s3.Options) { o.KeyID = "" })
	} else if o.Encrypt {
		add("encrypt", "false", func(o *s3.Options) { o.Encrypt = false })
	}
	if o.StorageClass != "" && o.StorageClass != "STANDARD" {
		add("storageclass", "STANDARD", func(o *s3.Options) { o.StorageClass = "STANDARD" })
	}
	if o.StorageClass != "" {
		add("storageclass", "NONE", func(o *s3.Options) { o.StorageClass = "" })
	}
	for _, acl := range []string{"private", "bucket-owner-full-control"} {
		if o.ACL != "" && o.ACL != acl {
			add("objectacl", acl, func(o *s3.Options) { o.ACL = acl })
		}
	}
	if _, ok := rules.Booleans["objectownership"]; ok && o.ACL != "" {
		add("objectownership", "true", func(o *s3.Options) { o.ACL = "" })
	}
	if o.Rules.SDKv2 && o.Checksum != "" {
		if o.Checksum != "CRC32" {
			add("checksum_algorithm", "CRC32", func(o *s3.Options) { o.Checksum = "CRC32" })
		}
		add("checksum_disabled", "true", func(o *s3.Options) { o.Checksum = "" })
	}
	named := func(x fix) int {
		if x.setting == f.Setting || f.Setting == "keyid" && x.setting == "encrypt" {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(t.fixes, func(a, b fix) int { return named(a) - named(b) })
}
