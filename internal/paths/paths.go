// Package paths owns the names of the places where the agent keeps things on a
// machine. Later releases must find what earlier ones left there.
package paths

// What outlasts a boot.
const (
	State    = "/var/lib/landfall"
	Journal  = State + "/journal"
	Platform = State + "/platform"
	Volumes  = State + "/volumes"
	Identity = State + "/identity"
	Logs     = "/var/log/landfall"
)

// What lasts for one boot.
const (
	Run   = "/run/landfall"
	Steps = Run + "/steps"
	// Sealed keeps the daemon from running until the next boot.
	Sealed = Run + "/sealed"
)
