package dialect

// schemaOf returns the settings that version v reads.
func schemaOf(v versions) *Field {
	root := section("",
		field("version", Version),
		logSection().in(upstream),
		logLevel("loglevel").in(upstream),
		holding("storage", Plugin, parameters("")),
		holding("auth", Plugin, parameters("")),
		holding("middleware", Map, sections("", text("name"), boolean("disabled"), parameters("options"))),
		httpSection(),
		notificationsSection(),
		redis28().in(v28),
		redis3().strict().in(v30),
		redis3().in(v31),
		healthSection(),
		section("catalog", integer("maxentries")).in(upstream),
		section("tags", integer("maxtags")).in(v31),
		proxySection().in(upstream),
		validationSection(),
		section("policy", section("repository", texts("classes"))),
		section("compatibility", section("schema1", text("signingkeyfile").variable("TRUSTKEY"), boolean("enabled"))).in(v28),
		section("reporting",
			section("bugsnag", text("apikey"), text("releasestage"), text("endpoint")),
			section("newrelic", text("licensekey"), text("name"), boolean("verbose")),
		).in(v28),
	)
	root.Fields = append(root.Fields, gitLabSections()...)
	return root.keep(v)
}

func logLevel(key string) *Field {
	return choice(key, "error", "warn", "info", "debug")
}

func logSection() *Field {
	return section("log",
		section("accesslog", boolean("disabled"), boolean("proxyheaders").in(v31)),
		logLevel("level"),
		text("formatter"),
		parameters("fields"),
		boolean("reportcaller").in(v3),
		sections("hooks",
			boolean("disabled"), text("type"), texts("levels"),
			section("options",
				section("smtp", text("addr"), text("username"), text("password"), boolean("insecure")),
				text("from"), texts("to"),
			).variable("MAILOPTIONS"),
		),
	)
}

func httpSection() *Field {
	return section("http",
		text("addr"), text("net"), text("host"), text("prefix"), text("secret"),
		boolean("relativeurls"), duration("draintimeout"), headers("headers"),
		section("tls",
			text("certificate"), text("key"), texts("clientcas"), text("minimumtls"), texts("ciphersuites"),
			choice("clientauth",
				"request-client-cert", "require-any-client-cert", "verify-client-cert-if-given", "require-and-verify-client-cert",
			).exactCase().in(v3),
			section("letsencrypt", text("cachefile"), text("email"), texts("hosts"), text("directoryurl").in(v3)),
		),
		section("debug",
			text("addr"),
			section("prometheus", boolean("enabled"), text("path")),
			section("pprof", boolean("enabled")).in(gitLab),
			section("tls",
				boolean("enabled"), text("certificate"), text("key"), texts("clientcas"), text("minimumtls"),
			).in(gitLab),
		),
		section("http2", boolean("disabled")),
		section("h2c", boolean("enabled")).in(v3),
	)
}

func notificationsSection() *Field {
	return section("notifications",
		section("events", boolean("includereferences")).variable("EVENTCONFIG"),
		duration("fanouttimeout").in(gitLab),
		sections("endpoints",
			text("name"), boolean("disabled"), text("url"), headers("headers"),
			duration("timeout"), integer("threshold"), duration("backoff"),
			texts("ignoredmediatypes"), section("ignore", texts("mediatypes"), texts("actions")),
			integer("maxretries").in(gitLab), duration("queuepurgetimeout").in(gitLab), integer("queuesizelimit").in(gitLab),
		),
	)
}

func redis28() *Field {
	return section("redis",
		text("addr"), text("password"), integer("db"),
		duration("dialtimeout"), duration("readtimeout"), duration("writetimeout"),
		section("pool", integer("maxidle"), integer("maxactive"), duration("idletimeout")),
	)
}

func redis3() *Field {
	options := grouped("OPTIONS",
		texts("addrs"), text("clientname"), integer("db"), integer("protocol"), text("username"), text("password"),
		text("mastername"), text("sentinelusername"), text("sentinelpassword"),
		integer("maxretries"), duration("minretrybackoff"), duration("maxretrybackoff"),
		duration("dialtimeout"), duration("readtimeout"), duration("writetimeout"), boolean("contexttimeoutenabled"),
		boolean("poolfifo"), integer("poolsize"), duration("pooltimeout"),
		integer("minidleconns"), integer("maxidleconns"), integer("maxactiveconns"),
		duration("connmaxidletime"), duration("connmaxlifetime"),
		integer("maxredirects"), boolean("readonly"), boolean("routebylatency"), boolean("routerandomly"),
		boolean("disableidentity"), boolean("disableindentity").in(v30), text("identitysuffix"), boolean("unstableresp3"),
	)
	tls := section("tls",
		text("certificate").neverNull(), text("key").neverNull(), texts("clientcas").neverNull().in(v30), texts("rootcas").in(v31),
	).neverNull()
	return section("redis", append(options, tls)...)
}

func healthSection() *Field {
	return section("health",
		section("storagedriver", boolean("enabled"), duration("interval"), integer("threshold")),
		sections("file", text("file"), duration("interval"), integer("threshold")).variable("FILECHECKERS"),
		sections("http",
			text("uri"), headers("headers"), integer("statuscode"), duration("timeout"), duration("interval"), integer("threshold"),
		).variable("HTTPCHECKERS"),
		sections("tcp", text("addr"), duration("timeout"), duration("interval"), integer("threshold")).variable("TCPCHECKERS"),
		section("database", boolean("enabled"), duration("interval"), duration("timeout"), integer("threshold")).in(gitLab),
	)
}

func proxySection() *Field {
	return section("proxy",
		text("remoteurl"), text("username"), text("password"),
		section("exec", text("command"), duration("lifetime").optional()).optional().in(v3),
		duration("ttl").optional().in(v3),
		duration("cachewritetimeout").optional().in(v31),
		boolean("rangepassthrough").in(v31),
	)
}

func validationSection() *Field {
	return section("validation",
		boolean("enabled"), boolean("disabled"),
		section("manifests",
			section("urls", texts("allow"), texts("deny")),
			section("indexes",
				choice("platforms", "all", "none", "list"),
				sections("platformlist", text("architecture"), text("os")),
			).in(v3),
			integer("referencelimit").in(gitLab), integer("payloadsizelimit").in(gitLab),
		),
	)
}
