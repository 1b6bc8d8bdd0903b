package s3

import (
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/auth"
	"github.com/aws/smithy-go/encoding/httpbinding"
	endpoints "github.com/aws/smithy-go/endpoints"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/storehttp"
	"github.com/registrygate/registry-gate/storage"
)

// address is where SDK v1 sends a bucket's requests. SDK v2 would choose path style for an IP address by itself, and
// so reach a store that the registry cannot.
type address struct {
	url    url.URL
	region string
	// inHost is set when the bucket's name is part of the host's.
	inHost bool
	// beforeIP is set when that host is an IP address, which makes a name that nothing resolves.
	beforeIP bool
}

func (a *address) ResolveEndpoint(context.Context, s3.EndpointParameters) (endpoints.Endpoint, error) {
	var signer smithy.Properties
	smithyhttp.SetSigV4SigningName(&signer, "s3")
	smithyhttp.SetSigV4SigningRegion(&signer, a.region)
	smithyhttp.SetDisableDoubleEncoding(&signer, true)
	endpoint := endpoints.Endpoint{URI: a.url}
	auth.SetAuthOptions(&endpoint.Properties, []*auth.Option{{SchemeID: auth.SchemeIDSigV4, SignerProperties: signer}})
	return endpoint, nil
}

func resolveAddresses(o Options) (store, redirect *address, err error) {
	// Both SDKs address an access point in the same way.
	bySDK := o.Rules.SDKv2 || strings.HasPrefix(o.Bucket, "arn:")
	if bySDK && o.Endpoint == "" {
		return nil, nil, nil
	}
	base, err := baseURL(o)
	if err != nil || bySDK {
		return nil, nil, err
	}
	if store, err = placeBucket(base, o); err != nil || o.RedirectEndpoint == "" {
		return store, nil, err
	}
	public, err := parseEndpoint("redirectendpoint", o.RedirectEndpoint)
	if err != nil {
		return nil, nil, err
	}
	base.Scheme, base.Host = public.Scheme, public.Host
	redirect, err = placeBucket(base, o)
	return store, redirect, err
}

func baseURL(o Options) (url.URL, error) {
	if o.Endpoint != "" {
		return parseEndpoint("regionendpoint", o.Endpoint)
	}
	amazon, err := s3.NewDefaultEndpointResolverV2().ResolveEndpoint(context.Background(), s3.EndpointParameters{
		Region: &o.Region, UseDualStack: &o.DualStack, UseFIPS: &o.FIPS,
		UseGlobalEndpoint: new(!strings.EqualFold(o.getenv("AWS_S3_US_EAST_1_REGIONAL_ENDPOINT"), "regional")),
	})
	if err != nil {
		return url.URL{}, newFault(health.ConfigInvalid, "region",
			fmt.Sprintf("Amazon has no such endpoint in region %q: %s", o.Region, storehttp.Clean(err.Error())),
			"correct the region, or set `regionendpoint`")
	}
	if o.PlainHTTP {
		amazon.URI.Scheme = "http"
	}
	return amazon.URI, nil
}

func parseEndpoint(setting, text string) (url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return url.URL{}, newFault(health.ConfigInvalid, setting,
			setting+" is not an http:// or https:// URL, so every request to the store fails",
			"write it as https://HOST or https://HOST:PORT, without spaces or a line break")
	}
	return url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}, nil
}

var (
	hostLabels = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`)
	fourNumber = regexp.MustCompile(`^\d+\.\d+\.\d+\.\d+$`)
)

// fitsHost reports whether a bucket's name can lead a host's. Under TLS a dot would escape a wildcard certificate.
func fitsHost(bucket, scheme string) bool {
	return hostLabels.MatchString(bucket) && !fourNumber.MatchString(bucket) && !strings.Contains(bucket, "..") &&
		(scheme != "https" || !strings.Contains(bucket, "."))
}

func placeBucket(u url.URL, o Options) (*address, error) {
	fits := fitsHost(o.Bucket, u.Scheme)
	if o.Accelerate {
		labels := strings.Split(u.Host, ".")
		if !fits || len(labels) < 3 {
			return nil, newFault(health.ConfigInvalid, "accelerate",
				fmt.Sprintf("transfer acceleration cannot address bucket %q at %s", o.Bucket, u.Host), "remove `accelerate`")
		}
		if labels[0] == "s3" || strings.HasPrefix(labels[0], "s3-") {
			labels[0] = "s3-accelerate"
		}
		if i := slices.Index(labels[1:len(labels)-1], o.Region); i >= 0 {
			labels = slices.Delete(labels, i+1, i+2)
		}
		u.Host = strings.Join(labels, ".")
	}
	a := &address{url: u, region: o.Region, inHost: o.Accelerate || fits && !o.PathStyle}
	if a.inHost {
		_, err := netip.ParseAddr(u.Hostname())
		a.beforeIP = err == nil
		a.url.Host = o.Bucket + "." + u.Host
		return a, nil
	}
	a.url.RawPath = strings.TrimSuffix(u.EscapedPath(), "/") + "/" + httpbinding.EscapePath(o.Bucket, true)
	a.url.Path = strings.TrimSuffix(u.Path, "/") + "/" + o.Bucket
	return a, nil
}

// unresolvable explains an address that is beforeIP.
func (d *Driver) unresolvable(a *address) *storage.Fault {
	return d.needsPathStyle(fmt.Sprintf("the registry puts the bucket's name before an IP address, and no DNS knows %s", a.url.Host))
}

func (d *Driver) needsPathStyle(message string) *storage.Fault {
	if d.options.Accelerate {
		return newFault(health.WrongAddressing, "accelerate", message, "remove `accelerate`")
	}
	setting := d.options.Rules.PathStyleSetting
	return newFault(health.WrongAddressing, setting, message, fmt.Sprintf("set `%s: true`", setting))
}
