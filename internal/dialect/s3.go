package dialect

// S3 is how a version's S3 driver behaves.
type S3 struct{}

var (
	s3V28    = S3{}
	s3V30    = S3{}
	s3V31    = S3{}
	s3GitLab = S3{}
)
