package packages

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/modules/files"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

type aptMirrors struct {
	primary, security       string
	primaryKey, securityKey userdata.AptKey
}

// rewritesSourcesList is false where nothing asks for it, so that an image keeps
// the mirrors that it came with.
func rewritesSourcesList(p *module.Planner) bool {
	config := p.Apt
	return !config.PreserveSourcesList && (followsImageMirrors(p) || p.Gives(&config.PreserveSourcesList) ||
		config.SourcesList != "" || len(config.Primary) > 0 || len(config.Security) > 0 || len(config.DisableSuites) > 0)
}

// AptDistro is "ubuntu" or "debian".
func AptDistro(p *module.Planner) string {
	if p.Distro.Is("ubuntu") {
		return "ubuntu"
	}
	return "debian"
}

func aptVars(p *module.Planner, mirrors aptMirrors) map[string]any {
	vars := map[string]any{"RELEASE": p.Distro.Codename, "codename": p.Distro.Codename}
	for name, value := range map[string]string{"mirror": mirrors.primary, "primary": mirrors.primary, "security": mirrors.security} {
		vars[name], vars[strings.ToUpper(name)] = value, value
	}
	return vars
}

func findMirrors(ctx context.Context, p *module.Planner, m *module.Machine) (aptMirrors, error) {
	arch, err := m.Capture(ctx, "", "dpkg", "--print-architecture")
	if err != nil {
		return aptMirrors{}, err
	}
	arch = strings.TrimSpace(arch)
	arches := func(mirror userdata.AptMirror) []string { return mirror.Arches }
	primary, security := forArch(p.Apt.Primary, arch, arches), forArch(p.Apt.Security, arch, arches)
	mirrors := aptMirrors{
		primary: resolveMirror(ctx, p, m, primary, "mirror"), primaryKey: primary.AptKey,
		security: resolveMirror(ctx, p, m, security, "security-mirror"), securityKey: security.AptKey,
	}

	image := forArch(p.SystemInfo.PackageMirrors, arch, func(mirror userdata.PackageMirror) []string { return mirror.Arches })
	usualPrimary, usualSecurity := "https://deb.debian.org/debian", "https://deb.debian.org/debian-security"
	if AptDistro(p) == "ubuntu" {
		usualPrimary, usualSecurity = "http://archive.ubuntu.com/ubuntu", "http://security.ubuntu.com/ubuntu"
		if arch != "amd64" {
			usualPrimary, usualSecurity = "http://ports.ubuntu.com/ubuntu-ports", "http://ports.ubuntu.com/ubuntu-ports"
		}
	}
	if mirrors.security = cmp.Or(mirrors.security, mirrors.primary); mirrors.security == "" {
		mirrors.security = cmp.Or(searchMirrors(ctx, image.Search.Security, p.Env.Instance), image.Failsafe.Security, usualSecurity)
	}
	if mirrors.primary == "" {
		mirrors.primary = cmp.Or(searchMirrors(ctx, image.Search.Primary, p.Env.Instance), image.Failsafe.Primary, usualPrimary)
	}
	return mirrors, nil
}

// forArch returns the item for arch, or else the default one, or else zero.
func forArch[T any](items []T, arch string, arches func(T) []string) T {
	var fallback T
	for _, item := range items {
		if slices.Contains(arches(item), arch) {
			return item
		}
		if slices.Contains(arches(item), "default") {
			fallback = item
		}
	}
	return fallback
}

// resolveMirror returns a mirror's URI, or the first of its candidates whose
// host has an address.
func resolveMirror(ctx context.Context, p *module.Planner, m *module.Machine, mirror userdata.AptMirror, label string) string {
	if mirror.URI != "" {
		return mirror.URI
	}
	candidates := slices.Clone(mirror.Search)
	if mirror.SearchDNS {
		domains := []string{".localdomain", ""}
		if _, own, ok := strings.Cut(p.Names(m.PlatformNames()).FQDN, "."); ok {
			domains = slices.Insert(domains, 0, "."+own)
		}
		for _, domain := range domains {
			candidates = append(candidates, fmt.Sprintf("http://%s-%s%s/%[1]s", AptDistro(p), label, domain))
		}
	}
	for _, candidate := range candidates {
		if resolves(ctx, candidate) {
			return candidate
		}
	}
	return ""
}

func resolves(ctx context.Context, address string) bool {
	parsed, err := url.Parse(address)
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, err = net.DefaultResolver.LookupHost(ctx, parsed.Hostname())
	return err == nil
}

