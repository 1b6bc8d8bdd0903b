package dialect

import (
	"slices"
	"strings"
)

// Services is how a version treats auth, TLS, Redis, proxying and its own health checks.
type Services struct {
	// TokenJWKS is set if auth.token knows jwks, signingalgorithms and autoredirectpath, and so can do without a bundle.
	TokenJWKS bool
	// TokenAnyKey is set if a bundle may hold other keys than RSA and ECDSA.
	TokenAnyKey bool

	// TLSVersions are the values of http.tls.minimumtls.
	TLSVersions []string
	// CipherSuites are the values of http.tls.ciphersuites.
	CipherSuites []string
	// CiphersUnreadAtTLS13 is set if a minimum of TLS 1.3 makes the list go unread, faults and all.
	CiphersUnreadAtTLS13 bool

	Redis Redis
}

// Redis is how a version reaches its cache.
type Redis struct {
	// AddrsIsList is set if the address is the list addrs, not the text addr.
	AddrsIsList bool
	// CAs is the key under redis.tls that lists CA files; empty if there is no such section.
	CAs string
	// CAsVerifyServer is set if those CAs turn TLS on and are trusted. Otherwise they are only loaded.
	CAsVerifyServer bool
	// HalfPairIsFatal is set if a client certificate without its key, or the reverse, stops the registry.
	HalfPairIsFatal bool
	// SparePasswordIsHarmless is set if a password does no harm with a server that asks for none.
	SparePasswordIsHarmless bool
	// ConnectOnly is set if the gate does not know how this version logs in.
	ConnectOnly bool
}

// SigningAlgorithms are the values of auth.token.signingalgorithms.
var SigningAlgorithms = strings.Fields("EdDSA HS256 HS384 HS512 RS256 RS384 RS512 ES256 ES384 ES512 PS256 PS384 PS512")

var (
	ciphers3 = strings.Fields(`
		TLS_AES_128_GCM_SHA256 TLS_AES_256_GCM_SHA384 TLS_CHACHA20_POLY1305_SHA256
		TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256 TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384
		TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256 TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA
		TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384 TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256
		TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA
		TLS_RSA_WITH_AES_128_GCM_SHA256 TLS_RSA_WITH_AES_256_GCM_SHA384
		TLS_RSA_WITH_AES_128_CBC_SHA TLS_RSA_WITH_AES_256_CBC_SHA TLS_RSA_WITH_3DES_EDE_CBC_SHA`)
	ciphers28 = slices.Concat(ciphers3, strings.Fields(`
		TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256 TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256 TLS_RSA_WITH_AES_128_CBC_SHA256
		TLS_ECDHE_ECDSA_WITH_RC4_128_SHA TLS_ECDHE_RSA_WITH_RC4_128_SHA TLS_RSA_WITH_RC4_128_SHA`))

	tlsVersions3  = []string{"tls1.2", "tls1.3"}
	tlsVersions28 = []string{"tls1.0", "tls1.1", "tls1.2", "tls1.3"}
)

var (
	services28 = Services{TLSVersions: tlsVersions28, CipherSuites: ciphers28}
	services30 = Services{
		TokenJWKS: true, TokenAnyKey: true, TLSVersions: tlsVersions3, CipherSuites: ciphers3, CiphersUnreadAtTLS13: true,
		Redis: Redis{AddrsIsList: true, CAs: "clientcas", HalfPairIsFatal: true, SparePasswordIsHarmless: true},
	}
	services31 = Services{
		TokenJWKS: true, TokenAnyKey: true, TLSVersions: tlsVersions3, CipherSuites: ciphers3, CiphersUnreadAtTLS13: true,
		Redis: Redis{AddrsIsList: true, CAs: "rootcas", CAsVerifyServer: true, SparePasswordIsHarmless: true},
	}
	// Where GitLab's rule is not known, the one that refuses least stands in.
	servicesGitLab = Services{
		TokenAnyKey: true, TLSVersions: tlsVersions28, CipherSuites: ciphers28, CiphersUnreadAtTLS13: true,
		Redis: Redis{ConnectOnly: true},
	}
)
