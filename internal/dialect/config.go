package dialect

// Config is how a version reads its file and variables.
type Config struct {
	// Schema is the whole file, as a Section.
	Schema *Field
	// Drivers are the storage drivers that the official build holds.
	Drivers []string
	// StorageOptions are the keys under storage that name no driver.
	StorageOptions []string
	// Middleware lists the built-in middleware by the kind of thing that it wraps.
	Middleware map[string][]string
	// LogFormatters are the values that log.formatter may take.
	LogFormatters []string

	// IndexesLists is set when a variable can reach into a list by index. Otherwise it is dropped silently.
	IndexesLists bool
	// InlinesGroups is set when a variable may leave out a field's Group.
	InlinesGroups bool
	// WholeNames are the parts of a variable's name that are not split at their underscores.
	WholeNames []string
	// FloatsNeedDot is set when 1e5 is text and no number.
	FloatsNeedDot bool
	// VersionMayHavePatch is set when REGISTRY_VERSION=2.8.3 is harmless.
	VersionMayHavePatch bool

	// Stock holds the settings of the official image's built-in file; it is empty if there is no such file.
	Stock string
	// VendorKeys are settings of patched builds, dotted, that get no warning although this version drops them.
	VendorKeys []string
}

var (
	config28 = Config{
		Schema:              schemaOf(v28),
		Drivers:             []string{"azure", "filesystem", "gcs", "inmemory", "oss", "s3", "s3aws", "swift"},
		StorageOptions:      []string{"cache", "delete", "maintenance", "redirect"},
		Middleware:          map[string][]string{"storage": {"alicdn", "cloudfront", "redirect"}},
		LogFormatters:       []string{"text", "json", "logstash"},
		FloatsNeedDot:       true,
		VersionMayHavePatch: true,
		Stock:               stock28,
		VendorKeys:          []string{"redis.sentinelMasterSet", "redis.enableTLS", "redis.username"}, // Harbor's
	}
	config30 = Config{
		Schema:         schemaOf(v30),
		Drivers:        []string{"azure", "filesystem", "gcs", "inmemory", "s3", "s3aws"},
		StorageOptions: []string{"cache", "delete", "maintenance", "redirect", "tag"},
		Middleware:     map[string][]string{"storage": {"cloudfront", "redirect", "rewrite"}},
		LogFormatters:  []string{"text", "json", "logstash"},
		IndexesLists:   true,
		Stock:          stock3,
	}
	config31 = Config{
		Schema:         schemaOf(v31),
		Drivers:        config30.Drivers,
		StorageOptions: config30.StorageOptions,
		Middleware:     config30.Middleware,
		LogFormatters:  config30.LogFormatters,
		IndexesLists:   true,
		InlinesGroups:  true,
		Stock:          stock3,
	}
	configGitLab = Config{
		Schema:              schemaOf(gitLab),
		Drivers:             []string{"azure", "azure_v2", "filesystem", "gcs", "inmemory", "s3", "s3_v2", "s3aws"},
		StorageOptions:      config28.StorageOptions,
		Middleware:          map[string][]string{"storage": {"cloudfront", "googlecdn", "redirect", "urlcache"}},
		LogFormatters:       []string{"text", "json"},
		VersionMayHavePatch: true,
		WholeNames: []string{
			"S3_V2", "AZURE_V2", "CREDENTIALS_TYPE", "TENANT_ID", "CLIENT_ID", "MAX_RETRIES",
			"CHECKSUM_ALGORITHM", "CHECKSUM_DISABLED",
		},
	}
)

const stock28 = `
version: 0.1
storage:
  filesystem: {rootdirectory: /var/lib/registry}
  cache: {blobdescriptor: inmemory}
http: {addr: ":5000", headers: {X-Content-Type-Options: [nosniff]}}
health: {storagedriver: {enabled: true, interval: 10s, threshold: 3}}
log: {fields: {service: registry}}
`

const stock3 = `
version: 0.1
storage:
  filesystem: {rootdirectory: /var/lib/registry}
  cache: {blobdescriptor: inmemory}
  delete: {enabled: true}
  tag: {concurrencylimit: 5}
http: {addr: ":5000", debug: {addr: ":5001", prometheus: {enabled: true, path: /metrics}}}
health: {storagedriver: {enabled: true, interval: 10s, threshold: 3}}
log: {level: debug, fields: {service: registry, environment: development}}
`
