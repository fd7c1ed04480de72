package system

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/packages"
)

// Locale sets the locale, and generates it if need be.
var Locale = module.Module{
	Name:  "locale",
	List:  module.ConfigList,
	Keys:  "locale",
	Check: checkLocale,
	Plan:  planLocale,
}

const debianLocaleFile = "/etc/default/locale"

func planLocale(p *module.Planner) []module.Job {
	locale := string(p.Locale)
	switch {
	case locale == "" && p.Family() == module.Debian:
		return []module.Job{{Summary: "set the locale to C.UTF-8, unless one is set", Run: ensureLocale}}
	case locale == "" || locale == "false":
		return nil
	case locale == "true" && p.Family() == module.Debian:
		locale = "C.UTF-8"
	case locale == "true":
		locale = "en_US.UTF-8"
	}
	run := func(ctx context.Context, m *module.Machine) error {
		if !isLocaleName(locale) {
			return fmt.Errorf("%q is not the name of a locale, such as en_US.UTF-8", locale)
		}
		file := "/etc/locale.conf"
		if p.Family() == module.Debian {
			file = debianLocaleFile
			if err := generateLocale(ctx, p, m, locale); err != nil {
				return err
			}
		}
		return m.Update(cmp.Or(p.LocaleConfigFile, file), 0o644, func(text string) string { return module.WithAssignment(text, "LANG", locale) })
	}
	return []module.Job{{Summary: "set the locale to " + locale, Input: []string{locale, p.LocaleConfigFile}, Slow: true, Run: run}}
}

func isLocaleName(name string) bool { return !strings.ContainsAny(name, " \t\n\"'$`\\;&|") }

func checkLocale(c *module.Checker) {
	if !isLocaleName(string(c.Locale)) {
		c.BadValue(&c.Locale, "is not the name of a locale, such as en_US.UTF-8")
	}
}

func ensureLocale(_ context.Context, m *module.Machine) error {
	return m.Update(debianLocaleFile, 0o644, func(text string) string {
		if module.HoldsLines(text, "LANG=") {
			return text
		}
		return module.WithAssignment(text, "LANG", "C.UTF-8")
	})
}

func generateLocale(ctx context.Context, p *module.Planner, m *module.Machine, locale string) error {
	present, err := m.Capture(ctx, "", "locale", "--all-locales")
	if err != nil {
		return err
	}
	if slices.Contains(module.Mapped(strings.Fields(present), plainLocale), plainLocale(locale)) {
		return nil
	}
	if err := packages.Require(ctx, p, m, "locale-gen", "locales"); err != nil {
		return err
	}
	line := supportedLocale(m.ReadFile("/usr/share/i18n/SUPPORTED"), locale)
	if line == "" {
		return fmt.Errorf("there is no locale %s: /usr/share/i18n/SUPPORTED lists the names", locale)
	}
	if err := m.Update("/etc/locale.gen", 0o644, func(text string) string { return module.WithLines(text, line) }); err != nil {
		return err
	}
	return m.Spawn(ctx, bootstrap.Command{Argv: []string{"locale-gen", "--keep-existing"}})
}

// plainLocale makes en_US.UTF-8 and en_US.utf8 the same name, as libc does.
func plainLocale(name string) string { return strings.ToLower(strings.ReplaceAll(name, "-", "")) }

// supportedLocale returns the locale's line for /etc/locale.gen. A name may leave
// out the character set that its line gives: en_IN is listed for en_IN.UTF-8.
func supportedLocale(supported, locale string) string {
	for line := range strings.Lines(supported) {
		name, charset, _ := strings.Cut(strings.TrimSpace(line), " ")
		if plainLocale(name) == plainLocale(locale) || plainLocale(name+"."+charset) == plainLocale(locale) {
			return module.Terminated(line)
		}
	}
	return ""
}
