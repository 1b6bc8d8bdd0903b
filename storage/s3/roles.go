package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/storehttp"
	"github.com/registrygate/registry-gate/storage"
)

// from completes id with a service that hands out temporary credentials.
func (id identity) from(service aws.CredentialsProvider, explain func(error) *storage.Fault) identity {
	id.provider = aws.NewCredentialsCache(aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		keys, err := service.Retrieve(ctx)
		if err == nil && !keys.HasKeys() {
			err = errors.New("the reply holds no keys")
		}
		if fault, ok := errors.AsType[*storage.Fault](err); ok {
			return keys, fault
		}
		if err != nil {
			return keys, explain(err)
		}
		return keys, nil
	}), func(cache *aws.CredentialsCacheOptions) { cache.ExpiryWindow = time.Minute })
	return id
}

// failing completes id with a source that has nothing to give. The registry starts even so, and fails each request.
func (id identity) failing(fault *storage.Fault) identity {
	id.provider = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return aws.Credentials{}, fault })
	return id
}

// serviceFault sorts the failure of a credential service. fix is for a definite one.
func (id identity) serviceFault(err error, fix string) *storage.Fault {
	fault := func(code health.Code, why string) *storage.Fault {
		return id.fault(code, "", fmt.Sprintf("no credentials from %s: %s", id.name, why), fix)
	}
	if cause := storehttp.Classify(err); cause != nil {
		f := fault(health.CredentialsMissing, cause.Message)
		f.Transient, f.Fix = cause.Transient, cause.Fix
		return f
	}
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		f := fault(health.CredentialsMissing, storehttp.Clean(file.Error()))
		f.Fix = "mount the token, readable by this user, for both the registry and the gate"
		return f
	}
	var reply interface{ HTTPStatusCode() int }
	if !errors.As(err, &reply) || reply.HTTPStatusCode() < http.StatusMultipleChoices {
		return fault(health.CredentialsMissing, "the reply holds none")
	}
	// The service's message stays out: it may quote the token.
	status, code := reply.HTTPStatusCode(), ""
	if api, ok := errors.AsType[smithy.APIError](err); ok && plainName.MatchString(api.ErrorCode()) && api.ErrorCode() != "UnknownError" {
		code = api.ErrorCode()
	}
	why := strings.TrimSpace(fmt.Sprintf("the service answered %d %s", status, code))
	switch {
	case storehttp.Status(status, "", "").Transient, code == "IDPCommunicationError", strings.HasPrefix(code, "Throttling"):
		f := fault(health.CredentialsMissing, why)
		f.Transient, f.Fix = true, "look at that service's status and logs"
		return f
	case strings.HasPrefix(code, "ExpiredToken"):
		f := fault(health.CredentialsExpired, why)
		f.Fix = "renew the token: mount it as a projected volume, without subPath"
		return f
	case status == http.StatusNotFound:
		return fault(health.CredentialsMissing, why)
	}
	return fault(health.CredentialsRejected, why)
}

func (o Options) serviceClient(timeout time.Duration) *http.Client {
	transport := o.transport()
	transport.Timeout, transport.OnRequest = timeout, nil
	return storehttp.Client(transport)
}

// globalSTSRegions are those where SDK v1 uses the global endpoint unless told otherwise.
var globalSTSRegions = strings.Fields(`ap-northeast-1 ap-south-1 ap-southeast-1 ap-southeast-2 ca-central-1 eu-central-1 eu-north-1
	eu-west-1 eu-west-2 eu-west-3 sa-east-1 us-east-1 us-east-2 us-west-1 us-west-2`)

func (o Options) stsOptions() sts.Options {
	client := sts.Options{Region: o.Region, HTTPClient: o.serviceClient(o.Timeout), Retryer: aws.NopRetryer{}}
	switch {
	case o.Rules.SDKv2:
		client.BaseEndpoint = optional(cmp.Or(o.getenv("AWS_ENDPOINT_URL_STS"), o.getenv("AWS_ENDPOINT_URL")))
	case o.Endpoint != "":
		// SDK v1 applies the registry's endpoint to every service.
		client.BaseEndpoint = &o.Endpoint
		if !smithyhttp.ValidHostLabel(o.Region) {
			client.Region = "us-east-1"
		}
		return client
	case !o.FIPS && slices.Contains(globalSTSRegions, o.Region) && !strings.EqualFold(o.getenv("AWS_STS_REGIONAL_ENDPOINTS"), "regional"):
		client.Region = "aws-global"
	}
	if o.FIPS {
		client.EndpointOptions.UseFIPSEndpoint = aws.FIPSEndpointStateEnabled
	}
	return client
}

