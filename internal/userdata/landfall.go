package userdata

import (
	"time"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// Landfall is the landfall key.
type Landfall struct {
	Platform      string              `key:"platform" is:"image" doc:"The agent uses this platform without identifying it, and with 'none' it looks for no seed and no cloud. The key is read only from the image's settings and the kernel's command line."`
	Deadline      time.Duration       `key:"deadline" default:"30m" doc:"A node that is not ready after this long is failed. Nothing is killed, and the boot goes on."`
	RandomIsBlank bool                `key:"random_is_blank" doc:"If true, a disk full of random bytes counts as blank and may be formatted, as a new EBS volume can need. Set it only where no disk holds encryption without a header."`
	Volumes       []Volume            `key:"volumes" is:"vital" doc:"A volume is a filesystem that is mounted before anything can write to its path. An entry of 'mounts' is a volume too, named after its path: /home/dev is 'home-dev'."`
	Secrets       []Secret            `key:"secrets" is:"vital" doc:"A secret that is listed here comes from a file or a command on the machine. Any other secret comes from the controller."`
	Steps         []Step              `key:"steps" doc:"A step is a piece of your own provisioning, with its own record and log. By default the steps run in order, after cloud-config."`
	Overrides     map[string]Override `key:"overrides" doc:"An override changes a built-in step, by the name that 'agent plan' shows, such as 'cloud-config/runcmd'."`
	Checks        []Check             `key:"checks" doc:"A check must pass for the node to be ready. It has one of 'http', 'tcp', 'unit' and 'run'. Checks start after the last step and repeat every 5 seconds, and two failures in a row make a ready node degraded."`
	Teardown      []Teardown          `key:"teardown" doc:"Teardown steps run in order during a drain, and for up to 5 minutes at shutdown, while the volumes are still mounted."`
	OnPreemption  string              `key:"on_preemption" enum:"warn|drain" default:"warn" doc:"When the platform gives notice that it will take a spot instance back, the agent warns of it. With 'drain' it also drains the node."`
	Controller    Controller          `key:"controller" doc:"The node reports to a controller if it has 'domain' or 'addresses', and 'token' or 'token_file'."`
	Health        Health              `key:"health" doc:"The node can answer a load balancer's HTTP requests, with 200 while it is ready and 503 otherwise."`
	Coder         Coder               `key:"coder" doc:"The node can show its boot in the startup log of a Coder workspace."`

	overridePlaces map[string]yamltree.Place
}

// Values of Landfall.OnPreemption.
const (
	PreemptionWarn  = "warn"
	PreemptionDrain = "drain"
)

// Job is what steps and teardown steps have in common.
type Job struct {
	Name    string            `key:"name" is:"required" doc:"The name is unique in its list, has no slash, and is at most 100 bytes long."`
	Run     Command           `key:"run" is:"required" doc:"A script goes to '/bin/sh -e', and so stops at its first error, unless it starts with '#!'. A list is run directly."`
	User    string            `key:"user" is:"line" doc:"The command runs as this user, or else as root."`
	Dir     string            `key:"dir" is:"line" doc:"The command starts in this directory. The default is the home of 'user', or '/' without one. Relative paths and '~' start at the home."`
	Env     map[string]string `key:"env" doc:"The command gets these environment variables."`
	Secrets map[string]string `key:"secrets" doc:"The command gets secrets as environment variables. For example, '{TOKEN: registry}' puts the secret 'registry' in 'TOKEN'."`
	// Timeout is zero when not given.
	Timeout time.Duration `key:"timeout" doc:"An attempt that takes longer is killed, with all that it started. There is no default."`
}

// Step is an entry of landfall.steps.
type Step struct {
	Job
	Per string `key:"per" enum:"instance|boot|change|volume|image" default:"instance" doc:"A step that is done runs again on a new instance ('instance'), at every boot ('boot'), on a new instance or when its 'run', 'env', 'dir' or 'user' is edited ('change'), only on a new volume ('volume'), or on a new root filesystem or when it is edited ('image')."`
	// Volume names a volume or a mounts entry. It is always set with PerVolume.
	Volume      string `key:"volume" doc:"The step waits for this volume. With 'per: volume' the step's record is kept there, and the step may leave the key out when there is only one volume."`
	OnInterrupt string `key:"on_interrupt" enum:"retry|fail" default:"retry" doc:"A step that a crash or a kill has cut short runs again, for up to three attempts in a row. With 'fail' it waits for 'agent retry' instead."`
	Background  bool   `key:"background" doc:"If true, neither readiness nor later steps wait for the step, and its failure is only a warning. That does not hold once another step names it in 'after'."`
	Retries     int    `key:"retries" doc:"A failed step gets this many more attempts, and by default none. The pause between them doubles from 1 second to 30."`
	// After is nil when not given; see Order.
	After *[]string `key:"after" doc:"The step starts once these steps have succeeded. The names 'packages' and 'cloud-config' stand for the packages and for all of cloud-config. Without this key, the step follows cloud-config and every step above it that is not in the background."`
	Lock  string    `key:"lock" doc:"Steps with the same lock never run at the same time. Give 'lock: packages' to a step that calls the package manager."`
}

// Teardown is an entry of landfall.teardown.
type Teardown struct{ Job }

// Override changes a built-in step. A nil field changes nothing.
type Override struct {
	Per        *string        `key:"per" enum:"instance|boot|change|image" doc:"The step runs as often as one of 'landfall.steps' with this 'per' does."`
	Background *bool          `key:"background" doc:"If true, neither readiness nor later steps wait for the step."`
	Timeout    *time.Duration `key:"timeout" doc:"An attempt that takes longer is killed. The default is 10 minutes, but scripts and steps that install packages have none."`
	Retries    *int           `key:"retries" doc:"A failed step gets this many more attempts."`
}

// Check is an entry of landfall.checks. It has one of HTTP, TCP, Unit and Run.
type Check struct {
	Name    string            `key:"name" is:"required" doc:"The name is unique in its list, has no slash, and is at most 100 bytes long."`
	HTTP    string            `key:"http" is:"line" doc:"This URL must answer with a status below 400. No redirect is followed, and no proxy is used."`
	TCP     string            `key:"tcp" is:"line" doc:"This 'host:port' must accept a connection."`
	Unit    string            `key:"unit" is:"line" doc:"This systemd unit must be active, and 'dockerd' means 'dockerd.service'. A service must have stayed up for 1 second, which doubles with each automatic restart up to 30."`
	Run     Command           `key:"run" doc:"This command must exit with 0."`
	User    string            `key:"user" is:"line" doc:"The command runs as this user, or else as root."`
	Secrets map[string]string `key:"secrets" doc:"The command gets secrets as environment variables, as a step does."`
	// Timeout is zero when not given.
	Timeout time.Duration `key:"timeout" doc:"A try that takes longer fails. The default is 5 seconds."`
}

// PerImage is the frequency of work that is done once for the root filesystem.
const PerImage = "image"

// Health is landfall.health.
type Health struct {
	Listen string `key:"listen" is:"line" doc:"The node answers at this address, such as ':8099' or '127.0.0.1:8099'. Nothing listens without it."`
}
