package main

import (
	"context"
	"os"

	"github.com/landfall-agent/landfall/agent"
	"github.com/landfall-agent/landfall/internal/cloudinit"
	"github.com/landfall-agent/landfall/internal/image/seal"
	"github.com/landfall-agent/landfall/internal/modules"
)

// cloudinitMain runs the binary as one of cloud-init's commands, if it was
// called by that name.
func cloudinitMain(name string, args []string) (code int, handled bool) {
	switch name {
	case "cloud-init":
		return cloudinit.Main(context.Background(), args, os.Stdout, os.Stderr, cloudinit.Agent{
			Daemon: cloudinitDaemon{newClient()}, StopDaemon: seal.StopDaemon, Plan: modules.Single, InStep: seal.InStep(),
		}), true
	case "cloud-init-per":
		return cloudinit.PerMain(context.Background(), args, os.Stdout, os.Stderr), true
	case "cloud-id":
		return cloudinit.IDMain(context.Background(), args, os.Stdout, os.Stderr), true
	}
	return 0, false
}

// cloudinitDaemon is the daemon as cloud-init's commands use it.
type cloudinitDaemon struct{ *agent.Client }

func (d cloudinitDaemon) Status(ctx context.Context) (agent.Status, error) { return readStatus(ctx, 0) }

func (d cloudinitDaemon) Hold(ctx context.Context, point string) error { return hold(ctx, point) }

func (d cloudinitDaemon) Apply(ctx context.Context) error {
	_, err := d.Client.Apply(ctx, agent.Apply{})
	return err
}
