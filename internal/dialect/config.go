package dialect

// Config is how a version reads its file and variables, and what it checks in them when it starts.
type Config struct {
	// Schema is the whole file, as a Section.
	Schema *Field
	// Drivers are the storage drivers that the official build holds.
	Drivers []string
	// StorageOptions maps each key under storage that names no driver to the keys that are read below it.
	StorageOptions map[string][]string
	// StorageMiddleware is what the official build holds, by name. No build holds any other kind of middleware.
	StorageMiddleware map[string]Middleware
	// LogFormatters are the values that log.formatter may take, where the Schema does not say.
	LogFormatters []string
	// TraceExporters are the values that OTEL_TRACES_EXPORTER may take; nil if the variable is not read.
	TraceExporters []string

	// Lists says how a variable reaches into a list.
	Lists ListRule
	// InlinesGroups is set when a variable may leave out a field's Group.
	InlinesGroups bool
	// ForgivesInlined is set when such a variable is dropped, not fatal, if its value has the wrong type.
	ForgivesInlined bool
	// WholeNames are the parts of a variable's name that are not split at their underscores.
	WholeNames []string
	// FloatsNeedDot is set when 1e5 is text and no number.
	FloatsNeedDot bool
	// VersionMayHavePatch is set when REGISTRY_VERSION=2.8.3 is harmless.
	VersionMayHavePatch bool

	// RedirectNeedsDisable is set when storage.redirect without disable is fatal.
	RedirectNeedsDisable bool
	// ReadOnlyStopsPurging is set when read-only mode turns the upload purger off before its settings are read.
	ReadOnlyStopsPurging bool
	// PurgerTicks is set when the upload purger panics on an interval that is not positive.
	PurgerTicks bool
	// MetricsPathIsPattern is set when the metrics path must be a pattern of net/http as of Go 1.22.
	MetricsPathIsPattern bool

	// Stock holds the settings of the official image's built-in file; it is empty if there is no such file.
	Stock string
	// OwnKeys are dotted settings outside the Schema that tell this dialect from the one it could be taken for.
	OwnKeys []string
	// QuietKeys are dotted settings that are dropped with no warning, since a vendor's chart or build writes them.
	QuietKeys []string
	// QuietVariables are the beginnings of names that get no warning either.
	QuietVariables []string
}

// ListRule is what a version does with a variable that holds a list's index.
type ListRule int

// The rules for lists.
const (
	// ListsIgnored drops the variable.
	ListsIgnored ListRule = iota
	// ListsAppended takes an index up to the length, followed by a field. Anything else is fatal.
	ListsAppended
	// ListsPadded takes any index, with or without a field, and drops a variable that has none.
	ListsPadded
)

// Middleware says which options of a storage middleware are checked at start-up.
type Middleware struct {
	// Required options must be text, and Optional ones must be if present.
	Required, Optional []string
	// Durations must parse if they are text.
	Durations []string
	// URL names the option that must have a scheme and a host, and RSAKey the one that names a PKCS #1 key file.
	URL, RSAKey string
	// FiltersByAWS is set when ipfilteredby takes none, aws or awsregion.
	FiltersByAWS bool
}

var (
	cloudFront = Middleware{
		Required: []string{"baseurl", "privatekey", "keypairid"}, Optional: []string{"iprangesurl", "ipfilteredby"},
		Durations: []string{"duration", "updatefrequency"}, RSAKey: "privatekey", FiltersByAWS: true,
	}
	redirect = Middleware{Required: []string{"baseurl"}, URL: "baseurl"}
)

var (
	config28 = Config{
		Schema:  schemaOf(v28),
		Drivers: []string{"azure", "filesystem", "gcs", "inmemory", "oss", "s3", "s3aws", "swift"},
		StorageOptions: map[string][]string{
			"cache":       {"blobdescriptor", "layerinfo"},
			"delete":      {"enabled"},
			"maintenance": {"readonly", "uploadpurging"},
			"redirect":    {"disable"},
		},
		StorageMiddleware:    map[string]Middleware{"cloudfront": cloudFront, "redirect": redirect},
		LogFormatters:        []string{"text", "json", "logstash"},
		FloatsNeedDot:        true,
		VersionMayHavePatch:  true,
		RedirectNeedsDisable: true,
		Stock:                stock28,
		// Harbor's.
		QuietKeys:      []string{"redis.sentinelMasterSet", "redis.enableTLS", "redis.username"},
		QuietVariables: []string{"REGISTRY_HTPASSWD", "REGISTRY_REDIS_USERNAME"},
	}
	config30 = distribution3(v30)
	config31 = distribution3(v31)
)

func distribution3(v versions) Config {
	return Config{
		Schema:  schemaOf(v),
		Drivers: []string{"azure", "filesystem", "gcs", "inmemory", "s3", "s3aws"},
		StorageOptions: map[string][]string{
			"cache":       {"blobdescriptor", "blobdescriptorsize", "layerinfo"},
			"delete":      {"enabled"},
			"maintenance": {"readonly", "uploadpurging"},
			"redirect":    {"disable"},
			"tag":         {"concurrencylimit"},
		},
		StorageMiddleware: map[string]Middleware{
			"cloudfront": cloudFront, "redirect": redirect, "rewrite": {Optional: []string{"scheme", "host", "trimpathprefix"}},
		},
		LogFormatters:        []string{"text", "json", "logstash"},
		TraceExporters:       []string{"otlp", "console", "none"},
		Lists:                ListsAppended,
		InlinesGroups:        v == v31,
		RedirectNeedsDisable: true,
		PurgerTicks:          v == v31,
		MetricsPathIsPattern: true,
		Stock:                stock3,
		OwnKeys:              []string{"storage.tag", "storage.s3.forcepathstyle", "storage.azure.credentials", "auth.htpasswd"},
	}
}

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
