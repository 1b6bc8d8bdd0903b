// Package s3 makes the calls of the registry's S3 driver, with that driver's addressing, headers and credentials.
package s3

import (
	"crypto/x509"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/storehttp"
	"github.com/registrygate/registry-gate/storage"
)

// Options are the registry's parameters, after its defaults and coercions.
type Options struct {
	Rules Rules

	Bucket, Root, Region string
	// Endpoint is a URL with a scheme. Empty means Amazon's for Region.
	Endpoint string
	// PlainHTTP applies to Amazon's endpoints and, under Rules.SDKv2, to any.
	PlainHTTP                              bool
	PathStyle, Accelerate, DualStack, FIPS bool

	// AccessKey and SecretKey are used if both are set. Otherwise credentials are looked for through Getenv.
	AccessKey, SecretKey string
	// Getenv reads the registry's environment. Nil means os.Getenv.
	Getenv func(name string) string

	// ACL and StorageClass are left out of writes if empty.
	ACL, StorageClass string
	Encrypt           bool
	KeyID             string
	// Checksum is the algorithm that writes name under Rules.SDKv2. Empty means only what the SDK insists on.
	Checksum string
	// CopyThreshold is the size above which the registry moves a layer in parts.
	CopyThreshold int64
	UserAgent     string

	// StatsRoot is set if the registry's own health check is on.
	StatsRoot bool
	// Redirect is set if the registry sends clients to signed URLs: at RedirectEndpoint, if that is not empty.
	Redirect         bool
	RedirectEndpoint string

	// Timeout bounds each request.
	Timeout             time.Duration
	SkipVerify, NoProxy bool
	// RootCAs replaces the system's, if not nil.
	RootCAs *x509.CertPool
	// OnRequest, if not nil, is called for each request to the store.
	OnRequest func()
}

// Rules is how the calls of a registry's version differ from those of Distribution 3.
type Rules struct {
	// SDKv2 keeps the habits of the AWS SDK for Go v2: its addressing, checksums and environment variables.
	SDKv2 bool
	// ListsV1 lists with the first ListObjects, and stats by listing.
	ListsV1 bool
	// SurvivesRefusedDelete is set where a push overlooks the errors inside the reply to a batch delete.
	SurvivesRefusedDelete bool
	// OldCredentials knows only keys, the credentials file and version 1 of the instance metadata service.
	OldCredentials bool
	// PathStyleSetting is the parameter that turns path style on, or empty if there is none.
	PathStyleSetting string
}

// Driver is a storage.Driver for a bucket.
type Driver struct {
	options Options
	// prefix is the root as keys start with it: empty, or ending in a slash.
	prefix   string
	identity identity
	client   *s3.Client
	http     *http.Client
	// address is nil where the SDK's own addressing applies. redirectAddress is nil without a RedirectEndpoint.
	address, redirectAddress *address

	mu sync.Mutex
	// open holds this driver's unfinished uploads, since the store may refuse to list them.
	open         map[upload]bool
	bucketRegion string
}

var _ storage.Driver = (*Driver)(nil)

// New returns a driver, without making a request. Its error is a *storage.Fault.
func New(o Options) (*Driver, error) {
	d := &Driver{options: o, open: map[upload]bool{}, http: storehttp.Client(o.transport())}
	d.http.CheckRedirect = followRedirect
	if root := strings.Trim(o.Root, "/"); root != "" {
		d.prefix = root + "/"
	}
	var err error
	if d.address, d.redirectAddress, err = resolveAddresses(o); err != nil {
		return nil, err
	}
	if d.identity, err = findIdentity(o); err != nil {
		return nil, err
	}
	d.client = s3.New(d.clientOptions())
	return d, nil
}

// CredentialSource says where the credentials come from, such as "the EC2 instance role".
func (d *Driver) CredentialSource() string {
	return d.identity.name
}

// BucketRegion returns the region that the store asked for in its last wrong_region fault, or "".
func (d *Driver) BucketRegion() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.bucketRegion
}

func (o Options) transport() storehttp.Options {
	return storehttp.Options{Timeout: o.Timeout, SkipVerify: o.SkipVerify, NoProxy: o.NoProxy, RootCAs: o.RootCAs, OnRequest: o.OnRequest}
}

func (d *Driver) clientOptions() s3.Options {
	o := d.options
	client := s3.Options{
		Region:                     o.Region,
		Credentials:                d.identity.provider,
		HTTPClient:                 d.http,
		Retryer:                    aws.NopRetryer{},
		DisableClockSkewCorrection: true,
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired,
		ResponseChecksumValidation: aws.ResponseChecksumValidationWhenRequired,

		DisableLogOutputChecksumValidationSkipped: true,
	}
	if !o.Rules.SDKv2 {
		client.APIOptions = append(client.APIOptions, d.actAsV1)
	} else if o.Checksum != "" {
		client.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenSupported
		client.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenSupported
	}
	if d.address != nil {
		// The address gives the region to sign with, which may be text that the SDK would refuse here.
		client.Region = "us-east-1"
		client.EndpointResolverV2 = d.address
		return client
	}
	client.BaseEndpoint = optional(o.Endpoint)
	client.UsePathStyle = o.PathStyle
	client.EndpointOptions.DisableHTTPS = o.PlainHTTP
	if o.DualStack {
		client.EndpointOptions.UseDualStackEndpoint = aws.DualStackEndpointStateEnabled
	}
	if o.FIPS {
		client.EndpointOptions.UseFIPSEndpoint = aws.FIPSEndpointStateEnabled
	}
	return client
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func newFault(code health.Code, setting, message, fix string) *storage.Fault {
	return &storage.Fault{Finding: health.Finding{Code: code, Setting: setting, Message: message, Fix: fix}}
}
