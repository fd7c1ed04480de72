package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/packages"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// SaltMinion sets up Salt's minion.
var SaltMinion = module.Module{Name: "salt_minion", List: module.FinalList, Keys: "salt_minion", Plan: planSaltMinion}

func planSaltMinion(p *module.Planner) []module.Job {
	config := p.SaltMinion
	if config == nil {
		return nil
	}
	run := func(ctx context.Context, m *module.Machine) error {
		if err := packages.Install(ctx, p, m, userdata.Package{Name: config.PackageName}); err != nil {
			return err
		}
		err := errors.Join(
			writeYAML(m, path.Join(config.ConfigDir, "minion"), config.Conf, 0o644),
			writeYAML(m, path.Join(config.ConfigDir, "grains"), config.Grains, 0o644),
			writeSaltKeys(m, config))
		if err != nil {
			return err
		}
		var conf map[string]any
		if _ = json.Unmarshal([]byte(config.Conf), &conf); conf["file_client"] != "local" { // there may be no conf
			return m.Manage(ctx, config.ServiceName, module.Units.Enable, module.Units.Restart)
		}
		// Without a master there is nothing for the daemon to do.
		if err := m.Manage(ctx, config.ServiceName, module.Units.Disable, module.Units.Stop); err != nil {
			return err
		}
		m.Progress("salt-call state.apply")
		if err := m.Spawn(ctx, bootstrap.Command{Argv: []string{"salt-call", "--local", "state.apply"}}); err != nil {
			return fmt.Errorf("salt-call: %w", err)
		}
		return nil
	}
	return []module.Job{{Summary: "set up Salt's minion", Input: config, Slow: true, Run: run}}
}

func writeSaltKeys(m *module.Machine, config *userdata.SaltMinion) error {
	if config.PublicKey == "" || config.PrivateKey == "" {
		return nil
	}
	dir := config.PKIDir
	if dir == "" {
		if dir = path.Join(config.ConfigDir, "pki/minion"); !m.Exists(dir) {
			dir = path.Dir(dir)
		}
	}
	if err := m.MakeDir(dir, 0o700, nil); err != nil {
		return err
	}
	return errors.Join(m.WriteFile(path.Join(dir, "minion.pub"), config.PublicKey, 0o644), m.WriteFile(path.Join(dir, "minion.pem"), config.PrivateKey, 0o600))
}
