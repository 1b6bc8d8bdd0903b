package s3

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage"
)

// instanceTimeout is the registry's own. Its token request must fail soon for the fall-back to version 1 to be of use.
const instanceTimeout = time.Second

func instanceIdentity(o Options) identity {
	id := identity{name: "the EC2 instance role"}
	fix := "set `accesskey` and `secretkey`, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the registry a role"
	if strings.EqualFold(o.getenv("AWS_EC2_METADATA_DISABLED"), "true") {
		return id.failing(newFault(health.CredentialsMissing, "accesskey",
			"the registry finds no credentials, and AWS_EC2_METADATA_DISABLED rules out the EC2 instance role", fix))
	}
	options := imds.Options{
		Endpoint: o.getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"), ClientEnableState: imds.ClientEnabled, Retryer: aws.NopRetryer{},
	}
	if strings.EqualFold(o.getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE"), "IPv6") {
		options.EndpointMode = imds.EndpointModeStateIPv6
	}
	if strings.EqualFold(o.getenv("AWS_EC2_METADATA_V1_DISABLED"), "true") && !o.Rules.OldCredentials {
		options.EnableFallback = aws.FalseTernary
	}
	client := o.serviceClient(instanceTimeout)
	// The SDK's client remembers that it once got no token, so each attempt has its own.
	service := aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		attempt := &metadataAttempt{client: client, withoutToken: o.Rules.OldCredentials}
		metadata := imds.New(options, func(m *imds.Options) { m.HTTPClient = attempt })
		keys, err := ec2rolecreds.New(func(e *ec2rolecreds.Options) { e.Client = metadata }).Retrieve(ctx)
		if err != nil {
			return keys, cmp.Or(attempt.failure, err)
		}
		return keys, nil
	})
	return id.from(service, func(err error) *storage.Fault {
		fault := id.serviceFault(err, fix)
		fault.Setting, fault.Fix, fault.Message = "accesskey", fix, "the registry finds no keys, and gets "+fault.Message
		if fault.Code == health.CredentialsRejected {
			fault.Code, fault.Fix = health.CredentialsMissing, "if the instance demands IMDSv2, raise its hop limit to 2; or "+fix
			if o.Rules.OldCredentials {
				fault.Fix = "this registry has only IMDSv1, unless it is patched as Harbor's may be: allow that on the instance; or " + fix
			}
		}
		return fault
	})
}

// metadataAttempt sends the requests of one attempt, and keeps the last one's failure, which the SDK's error hides.
type metadataAttempt struct {
	client *http.Client
	// withoutToken keeps to version 1, by answering the request for a token as an old service would.
	withoutToken bool
	failure      error
}

func (m *metadataAttempt) Do(req *http.Request) (*http.Response, error) {
	if m.withoutToken && req.Method == http.MethodPut {
		return &http.Response{StatusCode: http.StatusNotFound, Header: http.Header{}, Body: http.NoBody, Request: req}, nil
	}
	resp, err := m.client.Do(req)
	if m.failure = err; err == nil && resp.StatusCode >= http.StatusMultipleChoices {
		m.failure = &smithyhttp.ResponseError{Response: &smithyhttp.Response{Response: resp}}
	}
	return resp, err
}
