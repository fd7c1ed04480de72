package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Apt sets up apt's mirrors, sources and settings.
var Apt = module.Module{Name: "apt_configure", List: module.ConfigList, Keys: "apt", Check: checkApt, Plan: planApt}

const aptSourcesDir = "/etc/apt/sources.list.d"

func planApt(p *module.Planner) []module.Job {
	if p.Apt == nil && followsImageMirrors(p) {
		config := *p.Config
		config.Apt = &userdata.Apt{}
		p = &module.Planner{Config: &config, Env: p.Env, Omitted: p.Omitted}
	}
	if p.Apt == nil || p.Family() != module.Debian {
		return nil
	}
	var parts []string
	for _, part := range []struct {
		name  string
		given bool
	}{
		{"mirrors", rewritesSourcesList(p)},
		{"proxies", aptProxies(p.Apt) != ""},
		{"settings", p.Apt.Conf != ""},
		{"debconf selections", len(p.Apt.DebconfSelections) > 0},
		{"sources", len(p.Apt.Sources) > 0},
	} {
		if part.given {
			parts = append(parts, part.name)
		}
	}
	if len(parts) == 0 {
		return nil
	}
	return []module.Job{{Summary: "set up apt's " + strings.Join(parts, ", "), Input: p.Apt, Slow: true, Run: func(ctx context.Context, m *module.Machine) error { return configureApt(ctx, p, m) }}}
}

func checkApt(c *module.Checker) {
	if c.Apt == nil || c.Family() != module.Debian {
		return
	}
	if _, err := regexp.Compile(c.Apt.AddAptRepoMatch); err != nil {
		c.BadValue(&c.Apt.AddAptRepoMatch, "%v", err)
	}
	checkKey := func(key *string) {
		if _, err := dearmor(*key); *key != "" && err != nil {
			c.BadValue(key, "%v", err)
		}
	}
	for i := range c.Apt.Sources {
		checkKey(&c.Apt.Sources[i].Key)
	}
	for _, mirrors := range [][]userdata.AptMirror{c.Apt.Primary, c.Apt.Security} {
		for i := range mirrors {
			checkKey(&mirrors[i].Key)
		}
	}
}

func configureApt(ctx context.Context, p *module.Planner, m *module.Machine) error {
	// The proxies first, for what has to be installed on the way.
	if proxies := aptProxies(p.Apt); proxies != "" {
		if err := m.Ensure("/etc/apt/apt.conf.d/90cloud-init-aptproxy", proxies, 0o644); err != nil {
			return err
		}
	}
	if p.Apt.Conf != "" {
		if err := m.Ensure("/etc/apt/apt.conf.d/94cloud-init-config", p.Apt.Conf, 0o644); err != nil {
			return err
		}
	}
	if err := setSelections(ctx, m, p.Apt.DebconfSelections); err != nil {
		return err
	}
	if !rewritesSourcesList(p) && len(p.Apt.Sources) == 0 {
		return nil
	}

	mirrors, err := findMirrors(ctx, p, m)
	if err != nil {
		return err
	}
	if rewritesSourcesList(p) {
		if err := writeSourcesList(ctx, p, m, mirrors); err != nil {
			return err
		}
	}
	var errs []error
	for _, source := range p.Apt.Sources {
		if err := addAptSource(ctx, p, m, source, mirrors); err != nil {
			errs = append(errs, fmt.Errorf("apt source %s: %w", source.Name, err))
		}
	}
	if len(p.Apt.Sources) > 0 && !managesPackages(p) {
		errs = append(errs, apt{m}.update(ctx))
	}
	return errors.Join(errs...)
}

func aptProxies(config *userdata.Apt) string {
	var text strings.Builder
	for _, proxy := range [][2]string{{"http", config.Proxy}, {"http", config.HTTPProxy}, {"ftp", config.FTPProxy}, {"https", config.HTTPSProxy}} {
		if proxy[1] != "" {
			fmt.Fprintf(&text, "Acquire::%s::Proxy \"%s\";\n", proxy[0], strings.ReplaceAll(proxy[1], `"`, "%22"))
		}
	}
	return text.String()
}

func setSelections(ctx context.Context, m *module.Machine, sets []userdata.AptDebconf) error {
	if len(sets) == 0 {
		return nil
	}
	if err := (apt{m}).waitForLocks(ctx); err != nil {
		return err
	}
	sets = slices.SortedFunc(slices.Values(sets), func(a, b userdata.AptDebconf) int { return cmp.Compare(a.Name, b.Name) })
	texts := module.Mapped(sets, func(set userdata.AptDebconf) string { return module.Terminated(set.Selections) })
	return m.Feed(ctx, strings.Join(texts, ""), "debconf-set-selections")
}

func addAptSource(ctx context.Context, p *module.Planner, m *module.Machine, source userdata.AptSource, mirrors aptMirrors) error {
	// A key that its source names is trusted for that source alone.
	keyDir := aptTrustedDir
	if strings.Contains(source.Source, "$KEY_FILE") || strings.Contains(source.Source, "${KEY_FILE}") {
		keyDir = "/etc/apt/cloud-init.gpg.d"
	}
	name := cmp.Or(source.Filename, source.Name)
	keyFile, err := addAptKey(ctx, p, m, source.AptKey, path.Join(keyDir, strings.TrimSuffix(path.Base(name), path.Ext(name))+".gpg"))
	if err != nil || source.Source == "" {
		return err
	}
	vars := aptVars(p, mirrors)
	vars["KEY_FILE"] = keyFile
	line, err := userdata.Render(source.Source, vars)
	if err != nil {
		return err
	}

	isShortcut, err := regexp.MatchString(p.Apt.AddAptRepoMatch, line)
	if err != nil {
		return fmt.Errorf("add_apt_repo_match: %w", err)
	}
	if isShortcut && p.Apt.AddAptRepoMatch != "" && !isDeb822(line) {
		if err := Require(ctx, p, m, "add-apt-repository", "software-properties-common"); err != nil {
			return err
		}
		return m.WithRetries(ctx, "add-apt-repository", func(int) error {
			return m.Spawn(ctx, bootstrap.Command{Argv: []string{"add-apt-repository", "--no-update", line}})
		})
	}

	if !path.IsAbs(name) {
		name = path.Join(aptSourcesDir, name)
	}
	if isDeb822(line) {
		return m.Ensure(strings.TrimSuffix(name, ".sources")+".sources", module.Terminated(line), 0o644)
	}
	return m.Update(strings.TrimSuffix(name, ".list")+".list", 0o644, func(text string) string {
		if !source.Append {
			text = ""
		}
		return module.WithLines(text, module.Terminated(line))
	})
}
