package system

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/packages"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Rsyslog sets up rsyslog.
var Rsyslog = module.Module{
	Name:  "rsyslog",
	List:  module.InitList,
	Keys:  "rsyslog",
	Check: checkRsyslog,
	Plan:  planRsyslog,
}

func planRsyslog(p *module.Planner) []module.Job {
	config := p.Rsyslog
	if config == nil || !config.Install && len(config.Configs) == 0 && len(config.Remotes) == 0 {
		return nil
	}
	run := func(ctx context.Context, m *module.Machine) error {
		files, err := rsyslogFiles(config)
		if err != nil {
			return err
		}
		if config.Install {
			if err := packages.Require(ctx, p, m, config.CheckExe, config.Packages...); err != nil {
				return err
			}
		}
		for file, text := range files {
			if err := m.Ensure(file, text, 0o644); err != nil {
				return err
			}
		}
		switch {
		case len(files) == 0:
			return nil
		case config.ReloadCommand.IsZero():
			return m.RestartIfStarted(ctx, "rsyslog.service")
		}
		err = m.Spawn(ctx, module.AsCommand(config.ReloadCommand))
		if err == nil || ctx.Err() != nil || errors.Is(err, bootstrap.ErrInterrupted) {
			return err
		}
		m.Warnf("rsyslog_not_reloaded", "rsyslog's service_reload_command failed: %v", err)
		return nil
	}
	return []module.Job{{Summary: "set up rsyslog", Input: config, Slow: true, Run: run}}
}

func checkRsyslog(c *module.Checker) {
	if c.Rsyslog != nil {
		if _, err := rsyslogFiles(c.Rsyslog); err != nil {
			c.BadValue(&c.Rsyslog.Remotes, "%v", err)
		}
	}
}

// rsyslogFiles returns the text of each file, by path.
func rsyslogFiles(config *userdata.Rsyslog) (map[string]string, error) {
	files := map[string]string{}
	add := func(name, text string) {
		if name = cmp.Or(strings.TrimSpace(name), config.ConfigFilename); !path.IsAbs(name) {
			name = path.Join(config.ConfigDir, name)
		}
		files[name] += module.Terminated(text)
	}
	for _, entry := range config.Configs {
		add(entry.Filename, entry.Content)
	}
	for _, remote := range config.Remotes {
		rule, _, _ := strings.Cut(remote.Target, "#")
		words := strings.Fields(rule)
		switch len(words) {
		case 0:
			continue
		case 1:
			words = []string{"*.*", words[0]}
		case 2:
		default:
			return nil, fmt.Errorf("rsyslog remote %s is not like \"*.* @@HOST:PORT\"", remote.Name)
		}
		if !strings.HasPrefix(words[1], "@") {
			words[1] = "@" + words[1] // UDP
		}
		add("", fmt.Sprintf("%s %s # %s", words[0], words[1], strings.Join(strings.Fields(remote.Name), " ")))
	}
	return files, nil
}
