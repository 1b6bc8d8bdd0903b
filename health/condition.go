package health

import "time"

// Status says whether a condition holds. Unknown never passes for good news.
type Status string

// The values of Status.
const (
	True    Status = "True"
	False   Status = "False"
	Unknown Status = "Unknown"
)

// The types of condition.
const (
	PullReady                         = "PullReady"
	PushReady                         = "PushReady"
	HoldsImages                       = "HoldsImages"
	Draining                          = "Draining"
	InUse                             = "InUse"
	MaintenancePreconditionsSatisfied = "MaintenancePreconditionsSatisfied"
	RolloutSafe                       = "RolloutSafe"
)

// Condition is Kubernetes' record of one aspect of a thing's state.
type Condition struct {
	Type    string `json:"type"`
	Status  Status `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// LastTransitionTime is when Status last changed.
	LastTransitionTime time.Time `json:"lastTransitionTime"`
	// LastUpdateTime is when Reason or Message last changed. It is no heartbeat.
	LastUpdateTime time.Time `json:"lastUpdateTime"`
}
