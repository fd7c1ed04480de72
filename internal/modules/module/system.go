package module

import (
	"context"
	"syscall"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/volumes"
	"github.com/landfall-agent/landfall/systemd"
)

// System is all that a job does other than through its task or to files under its
// root, so that a test can run any job without root.
type System interface {
	Units
	Output(context.Context, host.Tool) (string, error)
	HasTool(name string) bool
	SetHostname(name string) error
	EditFstab(change func(lines []string) []string) error
}

// liveSystem is the machine that the agent runs on.
type liveSystem struct{ *systemd.Manager }

func (liveSystem) Output(ctx context.Context, tool host.Tool) (string, error) {
	return tool.Output(ctx)
}

func (liveSystem) HasTool(name string) bool { return host.HasTool(name) }

func (liveSystem) SetHostname(name string) error { return syscall.Sethostname([]byte(name)) }

func (liveSystem) EditFstab(change func([]string) []string) error { return volumes.EditFstab(change) }
