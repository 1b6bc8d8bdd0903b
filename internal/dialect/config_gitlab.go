package dialect

// GitLab's rules are those of its registry 4.39.
var configGitLab = Config{
	Schema:  schemaOf(gitLab),
	Drivers: []string{"azure", "azure_v2", "filesystem", "gcs", "inmemory", "s3", "s3_v2", "s3aws"},
	StorageOptions: map[string][]string{
		"cache":       {"blobdescriptor", "layerinfo"},
		"delete":      {"enabled"},
		"maintenance": {"readonly", "uploadpurging"},
		"redirect":    {"disable", "exceptions", "expirydelay"},
	},
	StorageMiddleware: map[string]Middleware{
		"cloudfront": cloudFront, "redirect": redirect, "urlcache": {},
		"googlecdn": {Required: []string{"baseurl", "privatekey", "keyname"}, Durations: []string{"duration", "updatefrequency"}},
	},
	Lists:           ListsPadded,
	InlinesGroups:   true,
	ForgivesInlined: true,
	WholeNames: []string{
		"S3_V2", "AZURE_V2",
		"CHECKSUM_ALGORITHM", "CHECKSUM_DISABLED", "STORAGE_CLASS", "REDUCED_REDUNDANCY", "BUCKET_OWNER_FULL_CONTROL",
		"CREDENTIALS_TYPE", "TENANT_ID", "CLIENT_ID", "CLIENT_SECRET", "DEFAULT_CREDENTIALS", "SHARED_KEY",
		"MAX_RETRIES", "RETRY_DELAY", "MAX_RETRY_DELAY", "RETRY_TRY_TIMEOUT", "DEBUG_LOG", "DEBUG_LOG_EVENTS",
		"API_POOL_INITIAL_INTERVAL", "API_POOL_MAX_INTERVAL", "API_POOL_MAX_ELAPSED_TIME",
		"PROJECT_ID", "PRIVATE_KEY", "PRIVATE_KEY_ID", "CLIENT_EMAIL", "AUTH_URI", "TOKEN_URI",
		"AUTH_PROVIDER_X509_CERT_URL", "CLIENT_X509_CERT_URL",
		"MIN_URL_VALIDITY", "DEFAULT_URL_VALIDITY", "DRY_RUN",
	},
	VersionMayHavePatch:  true,
	ReadOnlyStopsPurging: true,
	OwnKeys: []string{
		"storage.s3_v2", "storage.azure_v2",
		"storage.s3.pathstyle", "storage.s3.objectownership", "storage.s3.maxretries", "storage.s3.maxrequestspersecond",
		"storage.s3.parallelwalk", "storage.s3.checksum_algorithm", "storage.s3.checksum_disabled",
		"storage.azure.legacyrootprefix", "storage.azure.trimlegacyrootprefix",
		"storage.gcs.parallelwalk", "storage.gcs.universe_domain",
		"storage.redirect.exceptions", "storage.redirect.expirydelay",
	},
	// GitLab's chart writes these.
	QuietKeys:      []string{"compatibility", "http.tls.minimumTLS", "http.debug.tls.minimumTLS"},
	QuietVariables: []string{"REGISTRY_FF_"},
}

// gitLabSections returns the top-level settings that GitLab's registry adds or has in a shape of its own.
func gitLabSections() []*Field {
	level := func(key string) *Field { return choice(key, "error", "warn", "info", "debug", "trace") }
	all := []*Field{
		level("loglevel"),
		section("log",
			level("level"), choice("formatter", "text", "json"), choice("output", "stdout", "stderr"), parameters("fields"),
			section("accesslog", boolean("disabled"), choice("formatter", "text", "json")),
		),
		gitLabDatabase(),
		section("redis", append(grouped("REDISCOMMON", gitLabRedis()...),
			section("cache", gitLabRedis()...), section("ratelimiter", gitLabRedis()...), section("loadbalancing", gitLabRedis()...),
		)...),
		section("gc",
			boolean("disabled"), boolean("noidlebackoff"), duration("maxbackoff"), duration("errorcooldownperiod"),
			duration("transactiontimeout"), duration("reviewafter"),
			section("blobs", boolean("disabled"), duration("interval"), duration("storagetimeout")),
			section("manifests", boolean("disabled"), duration("interval")),
		),
		section("reporting", section("sentry", boolean("enabled"), text("dsn"), text("environment"))),
		section("profiling",
			section("stackdriver", boolean("enabled"), text("service"), text("serviceversion"), text("projectid"), text("keyfile")),
		),
		section("rate_limiter",
			boolean("enabled"),
			sections("limiters",
				text("name"), text("description"), boolean("log_only"), integer("precedence"), section("match", text("type")),
				section("limit", integer("rate"), text("period"), integer("burst")),
				section("action", field("warn_threshold", Number), text("warn_action"), text("hard_action")),
			),
		),
	}
	for _, f := range all {
		f.in(gitLab)
	}
	return all
}

func gitLabDatabase() *Field {
	enabled := field("enabled", Boolean)
	enabled.OneOf = []string{"true", "false", "prefer"}
	return section("database",
		enabled, text("host"), integer("port"), text("user"), text("password"), text("dbname"), text("primary"),
		text("sslmode"), text("sslcert"), text("sslkey"), text("sslrootcert"),
		duration("connecttimeout"), duration("draintimeout"), boolean("preparedstatements"),
		section("pool", integer("maxidle"), integer("maxopen"), duration("maxlifetime"), duration("maxidletime")),
		section("backgroundmigrations", boolean("enabled"), integer("maxjobretries"), duration("jobinterval")),
		section("loadbalancing",
			boolean("enabled"), texts("hosts"), text("nameserver"), integer("port"), text("record"), duration("replicacheckinterval"),
		),
		section("metrics", boolean("enabled"), duration("interval"), duration("leaseduration")),
	)
}

func gitLabRedis() []*Field {
	return []*Field{
		boolean("enabled"), text("addr"), text("mainname"), text("username"), text("password"), integer("db"),
		text("sentinelusername"), text("sentinelpassword"),
		duration("dialtimeout"), duration("readtimeout"), duration("writetimeout"),
		section("tls", boolean("enabled"), boolean("insecure")),
		section("pool", integer("size"), duration("maxlifetime"), duration("idletimeout")),
	}
}
