package dialect

// GCS is how a version's GCS driver behaves.
type GCS struct{}

var (
	gcs28     = GCS{}
	gcs30     = GCS{}
	gcs31     = GCS{}
	gcsGitLab = GCS{}
)
