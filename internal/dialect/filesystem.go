package dialect

// Filesystem is how a version's filesystem driver behaves.
type Filesystem struct {
	// SyncsDirectory is set when a small write goes through a temporary file, a rename and an fsync of the directory.
	SyncsDirectory bool
}

var (
	filesystem28     = Filesystem{}
	filesystem30     = Filesystem{}
	filesystem31     = Filesystem{SyncsDirectory: true}
	filesystemGitLab = Filesystem{}
)
