package risk

import (
	"fmt"
	"strings"

	"github.com/registrygate/registry-gate/internal/dialect"
)

// Dialect returns the rules of a version such as 2.8.3, v3.1.1+amd64, distribution:3.0 or gitlab.
func Dialect(version string) (*dialect.Dialect, error) {
	number, _, _ := strings.Cut(bare(version), "+")
	number, _, _ = strings.Cut(number, "-")
	for _, name := range []string{version, "distribution:" + number} {
		if d, err := dialect.Parse(name); err == nil {
			return d, nil
		}
	}
	return nil, fmt.Errorf("the gate cannot try a config as version %q: it knows 2.8, 3.0, 3.1 and gitlab", version)
}
