package dialect

// Config is how a version reads its file and variables.
type Config struct{}

var (
	config28     = Config{}
	config30     = Config{}
	config31     = Config{}
	configGitLab = Config{}
)
