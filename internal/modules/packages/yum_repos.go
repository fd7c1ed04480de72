package packages

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// YumRepos adds repositories for dnf and yum.
var YumRepos = module.Module{
	Name:  "yum_add_repo",
	List:  module.ConfigList,
	Keys:  "yum_repos",
	Check: checkYumRepos,
	Plan:  planYumRepos,
}

func planYumRepos(p *module.Planner) []module.Job {
	if len(p.YumRepos) == 0 || p.Family() != module.RedHat {
		return nil
	}
	run := func(_ context.Context, m *module.Machine) error {
		var errs []error
		for _, repo := range p.YumRepos {
			if !slices.ContainsFunc([]string{"baseurl", "metalink", "mirrorlist"}, func(key string) bool { return hasSetting(repo.Settings, key) }) {
				m.Warnf("repo_incomplete", "yum repository %s is left out: it needs baseurl, metalink or mirrorlist", repo.ID)
				continue
			}
			errs = append(errs, addRepo(m, p.YumRepoDir, strings.ReplaceAll(repo.ID, " ", "-"), repo.Settings))
		}
		return errors.Join(errs...)
	}
	ids := module.Mapped(p.YumRepos, func(repo userdata.YumRepo) string { return repo.ID })
	return []module.Job{{Summary: "add the repositories " + module.Listed(ids), Input: p.YumRepos, Run: run}}
}

func isRepoID(id string) bool { return !strings.ContainsAny(id, "/[]\n") }

const repoIDFault = "a repository's id cannot have a slash or a bracket"

func checkYumRepos(c *module.Checker) {
	for i := range c.YumRepos {
		if !isRepoID(c.YumRepos[i].ID) {
			c.BadValue(&c.YumRepos[i], repoIDFault)
		}
	}
}

// addRepo leaves a file that exists alone, as cloud-init does.
func addRepo(m *module.Machine, dir, id string, settings userdata.Settings) error {
	if !isRepoID(id) {
		return fmt.Errorf("%q cannot be a repository's id", id)
	}
	file := path.Join(dir, id+".repo")
	if m.Exists(file) {
		m.Logf("%s exists, and stays as it is", file)
		return nil
	}
	return m.WriteFile(file, repoText(id, settings), 0o644)
}

func repoText(id string, settings userdata.Settings) string {
	lines := module.Mapped(settings, func(setting userdata.Setting) string { return repoKey(setting.Key) + "=" + iniValue(setting.Value) })
	return "[" + id + "]\n" + module.AsLines(lines...)
}

func repoKey(key string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(key)), "-", "_")
}

func hasSetting(settings userdata.Settings, key string) bool {
	return slices.ContainsFunc(settings, func(setting userdata.Setting) bool { return repoKey(setting.Key) == key })
}

// iniValue indents every line but the first, so that it stays part of the value.
func iniValue(value any) string {
	var text string
	switch value := value.(type) {
	case bool:
		text = map[bool]string{false: "0", true: "1"}[value]
	case string:
		text = value
	case []string:
		text = strings.Join(value, "\n")
	}
	return strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n\t")
}
