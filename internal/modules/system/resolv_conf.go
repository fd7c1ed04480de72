package system

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/files"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// ResolvConf writes /etc/resolv.conf.
var ResolvConf = module.Module{Name: "resolv_conf", List: module.InitList, Keys: "resolv_conf", Plan: planResolvConf}

func planResolvConf(p *module.Planner) []module.Job {
	if !p.ManageResolvConf || p.ResolvConf == nil {
		return nil
	}
	const file = "/etc/resolv.conf"
	run := func(_ context.Context, m *module.Machine) error {
		// On Debian and Ubuntu cloud-init skips the key. There the file is
		// mostly a resolver's link, and writing through it would not last.
		if target, err := os.Readlink(m.Path(file)); err == nil && p.Family() == module.Debian {
			m.Warnf("resolv_conf_managed", "resolv_conf is not applied, because %s is a link to %s: put name servers in the network configuration", file, target)
			return nil
		}
		text, err := files.RenderIfWritten(p, m, resolvConfTemplate(p.ResolvConf))
		if err != nil {
			return err
		}
		return m.Ensure(file, text, 0o644)
	}
	return []module.Job{{Summary: "write " + file, Input: p.ResolvConf, Run: run}}
}

func resolvConfTemplate(config *userdata.ResolvConf) files.Template {
	lines := module.Mapped(config.Nameservers, func(server string) string { return "nameserver " + server })
	add := func(keyword string, words ...string) {
		if text := strings.Join(words, " "); text != "" {
			lines = append(lines, keyword+" "+text)
		}
	}
	add("search", config.SearchDomains...)
	add("domain", config.Domain)
	add("sortlist", config.SortList...)
	var flags, values []string
	options := map[string]any{}
	for _, option := range config.Options {
		switch value := option.Value.(type) {
		case bool:
			if value {
				flags = append(flags, option.Key)
			}
		case string:
			value = strings.Join(strings.Fields(value), "")
			values, options[option.Key] = append(values, option.Key+":"+value), value
		}
	}
	slices.Sort(values)
	add("options", slices.Concat(flags, values)...)
	vars := map[string]any{"nameservers": config.Nameservers, "flags": flags, "options": options}
	// cloud-init's own template asks whether these are defined.
	if config.Domain != "" {
		vars["domain"] = config.Domain
	}
	for name, list := range map[string][]string{"searchdomains": config.SearchDomains, "sortlist": config.SortList} {
		if len(list) > 0 {
			vars[name] = list
		}
	}
	return files.Template{Name: "resolv.conf", Vars: vars, BuiltIn: module.AsLines(lines...)}
}
