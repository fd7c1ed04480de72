package ssh

import (
	"context"
	"path"
	"slices"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// OwedRSAKey makes an RSA host key that an earlier release had put off.
var OwedRSAKey = module.Module{Name: "ssh", Plan: planRSAKey}

func wantsRSA(p *module.Planner) bool {
	return p.HostKeys == (userdata.HostKeys{}) && slices.Contains(p.SSHGenKeyTypes, "rsa")
}

// planRSAKey is for a machine whose ssh step was done by the first release, which
// made the RSA key later, and kept this file until it had.
func planRSAKey(p *module.Planner) []module.Job {
	const file = "rsa-key"
	if !wantsRSA(p) || p.Env.ReadFile(path.Join(module.StateDir, file)) != "due\n" {
		return nil
	}
	run := func(ctx context.Context, m *module.Machine) error {
		if err := addHostKeys(ctx, p, m, "rsa"); err != nil {
			return err
		}
		return m.Discard(file)
	}
	return []module.Job{{Part: "rsa", Per: userdata.PerBoot, Summary: "make the RSA host key", Run: run}}
}
