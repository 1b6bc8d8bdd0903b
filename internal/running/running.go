// Package running asks a gate that is in service for its conditions.
package running

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/storehttp"
)

// Condition returns one condition of the gate whose probe port is at address. If that gate lacks it, it is Unknown.
func Condition(ctx context.Context, address, kind string, timeout time.Duration) (health.Condition, error) {
	unknown := health.Condition{Type: kind, Status: health.Unknown}
	url := strings.TrimSuffix(strings.TrimRight(address, "/"), "/status") + "/status"
	code, body, err := storehttp.Get(ctx, storehttp.Options{Timeout: timeout, NoProxy: true}, url, 1<<20)
	if err != nil {
		return unknown, err
	}
	var status struct {
		Conditions []health.Condition `json:"conditions"`
	}
	if code != http.StatusOK || json.Unmarshal(body, &status) != nil || status.Conditions == nil {
		return unknown, fmt.Errorf("%s answered %d, and not with a gate's status", storehttp.Clean(url), code)
	}
	for _, c := range status.Conditions {
		if c.Type == kind && (c.Status == health.True || c.Status == health.False || c.Status == health.Unknown) {
			return c, nil
		}
	}
	return unknown, nil
}