func (o Options) stsFault(id identity) func(error) *storage.Fault {
	fix := "check the role's name, and that its trust policy admits this identity"
	if o.Endpoint != "" && !o.Rules.SDKv2 {
		fix = "the registry sends its STS requests to `regionendpoint` too: on Amazon, remove that; otherwise " + fix
	}
	return func(err error) *storage.Fault { return id.serviceFault(err, fix) }
}

func webIdentity(o Options, id identity, file, role, session string) (identity, error) {
	if role == "" {
		return identity{}, id.fault(health.CredentialsMissing, "", id.name+" has a token but no role, which stops the registry",
			"set AWS_ROLE_ARN; a profile's role_arn counts only with AWS_SDK_LOAD_CONFIG=true")
	}
	service := stscreds.NewWebIdentityRoleProvider(sts.New(o.stsOptions()), role, tokenFile(file),
		func(w *stscreds.WebIdentityRoleOptions) { w.RoleSessionName = session })
	return id.from(service, o.stsFault(id)), nil
}

// tokenFile differs from the SDK's in keeping the cause of a failure.
type tokenFile string

func (name tokenFile) GetIdentityToken() ([]byte, error) { return os.ReadFile(string(name)) }

func assumedIdentity(o Options, id, source identity, profile *config.SharedConfig) identity {
	client := o.stsOptions()
	client.Credentials = source.provider
	service := stscreds.NewAssumeRoleProvider(sts.New(client), profile.RoleARN, func(a *stscreds.AssumeRoleOptions) {
		a.RoleSessionName, a.ExternalID = profile.RoleSessionName, optional(profile.ExternalID)
	})
	return id.from(service, o.stsFault(id))
}

func processIdentity(o Options, id identity, command string) identity {
	service := processcreds.NewProvider(command, func(p *processcreds.Options) { p.Timeout = cmp.Or(o.Timeout, p.Timeout) })
	return id.from(service, func(err error) *storage.Fault {
		// The error stays out: it quotes what the process printed.
		fault := id.fault(health.CredentialsMissing, "", "the credential_process of "+id.name+" gave no credentials",
			"run it by hand, where the gate runs: it needs `sh` and its own program there")
		fault.Transient = strings.Contains(err.Error(), "timed out")
		return fault
	})
}

func remoteIdentity(o Options) identity {
	const fullVariable, relativeVariable = "AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"
	switch full, relative := o.getenv(fullVariable), o.getenv(relativeVariable); {
	case relative != "" && (full == "" || o.Rules.SDKv2):
		return containerIdentity(o, relativeVariable, "http://169.254.170.2"+relative)
	case full != "":
		return containerIdentity(o, fullVariable, full)
	}
	return instanceIdentity(o)
}

func containerIdentity(o Options, variable, endpoint string) identity {
	id := identity{name: "the container's credential service (" + variable + ")", variable: variable}
	if !mayServeCredentials(endpoint) {
		return id.failing(id.fault(health.CredentialsMissing, "", "the registry refuses the address in "+variable,
			"use HTTPS, or the loopback, ECS or EKS address"))
	}
	service := endpointcreds.New(endpoint, func(e *endpointcreds.Options) {
		e.HTTPClient, e.Retryer = o.serviceClient(o.Timeout), aws.NopRetryer{}
		e.AuthorizationToken = o.getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN")
		if file := o.getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"); file != "" {
			e.AuthorizationTokenProvider = endpointcreds.TokenProviderFunc(func() (string, error) {
				token, err := os.ReadFile(file)
				return string(token), err
			})
		}
	})
	return id.from(service, func(err error) *storage.Fault {
		return id.serviceFault(err, "check the task's role, or the service account's Pod Identity association")
	})
}

func mayServeCredentials(endpoint string) bool {
	u, err := url.Parse(endpoint)
	if err != nil || u.Hostname() == "" {
		return false
	}
	addr, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || addr.IsLoopback() ||
		slices.Contains([]string{"localhost", "169.254.170.2", "169.254.170.23", "fd00:ec2::23"}, u.Hostname())
}
