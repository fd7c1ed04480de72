package userdata

import (
	"time"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// Landfall is the landfall key.
type Landfall struct {
	Platform      string              `key:"platform" is:"image" doc:"The platform to use without identifying it. Read from the image's settings only."`
	Deadline      time.Duration       `key:"deadline" default:"30m" doc:"A node that is not ready by then is failed. Nothing is killed."`
	RandomIsBlank bool                `key:"random_is_blank" doc:"Whether a device full of random bytes counts as blank."`
	Volumes       []Volume            `key:"volumes" is:"vital" doc:"Filesystems that are mounted before anything can write there."`
	Secrets       []Secret            `key:"secrets" is:"vital" doc:"The secrets that come from a file or a command on the machine. A name that is not listed here comes from the controller."`
	Steps         []Step              `key:"steps" doc:"Work of your own, by default in order and after cloud-config's."`
	Overrides     map[string]Override `key:"overrides" doc:"Changes to built-in steps, by name."`
	Checks        []Check             `key:"checks" doc:"Tests that must pass for the node to be ready."`
	Teardown      []Teardown          `key:"teardown" doc:"Work to do before a drain or shutdown."`
	OnPreemption  string              `key:"on_preemption" enum:"warn|drain" default:"warn" doc:"What follows the platform's notice that it will take the machine back."`
	Controller    Controller          `key:"controller" doc:"Where the node reports."`
	Health        Health              `key:"health" doc:"An HTTP answer for load balancers that is 200 only while the node is ready."`
	Coder         Coder               `key:"coder" doc:"The Coder workspace whose startup log shows the boot."`

	overridePlaces map[string]yamltree.Place
}

// Values of Landfall.OnPreemption.
const (
	PreemptionWarn  = "warn"
	PreemptionDrain = "drain"
)

// Job is what steps and teardown steps have in common.
type Job struct {
	Name    string            `key:"name" is:"required" doc:"A unique name without a slash."`
	Run     Command           `key:"run" is:"required" doc:"A shell script that stops at its first error, or a list that is run directly."`
	User    string            `key:"user" is:"line" doc:"The user to run as. The default is root."`
	Dir     string            `key:"dir" is:"line" doc:"The working directory. ~ and relative paths start at the home."`
	Env     map[string]string `key:"env" doc:"Environment variables."`
	Secrets map[string]string `key:"secrets" doc:"Environment variables that hold secrets, as VARIABLE: name of the secret."`
	// Timeout is zero when not given.
	Timeout time.Duration `key:"timeout" doc:"How long one attempt may take."`
}

// Step is an entry of landfall.steps.
type Step struct {
	Job
	Per string `key:"per" enum:"instance|boot|change|volume|image" default:"instance" doc:"How often the step runs."`
	// Volume names a volume or a mounts entry. It is always set with PerVolume.
	Volume      string `key:"volume" doc:"The volume that keeps the record of a step with per: volume."`
	OnInterrupt string `key:"on_interrupt" enum:"retry|fail" default:"retry" doc:"What follows a crash in mid-step."`
	Background  bool   `key:"background" doc:"Whether readiness and later steps go on without it."`
	Retries     int    `key:"retries" doc:"How many more attempts follow a failure."`
	// After is nil when not given; see Order.
	After *[]string `key:"after" doc:"What the step follows: other steps, packages or cloud-config. Without this key it follows cloud-config and every step above it."`
	Lock  string    `key:"lock" doc:"Steps with the same lock never overlap. packages is the lock of the package manager."`
}

// Teardown is an entry of landfall.teardown.
type Teardown struct{ Job }

// Override changes a built-in step. A nil field changes nothing.
type Override struct {
	Per        *string        `key:"per" enum:"instance|boot|change|image" doc:"How often the step runs."`
	Background *bool          `key:"background" doc:"Whether readiness and later steps go on without it."`
	Timeout    *time.Duration `key:"timeout" doc:"How long one attempt may take."`
	Retries    *int           `key:"retries" doc:"How many more attempts follow a failure."`
}

// Check is an entry of landfall.checks. It has one of HTTP, TCP, Unit and Run.
type Check struct {
	Name    string            `key:"name" is:"required" doc:"A unique name without a slash."`
	HTTP    string            `key:"http" is:"line" doc:"A URL that must answer without an error status."`
	TCP     string            `key:"tcp" is:"line" doc:"A host:port that must accept a connection."`
	Unit    string            `key:"unit" is:"line" doc:"A systemd unit that must be active. A name without a type is a service."`
	Run     Command           `key:"run" doc:"A script, or a list, that must succeed."`
	User    string            `key:"user" is:"line" doc:"The user that run runs as."`
	Secrets map[string]string `key:"secrets" doc:"Environment variables of run that hold secrets, as VARIABLE: name of the secret."`
	// Timeout is zero when not given.
	Timeout time.Duration `key:"timeout" doc:"How long one try may take."`
}

// PerImage is the frequency of work that is done once for the root filesystem.
const PerImage = "image"

// Health is landfall.health.
type Health struct {
	Listen string `key:"listen" is:"line" doc:"The address to answer at, such as :8099 or 127.0.0.1:8099. Nothing listens without it."`
}
