package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/packages"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Puppet sets up Puppet's agent.
var Puppet = module.Module{Name: "puppet", List: module.FinalList, Keys: "puppet", Plan: planPuppet}

const puppetInstaller = "https://raw.githubusercontent.com/puppetlabs/install-puppet/main/install.sh"

func planPuppet(p *module.Planner) []module.Job {
	if p.Puppet == nil {
		return nil
	}
	return []module.Job{{Summary: "set up Puppet's agent", Input: p.Puppet, Slow: true, Run: func(ctx context.Context, m *module.Machine) error { return setUpPuppet(ctx, p, m) }}}
}

func setUpPuppet(ctx context.Context, p *module.Planner, m *module.Machine) error {
	config := p.Puppet
	if config.Install {
		if err := installPuppet(ctx, p, m); err != nil {
			return err
		}
	}
	// Puppet's own packages keep it off the PATH.
	program := "/opt/puppetlabs/bin/puppet"
	if config.InstallType != "aio" && (m.HasTool("puppet") || !m.Exists(program)) {
		program = "puppet"
	}
	if err := configurePuppet(ctx, p, m, program); err != nil {
		return err
	}
	service := "puppet.service"
	if state, err := m.Unit(ctx, "puppet-agent.service"); err == nil && state.Load != "not-found" {
		service = "puppet-agent.service"
	}
	if config.StartService {
		if err := m.Manage(ctx, service, module.Units.Enable); err != nil {
			return err
		}
	}
	if config.Exec {
		m.Progress("puppet agent")
		err := m.Spawn(ctx, bootstrap.Command{Argv: append([]string{program, "agent"}, config.ExecArgs...)})
		// With these options, 2 says that changes were made and none failed.
		detailed := slices.ContainsFunc(config.ExecArgs, func(arg string) bool { return arg == "--test" || arg == "-t" || arg == "--detailed-exitcodes" })
		if err != nil && (!detailed || !module.ExitedWith(err, 2)) {
			return fmt.Errorf("puppet agent: %w", err)
		}
	}
	if config.StartService {
		return m.Manage(ctx, service, module.Units.Start)
	}
	return nil
}

func installPuppet(ctx context.Context, p *module.Planner, m *module.Machine) error {
	config := p.Puppet
	if config.InstallType == "aio" {
		args := slices.Concat(optionIfSet("-v", config.Version), optionIfSet("-c", config.Collection))
		if config.Cleanup {
			args = append(args, "--cleanup")
		}
		return runInstaller(ctx, m, "Puppet", cmp.Or(config.InstallURL, puppetInstaller), 6, args)
	}
	err := packages.Install(ctx, p, m, userdata.Package{Name: cmp.Or(config.PackageName, "puppet-agent"), Version: config.Version})
	if err != nil && config.PackageName == "" && ctx.Err() == nil && !errors.Is(err, bootstrap.ErrInterrupted) {
		m.Logf("%v; trying the package puppet", err)
		err = packages.Install(ctx, p, m, userdata.Package{Name: "puppet", Version: config.Version})
	}
	return err
}

func configurePuppet(ctx context.Context, p *module.Planner, m *module.Machine, program string) error {
	config := p.Puppet
	if len(config.Conf.Sections) == 0 && config.Conf.CACert == "" && config.CSRAttributes == "" {
		return nil
	}
	printed, err := m.Capture(ctx, "", program, "config", "print", "config", "ssldir", "csr_attributes")
	if err != nil {
		return err
	}
	paths := map[string]string{"config": config.ConfFile, "ssldir": config.SSLDir, "csr_attributes": config.CSRAttributesPath}
	for line := range strings.Lines(printed) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " = ")
		paths[name] = cmp.Or(paths[name], value)
	}
	if paths["config"] == "" || paths["ssldir"] == "" || paths["csr_attributes"] == "" {
		return errors.New("puppet does not say where its files are: give conf_file, ssl_dir and csr_attributes_path")
	}

	if len(config.Conf.Sections) > 0 {
		if err := m.Update(paths["config"], 0o644, func(text string) string { return withPuppetSettings(p, m, text) }); err != nil {
			return err
		}
	}
	if config.Conf.CACert != "" {
		var owner *durable.Owner
		if user, ok := m.Account(ctx, "puppet"); ok && config.InstallType != "aio" {
			owner = &durable.Owner{UID: user.UID}
		}
		if err := m.MakeDir(paths["ssldir"], 0o771, owner); err != nil {
			return err
		}
		if err := m.WriteFileAs(path.Join(paths["ssldir"], "certs/ca.pem"), config.Conf.CACert, 0o644, owner); err != nil {
			return err
		}
	}
	// It may hold the password for automatic signing.
	return writeYAML(m, paths["csr_attributes"], config.CSRAttributes, 0o640)
}

func withPuppetSettings(p *module.Planner, m *module.Machine, text string) string {
	for _, section := range p.Puppet.Conf.Sections {
		settings, _ := section.Value.(userdata.Settings)
		for _, setting := range settings {
			var value string
			switch given := setting.Value.(type) {
			case bool:
				value = strconv.FormatBool(given)
			case string:
				value = given
			case []string:
				value = strings.Join(given, ",")
			default:
				continue
			}
			if setting.Key == "certname" {
				value = strings.ToLower(strings.NewReplacer("%f", p.Names(m.PlatformNames()).FQDN, "%i", m.Env.Instance.ID).Replace(value))
			}
			text = withINISetting(text, section.Key, setting.Key, strings.Join(strings.Fields(value), " "))
		}
	}
	return text
}

// withINISetting sets a key in one section, and leaves all other lines as they are.
// As in puppet.conf, what comes before any heading is in main.
func withINISetting(text, section, key, value string) string {
	setting := key + " = " + value + "\n"
	lines := slices.Collect(strings.Lines(module.Terminated(text)))
	current, end := "main", -1
	for i, line := range lines {
		line = strings.TrimSpace(line)
		if heading, ok := strings.CutPrefix(line, "["); ok {
			current, _, _ = strings.Cut(heading, "]")
		}
		if current != section || line == "" || line[0] == '#' {
			continue
		}
		if name, _, _ := strings.Cut(line, "="); strings.TrimSpace(name) == key {
			lines[i] = setting
			return strings.Join(lines, "")
		}
		end = i + 1
	}
	if end < 0 {
		return module.Terminated(text) + "[" + section + "]\n" + setting
	}
	return strings.Join(slices.Insert(lines, end, setting), "")
}
