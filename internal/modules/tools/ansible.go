package tools

import (
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/packages"
)

// Ansible installs Ansible and runs playbooks.
var Ansible = module.Module{Name: "ansible", List: module.FinalList, Keys: "ansible", Plan: planAnsible}

func planAnsible(p *module.Planner) []module.Job {
	config := p.Ansible
	if config == nil {
		return nil
	}
	summary := "install Ansible and run " + module.Counted(len(config.Pulls)+len(config.Controller.Runs), "playbook", "playbooks")
	// A script, since nothing says that a playbook is safe to run twice.
	return []module.Job{{Summary: summary, Input: config, Script: true, Run: func(ctx context.Context, m *module.Machine) error { return runAnsible(ctx, p, m) }}}
}

func runAnsible(ctx context.Context, p *module.Planner, m *module.Machine) error {
	config := p.Ansible
	var env []string
	if config.ConfigFile != "" {
		env = append(env, "ANSIBLE_CONFIG="+config.ConfigFile)
	}
	program := "ansible"
	if config.InstallMethod == "pip" && config.RunUser != "" {
		user, ok := m.Account(ctx, config.RunUser)
		if !ok {
			return fmt.Errorf("ansible.run_user: there is no user %s; add it to users", config.RunUser)
		}
		program = path.Join(user.Home, ".local/bin/ansible")
		env = append(env, "PATH="+path.Dir(program)+":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	}
	if err := installAnsible(ctx, p, m, program); err != nil {
		return err
	}
	run := func(what string, command bootstrap.Command) error {
		m.Progress(what)
		command.User, command.Env = config.RunUser, env
		if err := m.Spawn(ctx, command); err != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
		return nil
	}

	for i, action := range config.Galaxy.Actions {
		if err := run(fmt.Sprintf("galaxy action %d", i+1), module.AsCommand(action)); err != nil {
			return err
		}
	}
	for _, pull := range config.Pulls {
		argv := slices.Concat([]string{"ansible-pull", "--url=" + pull.URL}, module.LongOptions(pull.Options), pull.Playbooks)
		if err := run("ansible-pull "+module.Listed(pull.Playbooks), bootstrap.Command{Argv: argv}); err != nil {
			return err
		}
	}
	for _, repository := range config.Controller.Repositories {
		if m.Exists(path.Join(repository.Path, ".git")) {
			continue // from an earlier attempt
		}
		if err := run("git clone to "+repository.Path, bootstrap.Command{Argv: []string{"git", "clone", "--", repository.Source, repository.Path}}); err != nil {
			return err
		}
	}
	for _, playbook := range config.Controller.Runs {
		argv := append([]string{"ansible-playbook", playbook.Playbook}, module.LongOptions(playbook.Options)...)
		if err := run("ansible-playbook "+playbook.Playbook, bootstrap.Command{Argv: argv, Dir: playbook.Dir}); err != nil {
			return err
		}
	}
	return nil
}

func installAnsible(ctx context.Context, p *module.Planner, m *module.Machine, program string) error {
	config := p.Ansible
	if config.InstallMethod == "distro" || m.HasTool(program) {
		return packages.Require(ctx, p, m, program, config.PackageName)
	}
	if err := packages.Require(ctx, p, m, "pip3", "python3-pip"); err != nil {
		return err
	}
	argv := []string{"python3", "-m", "pip", "install"}
	if config.RunUser != "" {
		argv = append(argv, "--user")
	}
	// In the environment, since an older pip refuses the option.
	install := bootstrap.Command{Argv: append(argv, "--", config.PackageName), User: config.RunUser, Env: []string{"PIP_BREAK_SYSTEM_PACKAGES=1"}}
	return m.WithRetries(ctx, "pip install", func(int) error { return m.Spawn(ctx, install) })
}
