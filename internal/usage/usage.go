// Package usage says whether a registry is in use.
package usage

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/registrygate/registry-gate/health"
)

// isUse reports whether a reply was a successful manifest or blob request. Routes are named as the registry's metrics
// name their handlers.
func isUse(route, method string, status int) bool {
	switch route {
	case "manifest", "blob", "blob_upload", "blob_upload_chunk":
	default:
		return false
	}
	switch status {
	case http.StatusFound, http.StatusNotModified, http.StatusTemporaryRedirect:
		return true
	}
	return status/100 == 2 && !strings.EqualFold(method, http.MethodOptions)
}

// evidence is what is known about use.
type evidence struct {
	// used is a time at or after which there was use; zero if none is known.
	used time.Time
	// quietSince starts the unbroken stretch, up to now, that was watched and had no use.
	quietSince time.Time
}

// condition's messages hold no times or counts, so that the condition changes only with its meaning.
func (e evidence) condition(window time.Duration) health.Condition {
	switch {
	case time.Since(e.used) < window:
		return inUse(health.True, "RecentUse", fmt.Sprintf("a manifest or blob request succeeded within the last %s", short(window)))
	case time.Since(e.quietSince) >= window:
		return inUse(health.False, "NoRecentUse", fmt.Sprintf("no manifest or blob request succeeded within the last %s", short(window)))
	default:
		return inUse(health.Unknown, "WindowIncomplete", fmt.Sprintf("no use seen, but not yet watched for %s without a break", short(window)))
	}
}

// Unwatched is the condition of a registry whose use the gate has no way to see.
func Unwatched() health.Condition {
	return inUse(health.Unknown, "NotWatched", "to see use, give the gate --front, or set http.debug.addr and http.debug.prometheus.enabled")
}

// Pending is the condition before the watch has begun.
func Pending() health.Condition {
	return inUse(health.Unknown, "WindowIncomplete", "the watch begins once the verification has passed")
}

func inUse(status health.Status, reason, message string) health.Condition {
	return health.Condition{Type: health.InUse, Status: status, Reason: reason, Message: message}
}

// short writes 1h for 1h0m0s.
func short(d time.Duration) string {
	s := d.String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}
