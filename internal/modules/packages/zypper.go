package packages

import (
	"context"
	"errors"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Zypper sets up zypper's repositories and settings.
var Zypper = module.Module{
	Name:  "zypper_add_repo",
	List:  module.ConfigList,
	Keys:  "zypper",
	Check: checkZypper,
	Plan:  planZypper,
}

func planZypper(p *module.Planner) []module.Job {
	config := p.Zypper
	if config == nil || len(config.Repos) == 0 && len(config.Config) == 0 || p.Family() != module.SUSE {
		return nil
	}
	run := func(_ context.Context, m *module.Machine) error {
		dir := "/etc/zypp/repos.d"
		var errs []error
		for _, setting := range config.Config {
			value := iniValue(setting.Value)
			switch setting.Key {
			case "configdir":
				m.Warnf("zypper_configdir", "zypper.config.configdir is not applied: zypper's settings cannot be moved")
				continue
			case "reposdir":
				dir = value
			}
			errs = append(errs, m.Update("/etc/zypp/zypp.conf", 0o644, func(text string) string {
				return module.WithAssignment(module.WithLines(text, "[main]\n"), setting.Key, value)
			}))
		}
		for _, repo := range config.Repos {
			errs = append(errs, addRepo(m, dir, strings.ReplaceAll(repo.ID, " ", "_"), zypperSettings(repo)))
		}
		return errors.Join(errs...)
	}
	summary := "set up zypper, with " + module.Counted(len(config.Repos), "repository", "repositories")
	return []module.Job{{Per: userdata.PerBoot, Summary: summary, Input: config, Run: run}}
}

func checkZypper(c *module.Checker) {
	if c.Zypper == nil {
		return
	}
	for i := range c.Zypper.Repos {
		if !isRepoID(c.Zypper.Repos[i].ID) {
			c.BadValue(&c.Zypper.Repos[i].ID, repoIDFault)
		}
	}
}

func zypperSettings(repo userdata.ZypperRepo) userdata.Settings {
	settings := append(userdata.Settings{{Key: "baseurl", Value: repo.BaseURL}}, repo.Settings...)
	for _, key := range []string{"enabled", "autorefresh"} {
		if !hasSetting(settings, key) {
			settings = append(settings, userdata.Setting{Key: key, Value: true})
		}
	}
	return settings
}
