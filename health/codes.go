package health

// Code names a kind of finding. Codes are stable: programs may match on them.
type Code string

// Codes about the config.
const (
	ConfigInvalid     Code = "config_invalid"
	ConfigIgnored     Code = "config_ignored"
	DriverUnsupported Code = "driver_unsupported"
	NotVerified       Code = "not_verified"
)

// Codes about reaching the store.
const (
	EndpointUnreachable Code = "endpoint_unreachable"
	EndpointTimeout     Code = "endpoint_timeout"
	EndpointNotStorage  Code = "endpoint_not_storage"
	TLSUntrusted        Code = "tls_untrusted"
	TLSMismatch         Code = "tls_mismatch"
	WrongRegion         Code = "wrong_region"
	WrongAddressing     Code = "wrong_addressing"
	BucketNotFound      Code = "bucket_not_found"
	RootInvalid         Code = "root_invalid"
)

// Codes about identity.
const (
	CredentialsMissing  Code = "credentials_missing"
	CredentialsRejected Code = "credentials_rejected"
	CredentialsExpired  Code = "credentials_expired"
	ClockSkew           Code = "clock_skew"
	AccessDenied        Code = "access_denied"
)

// Codes about using the store.
const (
	WriteOptionRejected  Code = "write_option_rejected"
	OperationUnsupported Code = "operation_unsupported"
	StorageFull          Code = "storage_full"
	StorageReadOnly      Code = "storage_read_only"
	DataCorrupt          Code = "data_corrupt"
	ImagesMissing        Code = "images_missing"
	RedirectBroken       Code = "redirect_broken"
	RedirectPrivate      Code = "redirect_private"
	StorageError         Code = "storage_error"
)

// Codes about the rest of the registry, and about the checks themselves.
const (
	AuthFileInvalid     Code = "auth_file_invalid"
	CertificateInvalid  Code = "certificate_invalid"
	CertificateExpiring Code = "certificate_expiring"
	SecretUnset         Code = "secret_unset"
	RedisUnreachable    Code = "redis_unreachable"
	UpstreamDown        Code = "upstream_down"
	CheckFailed         Code = "check_failed"
	CheckStale          Code = "check_stale"
)
