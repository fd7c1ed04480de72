package userdata

import (
	"cmp"
	"maps"
	"net"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

const maxNameLength = 100

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// checkName checks the name of a volume, step or check. Names become file
// names and command arguments.
func (d *decoder) checkName(name *string) {
	switch {
	case strings.Contains(*name, "/"):
		d.invalid(name, "cannot hold a slash, which marks the built-in steps")
	case strings.Trim(*name, ". ") == "", (*name)[0] == '-', len(*name) > maxNameLength, strings.ContainsFunc(*name, unicode.IsControl):
		d.invalid(name, "must be one line of up to %d bytes that is not all dots and does not start with a dash", maxNameLength)
	}
}

// claim reports a value that an earlier entry has too.
func (d *decoder) claim(taken map[string]yamltree.Place, value string, at yamltree.Place, what string) {
	if first, ok := taken[value]; ok && value != "" {
		d.refuse(at, yamltree.CodeDuplicate, "has the same %s as %s on line %d", what, first.Key, first.Line)
		return
	}
	taken[value] = at
}

func uniqueNames[T any](d *decoder, entries []T, name func(*T) *string) {
	taken := map[string]yamltree.Place{}
	for i := range entries {
		d.claim(taken, *name(&entries[i]), d.places[name(&entries[i])], "name")
	}
}

func (l *Landfall) finish(d *decoder) {
	if l.Deadline == 0 {
		d.invalid(&l.Deadline, "must be above zero")
	}
	l.overridePlaces = d.entryPlaces[&l.Overrides]
	uniqueNames(d, l.Volumes, func(v *Volume) *string { return &v.Name })
	l.warnOfRandomDisks(d)
	uniqueNames(d, l.Secrets, func(s *Secret) *string { return &s.Name })
	uniqueNames(d, l.Steps, func(s *Step) *string { return &s.Name })
	checkCircles(d, l.Steps)
	uniqueNames(d, l.Checks, func(c *Check) *string { return &c.Name })
	uniqueNames(d, l.Teardown, func(t *Teardown) *string { return &t.Name })
}

// UnusedOverrides warns of each override that seems to have missed the step it is for.
func (l *Landfall) UnusedOverrides(steps, modules []string) Findings {
	var r yamltree.Report
	for _, name := range sortedKeys(l.Overrides) {
		// The image's overrides are for whatever user-data may come.
		at := l.overridePlaces[name]
		if at.Origin == yamltree.FromUser && !slices.Contains(steps, name) && (yamltree.Nearest(name, steps) != "" || !isIdle(name, steps, modules)) {
			r.Warnf(at, yamltree.CodeUnknownName, "no built-in step has this name, so nothing is changed%s",
				cmp.Or(yamltree.DidYouMean(name, steps), "; 'agent plan' lists them"))
		}
	}
	return r.Findings()
}

// isIdle reports whether name is of a kind of step that has no work here.
func isIdle(name string, steps, modules []string) bool {
	switch kind, rest, _ := strings.Cut(name, "/"); kind {
	case "cloud-config":
		return slices.Contains(modules, rest)
	case "script":
		return !slices.ContainsFunc(steps, func(step string) bool { return strings.HasPrefix(step, "script/") })
	}
	return false
}

func (j *Job) finish(d *decoder) {
	d.checkName(&j.Name)
	if strings.TrimSpace(j.Run.Script) == "" && (len(j.Run.Argv) == 0 || j.Run.Argv[0] == "") {
		d.invalid(&j.Run, "names nothing to run")
	}
	if j.User != "" {
		d.checkAccountName(j.User, d.places[&j.User])
	}
	for _, name := range sortedKeys(j.Env) {
		if !isVariableName(name) || strings.Contains(j.Env[name], "\x00") {
			d.invalid(&j.Env, "a variable's name has only letters, digits and underscores, and its value has no NUL byte")
		}
	}
	d.checkSecretVariables(&j.Secrets, j.Env)
}

func isVariableName(name string) bool {
	const letters, digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_", "0123456789"
	return strings.IndexAny(name, letters) == 0 && strings.Trim(name, letters+digits) == ""
}

func (c *Check) finish(d *decoder) {
	d.checkName(&c.Name)
	kinds := 0
	for _, given := range []bool{c.HTTP != "", c.TCP != "", c.Unit != "", !c.Run.IsZero()} {
		if given {
			kinds++
		}
	}
	if kinds != 1 {
		d.invalid(c, "needs exactly one of http, tcp, unit and run")
	}
	if u, err := url.Parse(c.HTTP); c.HTTP != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		d.invalid(&c.HTTP, "must be a URL such as http://127.0.0.1:8080/healthz")
	}
	if c.TCP != "" && !isHostPort(c.TCP) {
		d.invalid(&c.TCP, "must be host:port, such as 127.0.0.1:5432")
	}
	// As for systemctl, a name without a type is a service's.
	types := strings.Fields(".service .socket .target .mount .automount .swap .timer .path .device .slice .scope")
	if c.Unit != "" && !slices.Contains(types, path.Ext(c.Unit)) {
		c.Unit += ".service"
	}
	if c.User != "" && c.Run.IsZero() {
		d.Warnf(d.places[&c.User], yamltree.CodeNoEffect, "only a check with run has a user")
	}
	if len(c.Secrets) > 0 && c.Run.IsZero() {
		d.invalid(&c.Secrets, "only a check with run has variables; use run, for example with curl")
	}
	d.checkSecretVariables(&c.Secrets, nil)
}

