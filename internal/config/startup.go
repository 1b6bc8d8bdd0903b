package config

import (
	"fmt"

	"github.com/registrygate/registry-gate/internal/dialect"
)

// checkVersion judges the file's own version, which no variable can supply.
func (l *loader) checkVersion(v Value) {
	switch {
	case v.refusedBelow(0) || v.Text() == "0.1":
	case v.Text() == "":
		l.add(v.Invalid("the file has no version", "add the line version: 0.1; no variable can stand in for it"))
	default:
		l.add(v.Invalid(fmt.Sprintf("version must be 0.1, not %s", safeName(v.Text())), "write version: 0.1"))
	}
}

func (l *loader) checkStartup(*Config) {}

func (l *loader) checkStorageOptions(*Config) {}

func detect(*element, map[string]string) *dialect.Dialect { return dialect.V31 }
