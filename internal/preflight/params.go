package preflight

import (
	"strconv"
	"strings"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
)

// checkLimit judges a bound on concurrent calls, which all drivers read alike.
func checkLimit(v config.Value) []health.Finding {
	_, err := strconv.ParseUint(v.Text(), 0, 64)
	if kind := v.Kind(); kind == config.Absent || kind == config.Null || kind == config.Int || (kind == config.String && err == nil) {
		return nil
	}
	return []health.Finding{v.Invalid(lastKey(v)+" is not a whole number", "give a number such as 100, or remove the key")}
}

// printedRoot reads rootdirectory as a driver does that formats whatever is there.
func printedRoot(v config.Value) (string, []health.Finding) {
	if v.Kind() != config.Null {
		return v.Text(), nil
	}
	return "<nil>", []health.Finding{v.Ignored(`the value is empty, so the registry keeps its images under the prefix "<nil>"`,
		"give a prefix, or remove the key to use none")}
}

// parsedBool reads a parameter that is a boolean, or text that Go's ParseBool knows.
func parsedBool(v config.Value, otherwise bool) (bool, []health.Finding) {
	if v.Kind() == config.Absent || v.Kind() == config.Null {
		return otherwise, nil
	}
	value, err := strconv.ParseBool(v.Text())
	if err != nil || (v.Kind() != config.Bool && v.Kind() != config.String) {
		return otherwise, []health.Finding{v.Invalid(lastKey(v)+" is not a boolean", "give true or false")}
	}
	return value, nil
}

func lastKey(v config.Value) string {
	return v.Setting()[strings.LastIndex(v.Setting(), ".")+1:]
}
