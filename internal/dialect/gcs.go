package dialect

// GCS is how a version's GCS driver behaves.
type GCS struct {
	// Parameters are the keys that it reads.
	Parameters []string
	// Booleans are those of them that must be true or false.
	Booleans []string
	// DefaultCredentialTypes are the types of file that it accepts as Application Default Credentials.
	DefaultCredentialTypes []string
	// KeylessRedirects is set when it signs URLs without keyfile or credentials. Otherwise it streams.
	KeylessRedirects bool
	// LegacyAPI is set when it calls www.googleapis.com, and moves with copy in place of rewrite.
	LegacyAPI bool
	// SendsMD5 is set when small writes carry a checksum.
	SendsMD5 bool
	// Emulator is set when it follows STORAGE_EMULATOR_HOST, for all but upload sessions.
	Emulator bool
}

var gcsCredentialTypes = []string{
	"service_account", "authorized_user", "external_account", "external_account_authorized_user", "impersonated_service_account",
}

func gcsParameters(more ...string) []string {
	return append([]string{"bucket", "keyfile", "credentials", "rootdirectory", "chunksize", "maxconcurrency"}, more...)
}

var (
	gcs28 = GCS{
		Parameters:             gcsParameters(),
		DefaultCredentialTypes: []string{"service_account", "authorized_user"},
		LegacyAPI:              true,
	}
	gcs30 = GCS{
		Parameters:             gcsParameters("useragent"),
		DefaultCredentialTypes: gcsCredentialTypes,
		KeylessRedirects:       true,
		Emulator:               true,
	}
	gcs31 = GCS{
		Parameters:             gcsParameters("useragent"),
		DefaultCredentialTypes: gcsCredentialTypes,
		KeylessRedirects:       true,
		SendsMD5:               true,
		Emulator:               true,
	}
	gcsGitLab = GCS{
		Parameters:             gcsParameters("useragent", "universe_domain", "parallelwalk", "debug_log"),
		Booleans:               []string{"parallelwalk", "debug_log"},
		DefaultCredentialTypes: gcsCredentialTypes,
		KeylessRedirects:       true,
		SendsMD5:               true,
		Emulator:               true,
	}
)
