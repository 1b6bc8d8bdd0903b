package dialect

import (
	"maps"
	"math"
	"slices"
	"strings"
)

// S3 is how a version's S3 driver behaves.
type S3 struct {
	Calls S3Calls
	// SDKv2 is the driver `s3_v2`, where the version has it.
	SDKv2 *S3

	// Texts, Booleans and Integers are the parameters that the driver reads. Booleans gives their defaults.
	Texts    []string
	Booleans map[string]bool
	Integers map[string]S3Integer
	// ScansIntegers takes the leading digits of any value, so that 10MB is 10.
	ScansIntegers bool
	// StrictLogLevel stops at a `loglevel` that is not text, as an unquoted `off` is not.
	StrictLogLevel bool

	// Regions are those accepted without an endpoint.
	Regions        []string
	StorageClasses []string
	// Checksums are the values of `checksum_algorithm`, the default first.
	Checksums []string
	// RegionOptional lets the region be absent when there is an endpoint.
	RegionOptional bool
	// PathStyleWithEndpoint makes path style the default when there is an endpoint.
	PathStyleWithEndpoint bool

	// SkipVerifyDropsProxy is set where `skipverify` also turns the proxy variables off.
	SkipVerifyDropsProxy bool
	// CABundleFatal is set where the SDK cannot apply AWS_CA_BUNDLE to the driver's client.
	CABundleFatal bool
	// Variables are those that the SDK reads and stops at unless they have one of these values, in any case.
	Variables map[string][]string
	// Patches names who ships this version with changes that may lift its limits.
	Patches string
}

// S3Calls is how the driver's requests differ from Distribution 3's. The fields are those of s3.Rules.
type S3Calls struct {
	SDKv2                 bool
	ListsV1               bool
	SurvivesRefusedDelete bool
	OldCredentials        bool
	PathStyleSetting      string
}

// S3Integer is a whole-number parameter.
type S3Integer struct {
	Default, Min, Max int64
	TakesFloat        bool
}

// S3ACLs are the values of `objectacl` in every version.
var S3ACLs = []string{
	"private", "public-read", "public-read-write", "authenticated-read", "aws-exec-read", "bucket-owner-read", "bucket-owner-full-control",
}

const (
	s3MiB     = 1 << 20
	s3MaxPart = 5 << 30
)

var (
	s3Texts    = strings.Fields("bucket region regionendpoint rootdirectory accesskey secretkey keyid objectacl storageclass")
	s3Booleans = map[string]bool{"secure": true, "skipverify": false, "v4auth": true, "encrypt": false}
	s3Integers = map[string]S3Integer{
		"chunksize":                   {Default: 10 * s3MiB, Min: 5 * s3MiB, Max: s3MaxPart},
		"multipartcopychunksize":      {Default: 32 * s3MiB, Min: 5 * s3MiB, Max: s3MaxPart},
		"multipartcopythresholdsize":  {Default: 32 * s3MiB, Max: s3MaxPart},
		"multipartcopymaxconcurrency": {Default: 100, Min: 1, Max: math.MaxInt64},
	}
	s3Regions28 = strings.Fields(`us-east-1 us-east-2 us-west-1 us-west-2 ca-central-1 sa-east-1 eu-central-1 eu-west-1 eu-west-2
		eu-west-3 ap-south-1 ap-northeast-1 ap-northeast-2 ap-southeast-1 ap-southeast-2 cn-north-1 cn-northwest-1 us-gov-west-1`)
	s3Regions3 = slices.Concat(s3Regions28, strings.Fields(`af-south-1 ap-east-1 ap-northeast-3 ap-south-2 ap-southeast-3
		ap-southeast-4 ca-west-1 eu-central-2 eu-north-1 eu-south-1 eu-south-2 il-central-1 me-central-1 me-south-1 us-gov-east-1
		us-iso-east-1 us-iso-west-1 us-isob-east-1 eu-isoe-west-1`))
	s3Classes28 = []string{"NONE", "STANDARD", "REDUCED_REDUNDANCY"}
	s3Classes30 = slices.Concat(s3Classes28, []string{"STANDARD_IA", "ONEZONE_IA", "INTELLIGENT_TIERING", "OUTPOSTS", "GLACIER_IR"})
	s3Classes31 = slices.Concat(s3Classes30, []string{"EXPRESS_ONEZONE"})

	s3VariablesSDKv2 = map[string][]string{
		"AWS_USE_FIPS_ENDPOINT":                  {"true", "false"},
		"AWS_USE_DUALSTACK_ENDPOINT":             {"true", "false"},
		"AWS_S3_USE_ARN_REGION":                  {"true", "false"},
		"AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE": {"IPv4", "IPv6"},
	}
	s3VariablesSDKv1 = s3With(s3VariablesSDKv2, map[string][]string{
		"AWS_STS_REGIONAL_ENDPOINTS":         {"legacy", "regional"},
		"AWS_S3_US_EAST_1_REGIONAL_ENDPOINT": {"legacy", "regional"},
	})
)

