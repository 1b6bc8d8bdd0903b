package dialect

// Services is how a version treats auth, TLS, Redis, proxying and its own health checks.
type Services struct{}

var (
	services28     = Services{}
	services30     = Services{}
	services31     = Services{}
	servicesGitLab = Services{}
)
