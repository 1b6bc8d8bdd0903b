package dialect

// Azure is how a version's Azure driver behaves.
type Azure struct{}

var (
	azure28     = Azure{}
	azure30     = Azure{}
	azure31     = Azure{}
	azureGitLab = Azure{}
)