func writeSourcesList(ctx context.Context, p *module.Planner, m *module.Machine, mirrors aptMirrors) error {
	primaryKey, err := addAptKey(ctx, p, m, mirrors.primaryKey, aptTrustedDir+"/primary.gpg")
	if err != nil {
		return fmt.Errorf("apt.primary: %w", err)
	}
	securityKey, err := addAptKey(ctx, p, m, mirrors.securityKey, aptTrustedDir+"/security.gpg")
	if err != nil {
		return fmt.Errorf("apt.security: %w", err)
	}

	distro := AptDistro(p)
	vars := aptVars(p, mirrors)
	vars["primary_key"], vars["security_key"] = primaryKey, securityKey
	file := aptSourcesDir + "/" + distro + ".sources"
	var text string
	switch {
	case p.Apt.SourcesList != "":
		text, err = userdata.Render(p.Apt.SourcesList, vars)
	case p.Distro.ID == "ubuntu" && cmp.Or(p.Distro.Version, "24.04") < "23.10" && !m.Exists(file):
		text, err = files.Render(p, m, files.Template{Name: "sources.list.ubuntu", Vars: vars, BuiltIn: oneLineSources(p.Distro.Codename, mirrors)})
	default:
		builtIn := standardSources(distro, p.Distro.Codename, mirrors, primaryKey, securityKey)
		text, err = files.Render(p, m, files.Template{Name: "sources.list." + distro + ".deb822", Vars: vars, BuiltIn: builtIn})
	}
	if err != nil {
		return fmt.Errorf("cannot make apt's sources list: %w", err)
	}
	text = withoutSuites(text, p.Apt.DisableSuites, p.Distro.Codename)

	const oneLineFile = "/etc/apt/sources.list"
	if !isDeb822(text) {
		return m.Ensure(oneLineFile, text, 0o644)
	}
	if err := m.Ensure(file, text, 0o644); err != nil || !m.Exists(oneLineFile) {
		return err
	}
	if distro == "debian" {
		return m.Remove(oneLineFile)
	}
	return m.Ensure(oneLineFile, "# The distribution's sources are in "+file+".\n", 0o644)
}

func standardSources(distro, release string, mirrors aptMirrors, primaryKey, securityKey string) string {
	types, components := "deb deb-src", "main"
	if distro == "ubuntu" {
		types, components = "deb", "main universe restricted multiverse"
	}
	primaryKey = cmp.Or(primaryKey, "/usr/share/keyrings/"+distro+"-archive-keyring.gpg")
	stanza := func(uri, suites, key string) string {
		return module.AsLines("Types: "+types, "URIs: "+uri, "Suites: "+suites, "Components: "+components, "Signed-By: "+key)
	}
	return stanza(mirrors.primary, fmt.Sprintf("%s %[1]s-updates %[1]s-backports", release), primaryKey) + "\n" +
		stanza(mirrors.security, release+"-security", cmp.Or(securityKey, primaryKey))
}

// oneLineSources are Ubuntu's up to 23.04, with a line for each that scripts expect to edit.
func oneLineSources(release string, mirrors aptMirrors) string {
	var text strings.Builder
	for _, suite := range [][2]string{{mirrors.primary, ""}, {mirrors.primary, "-updates"}, {mirrors.primary, "-backports"}, {mirrors.security, "-security"}} {
		for _, components := range []string{"main restricted", "universe", "multiverse"} {
			fmt.Fprintf(&text, "deb %s %s %s\n# deb-src %[1]s %[2]s %[3]s\n", suite[0], release+suite[1], components)
		}
	}
	return text.String()
}

func isDeb822(text string) bool {
	return module.HoldsLines(text, "Types:") || module.HoldsLines(text, "URIs:")
}

// withoutSuites applies disable_suites to sources in either of apt's formats.
func withoutSuites(text string, disable []string, release string) string {
	disabled := module.Mapped(disable, func(suite string) string {
		switch suite {
		case "release":
			return release
		case "updates", "backports", "security", "proposed":
			return release + "-" + suite
		}
		return strings.NewReplacer("$RELEASE", release, "${RELEASE}", release).Replace(suite)
	})
	isDisabled := func(suite string) bool { return slices.Contains(disabled, suite) }

	var result strings.Builder
	if !isDeb822(text) {
		for line := range strings.Lines(text) {
			if isDisabled(suiteOf(line)) {
				result.WriteString("# disable_suites: ")
			}
			result.WriteString(line)
		}
		return result.String()
	}
	for _, stanza := range strings.SplitAfter(text, "\n\n") {
		result.WriteString(stanzaWithout(stanza, isDisabled))
	}
	return result.String()
}

// suiteOf returns the suite of a line such as "deb [OPTIONS] URI SUITE main".
func suiteOf(line string) string {
	if before, rest, ok := strings.Cut(line, " ["); ok {
		_, after, _ := strings.Cut(rest, "]")
		line = before + after
	}
	if fields := strings.Fields(line); len(fields) > 2 && strings.HasPrefix(fields[0], "deb") {
		return fields[2]
	}
	return ""
}

// stanzaWithout drops a stanza that is left without suites, which apt rejects.
func stanzaWithout(stanza string, isDisabled func(string) bool) string {
	var result strings.Builder
	for line := range strings.Lines(stanza) {
		if suites, ok := strings.CutPrefix(line, "Suites:"); ok {
			kept := slices.DeleteFunc(strings.Fields(suites), isDisabled)
			if len(kept) == 0 {
				return ""
			}
			line = "Suites: " + strings.Join(kept, " ") + "\n"
		}
		result.WriteString(line)
	}
	return result.String()
}
