// Package ssh owns the modules for host keys and authorized keys, and sshd's settings.
package ssh

import (
	"context"
	"errors"
	"slices"

	"github.com/landfall-agent/landfall/internal/modules/module"
)

// Keys sets up the host keys, and the keys of the default user and root.
var Keys = module.Module{
	Name:  "ssh",
	List:  module.InitList,
	Keys:  "ssh_authorized_keys ssh_keys",
	Check: checkSSH,
	Plan:  planSSH,
}

func planSSH(p *module.Planner) []module.Job {
	grants := defaultGrants(p)
	summary := "set up the host keys"
	if here := grantsOn(p, "", grants); len(here) > 0 {
		summary += " and " + keysOf(here)
	}
	run := func(ctx context.Context, m *module.Machine) error {
		return errors.Join(setUpHostKeys(ctx, p, m), authorizeAll(ctx, p, m, grantsOn(p, "", grants)))
	}
	input := []any{p.HostKeys, p.SSHGenKeyTypes, grantsOn(p, "", grants)}
	return append([]module.Job{{Summary: summary, Input: input, Run: run}}, volumeGrantJobs(p, grants)...)
}

func checkSSH(c *module.Checker) {
	CheckKeys(c, c.SSHAuthorizedKeys)
	for i, kind := range c.SSHGenKeyTypes {
		if !slices.Contains(UsualHostKeys(), kind) {
			c.BadValue(&c.SSHGenKeyTypes[i], "no such key is made: the types are rsa, ecdsa and ed25519")
		}
	}
}