func (h *Health) finish(d *decoder) {
	if h.Listen != "" && !isHostPort(h.Listen) {
		d.invalid(&h.Listen, `must be an address with a port, such as ":8099" or "127.0.0.1:8099"`)
	}
}

func isHostPort(address string) bool {
	host, port, err := net.SplitHostPort(address)
	number, portErr := strconv.ParseUint(port, 10, 16)
	return err == nil && portErr == nil && number > 0 && !strings.ContainsAny(host, "/ ")
}

func (c *Config) finish(d *decoder) {
	c.SystemKeys.check(d)
	c.StorageKeys.check(d)
	c.resolveAccounts(d)
	c.AccountKeys.check(d)
	c.resolveModules(d)
	c.checkVolumeReferences(d, c.nameVolumes(d))
	checkAfter(d, c.Landfall.Steps, c.Landfall.Steps)
	c.Landfall.checkSecretSources(d)
}

// nameVolumes names the mounts entries, and returns the names of all that a
// step can keep its record on.
func (c *Config) nameVolumes(d *decoder) []string {
	var names []string
	paths, taken := map[string]yamltree.Place{}, map[string]bool{}
	for i := range c.Landfall.Volumes {
		v := &c.Landfall.Volumes[i]
		d.claim(paths, v.Path, d.places[&v.Path], "path")
		names, taken[v.Name] = append(names, v.Name), true
	}
	repeats := map[string]int{}
	for i := range c.Mounts {
		m := &c.Mounts[i]
		base := strings.ReplaceAll(strings.Trim(m.Path, "/"), "/", "-")
		if m.Type == "swap" {
			base = "swap-" + path.Base(m.Device)
		} else if base == "" {
			base = "rootfs"
		}
		for m.Name = base; taken[m.Name]; repeats[base]++ {
			m.Name = base + "-" + strconv.Itoa(repeats[base]+2)
		}
		taken[m.Name] = true
		if m.Type != "swap" {
			d.claim(paths, m.Path, d.places[m], "path")
			names = append(names, m.Name)
		}
	}
	return names
}

func (c *Config) checkVolumeReferences(d *decoder, volumes []string) {
	known := "there is none in landfall.volumes or mounts"
	if len(volumes) > 0 {
		known = "the volumes are " + yamltree.Brief(strings.Join(volumes, ", "))
	}
	for i := range c.Landfall.Steps {
		step := &c.Landfall.Steps[i]
		at := d.places[&step.Volume]
		switch {
		case step.Volume != "" && !slices.Contains(volumes, step.Volume):
			d.refuse(at, yamltree.CodeUnknownName, "no volume is named %s; %s", step.Volume, known)
		case step.Volume == "" && step.Per == PerVolume && len(volumes) == 1:
			step.Volume = volumes[0]
		case step.Volume == "" && step.Per == PerVolume:
			d.refuse(at, yamltree.CodeMissingKey, "is required with per: volume; %s", known)
		}
	}
}