var (
	s3V28 = S3{
		Calls: S3Calls{ListsV1: true, SurvivesRefusedDelete: true, OldCredentials: true},
		Texts: s3Texts, Booleans: s3Booleans, Integers: s3Integers,
		Regions: s3Regions28, StorageClasses: s3Classes28,
		PathStyleWithEndpoint: true, SkipVerifyDropsProxy: true, CABundleFatal: true,
		Patches: "Harbor",
	}
	s3V30 = S3{
		Calls:    S3Calls{PathStyleSetting: "forcepathstyle"},
		Texts:    slices.Concat(s3Texts, []string{"useragent", "loglevel"}),
		Booleans: s3With(s3Booleans, map[string]bool{"forcepathstyle": false, "accelerate": false, "usedualstack": false}),
		Integers: s3Integers, ScansIntegers: true, StrictLogLevel: true,
		Regions: s3Regions3, StorageClasses: s3Classes30, RegionOptional: true, Variables: s3VariablesSDKv1,
	}
	s3V31 = S3{
		Calls:    s3V30.Calls,
		Texts:    slices.Concat(s3V30.Texts, []string{"redirectendpoint"}),
		Booleans: s3With(s3V30.Booleans, map[string]bool{"usefipsendpoint": false}),
		Integers: s3Integers, ScansIntegers: true,
		Regions: s3Regions3, StorageClasses: s3Classes31, RegionOptional: true, Variables: s3VariablesSDKv1,
	}
	s3GitLab = gitLabS3()
)

func gitLabS3() S3 {
	v1 := S3{
		Calls: S3Calls{PathStyleSetting: "pathstyle"},
		Texts: slices.Concat(s3Texts, []string{"loglevel", "checksum_algorithm"}),
		Booleans: s3With(s3Booleans, map[string]bool{
			"pathstyle": false, "objectownership": false, "parallelwalk": false, "checksum_disabled": false,
		}),
		Integers: s3With(s3Integers, map[string]S3Integer{
			"chunksize":                   {Default: 10 * s3MiB, Min: 5 * s3MiB, Max: s3MaxPart / 2},
			"multipartcopymaxconcurrency": {Default: 100, Min: 1, Max: math.MaxInt32, TakesFloat: true},
			"maxretries":                  {Default: 5, Max: math.MaxInt64},
			"maxrequestspersecond":        {Default: 350, Max: math.MaxInt64},
		}),
		StrictLogLevel: true, PathStyleWithEndpoint: true,
		Regions: s3Regions3, StorageClasses: s3Classes31, Variables: s3VariablesSDKv1,
		Checksums: []string{"CRC64NVME", "CRC32", "CRC32C", "SHA1", "SHA256"},
	}
	v2 := v1
	v2.Calls.SDKv2, v2.Variables = true, s3VariablesSDKv2
	v1.SDKv2 = &v2
	return v1
}

// Parameters returns the names of all that the driver reads, sorted.
func (s *S3) Parameters() []string {
	names := slices.AppendSeq(slices.AppendSeq(slices.Clone(s.Texts), maps.Keys(s.Booleans)), maps.Keys(s.Integers))
	slices.Sort(names)
	return names
}

func s3With[V any](base, changes map[string]V) map[string]V {
	merged := maps.Clone(base)
	maps.Copy(merged, changes)
	return merged
}
