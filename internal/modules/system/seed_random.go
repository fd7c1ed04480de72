package system

import (
	"context"
	"fmt"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules/files"
	"github.com/landfall-agent/landfall/internal/modules/module"
)

// RandomSeed seeds the kernel's random numbers.
var RandomSeed = module.Module{Name: "seed_random", List: module.InitList, Keys: "random_seed", Plan: planRandomSeed}

func planRandomSeed(p *module.Planner) []module.Job {
	config := p.RandomSeed
	if config == nil || config.Data == "" && len(config.Command) == 0 {
		return nil
	}
	run := func(ctx context.Context, m *module.Machine) error {
		if err := appendSeed(m, config.File, config.Data); err != nil || len(config.Command) == 0 {
			return err
		}
		if program := config.Command[0]; !m.HasTool(program) {
			if config.CommandRequired {
				return fmt.Errorf("random_seed.command needs %s, which is not installed: add it to the image", program)
			}
			m.Logf("%s is not installed, and is not required", program)
			return nil
		}
		return m.Spawn(ctx, bootstrap.Command{Argv: config.Command, Env: []string{"RANDOM_SEED_FILE=" + config.File}})
	}
	// As a script the command waits for the network, from which it may fetch a seed.
	return []module.Job{{Summary: "add a seed to " + config.File, Input: config, Script: len(config.Command) > 0, Run: run}}
}

func appendSeed(m *module.Machine, path, data string) error {
	if data == "" {
		return nil
	}
	place, err := m.Locate(path)
	if err != nil {
		return err
	}
	defer place.Close()
	if place.IsKernels() {
		return place.Write(data, 0, nil)
	}
	return files.AppendOnce(m, place, files.File{Path: path, Permissions: 0o600}, data, nil)
}
