package system

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/landfall-agent/landfall/internal/modules/module"
)

// Timezone sets the time zone.
var Timezone = module.Module{
	Name:  "timezone",
	List:  module.ConfigList,
	Keys:  "timezone",
	Check: checkTimezone,
	Plan:  planTimezone,
}

func planTimezone(p *module.Planner) []module.Job {
	zone := strings.TrimSpace(p.Timezone)
	if zone == "" {
		return nil
	}
	run := func(_ context.Context, m *module.Machine) error {
		file := filepath.Join("/usr/share/zoneinfo", zone)
		if info, err := os.Stat(m.Path(file)); err != nil || info.IsDir() || !filepath.IsLocal(zone) {
			return fmt.Errorf("there is no time zone %s in /usr/share/zoneinfo: check the name, and that tzdata is installed", zone)
		}
		if p.Family() == module.Debian {
			if err := m.Ensure("/etc/timezone", zone+"\n", 0o644); err != nil {
				return err
			}
		}
		m.Created = append(m.Created, m.Path("/etc/localtime"))
		return renameio.Symlink(file, m.Path("/etc/localtime"))
	}
	return []module.Job{{Summary: "set the time zone to " + zone, Input: zone, Run: run}}
}

// checkTimezone goes by the image's zones, or else by those of the machine that checks.
func checkTimezone(c *module.Checker) {
	loads := func(zone string) bool {
		_, err := time.LoadLocation(zone)
		return err == nil
	}
	var known bool
	switch {
	case c.Timezone == "":
		return
	case c.Env.Has("/usr/share/zoneinfo"):
		known = c.Env.Has(filepath.Join("/usr/share/zoneinfo", c.Timezone))
	default:
		known = loads(c.Timezone) || !loads("Europe/Paris") && !strings.ContainsFunc(c.Timezone, func(r rune) bool { return r <= ' ' || r > '~' })
	}
	if !known {
		c.UnknownName(&c.Timezone, "there is no such zone in /usr/share/zoneinfo; write it as in America/New_York or UTC")
	}
}
