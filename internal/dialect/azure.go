package dialect

import "maps"

// Azure holds a version's Azure drivers, by their key under storage.
type Azure map[string]AzureDriver

// AzureDriver is how one Azure driver behaves.
type AzureDriver struct {
	// Parameters maps a parameter's usual name to this driver's. One that is missing is not read.
	// A dot descends into a map.
	Parameters map[string]string
	// Booleans and Durations are further parameters, which change no request but must be well formed.
	Booleans, Durations []string
	// Others are further parameters that may hold anything.
	Others []string
	// Typed is set when names match in any case and values must have the right type. Otherwise any value is printed.
	Typed bool

	// DefaultCredentialsType applies when none is given. If it is empty, one must be.
	DefaultCredentialsType string
	// DefaultMeansSharedKey is set when default_credentials is taken for shared_key.
	DefaultMeansSharedKey bool

	// LeadingSlash is set when names start with a slash, unless a parameter says otherwise.
	LeadingSlash bool
	// LegacySDK is set for the SDK before azblob, which also insists on a well-formed account name.
	LegacySDK bool
	// AppendsSmallWrites is set when links and manifests are append blobs.
	AppendsSmallWrites bool
	// CreatesContainer is set when it creates a missing container as it starts.
	CreatesContainer bool
}

// azureParameters maps names to themselves, beside those that every driver reads.
func azureParameters(renamed map[string]string, names ...string) map[string]string {
	all := map[string]string{}
	for _, name := range append(names, "accountname", "accountkey", "container", "realm") {
		all[name] = name
	}
	maps.Copy(all, renamed)
	return all
}

var azure3Parameters = azureParameters(nil, "rootdirectory", "serviceurl", "skipverify", "max_retries", "retry_delay",
	"connectionstring", "credentials.type", "credentials.tenantid", "credentials.clientid", "credentials.secret")

var (
	azure28 = Azure{"azure": {
		Parameters:             azureParameters(nil),
		DefaultCredentialsType: "shared_key",
		LeadingSlash:           true,
		LegacySDK:              true,
		CreatesContainer:       true,
	}}
	azure30 = Azure{"azure": {
		Parameters:            azure3Parameters,
		Typed:                 true,
		DefaultMeansSharedKey: true,
		AppendsSmallWrites:    true,
	}}
	// Early releases of 3.1 append their small writes too. A layer's upload rehearses those calls.
	azure31 = Azure{"azure": {
		Parameters: azure3Parameters,
		Typed:      true,
	}}
	azureGitLab = Azure{
		"azure": {
			Parameters:             azureParameters(nil, "rootdirectory", "legacyrootprefix", "trimlegacyrootprefix"),
			DefaultCredentialsType: "shared_key",
			LegacySDK:              true,
			CreatesContainer:       true,
		},
		"azure_v2": {
			Parameters: azureParameters(map[string]string{
				"credentials.type": "credentials_type", "credentials.tenantid": "tenant_id",
				"credentials.clientid": "client_id", "credentials.secret": "secret",
			}, "rootdirectory", "serviceurl", "legacyrootprefix", "trimlegacyrootprefix"),
			Booleans: []string{"debug_log"},
			Durations: []string{
				"api_pool_initial_interval", "api_pool_max_interval", "api_pool_max_elapsed_time",
				"retry_try_timeout", "retry_delay", "max_retry_delay",
			},
			Others:                 []string{"debug_log_events", "max_retries"},
			DefaultCredentialsType: "shared_key",
		},
	}
)
