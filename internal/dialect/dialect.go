// Package dialect holds what differs between registry versions, as data.
package dialect

import (
	"fmt"
	"regexp"
)

// Dialect is one registry version's rules. Code asks for a rule, never for a version.
type Dialect struct {
	// Name is the value of --registry, without a patch number.
	Name string

	Config     Config
	Services   Services
	Filesystem Filesystem
	S3         S3
	GCS        GCS
	Azure      Azure
}

// The known dialects.
var (
	V28 = &Dialect{
		Name: "distribution:2.8", Config: config28, Services: services28,
		Filesystem: filesystem28, S3: s3V28, GCS: gcs28, Azure: azure28,
	}
	V30 = &Dialect{
		Name: "distribution:3.0", Config: config30, Services: services30,
		Filesystem: filesystem30, S3: s3V30, GCS: gcs30, Azure: azure30,
	}
	V31 = &Dialect{
		Name: "distribution:3.1", Config: config31, Services: services31,
		Filesystem: filesystem31, S3: s3V31, GCS: gcs31, Azure: azure31,
	}
	GitLab = &Dialect{
		Name: "gitlab", Config: configGitLab, Services: servicesGitLab,
		Filesystem: filesystemGitLab, S3: s3GitLab, GCS: gcsGitLab, Azure: azureGitLab,
	}
)

// All lists the dialects, Distribution's oldest first.
var All = []*Dialect{V28, V30, V31, GitLab}

var withPatch = regexp.MustCompile(`^(distribution:\d+\.\d+)\.\d+$`)

// Parse returns the dialect that a value of --registry names.
func Parse(name string) (*Dialect, error) {
	minor := withPatch.ReplaceAllString(name, "$1")
	for _, d := range All {
		if d.Name == minor {
			return d, nil
		}
	}
	return nil, fmt.Errorf("unknown registry %q: use distribution:2.8, distribution:3.0, distribution:3.1 or gitlab", name)
}
