package system

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/files"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/packages"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// NTP sets up the time client.
var NTP = module.Module{Name: "ntp", List: module.ConfigList, Keys: "ntp", Check: checkNTP, Plan: planNTP}

// ntpClient is a time client as a distribution packages it.
type ntpClient struct {
	name, program, file, service string
	packages                     []string
	// settings follow the servers in its file.
	settings []string
}

// ntpClients returns the known clients, the preferred one first.
func ntpClients(of module.Family) []ntpClient {
	chrony := ntpClient{"chrony", "chronyd", "/etc/chrony.conf", "chronyd", []string{"chrony"},
		[]string{"driftfile /var/lib/chrony/drift", "logdir /var/log/chrony", "makestep 1 3", "rtcsync"}}
	timesyncd := ntpClient{name: "systemd-timesyncd", program: "/usr/lib/systemd/systemd-timesyncd",
		file: "/etc/systemd/timesyncd.conf.d/cloud-init.conf", service: "systemd-timesyncd", packages: []string{"systemd-timesyncd"}}
	restrictions := []string{"restrict default kod nomodify noquery limited", "restrict 127.0.0.1", "restrict ::1"}
	ntp := ntpClient{"ntp", "ntpd", "/etc/ntp.conf", "ntpd", []string{"ntpsec"}, append(restrictions, "driftfile /var/lib/ntp/drift")}
	if of == module.Debian {
		chrony.file, chrony.service = "/etc/chrony/chrony.conf", "chrony"
		chrony.settings[0] = "driftfile /var/lib/chrony/chrony.drift"
		ntp.file, ntp.service = "/etc/ntpsec/ntp.conf", "ntpsec"
		ntp.settings[len(ntp.settings)-1] = "driftfile /var/lib/ntpsec/ntp.drift"
	}
	return []ntpClient{chrony, timesyncd, ntp}
}

func planNTP(p *module.Planner) []module.Job {
	if p.NTP == nil || !p.NTP.Enabled {
		return nil
	}
	return []module.Job{{Summary: "set up the time client", Input: p.NTP, Slow: true, Run: func(ctx context.Context, m *module.Machine) error { return setUpNTP(ctx, p, m) }}}
}

func checkNTP(c *module.Checker) {
	if c.NTP != nil && c.NTP.Enabled {
		if _, err := chooseNTPClient(c.Planner, func(string) bool { return false }); err != nil {
			c.BadValue(&c.NTP.Client, "%v", err)
		}
	}
}

func chooseNTPClient(p *module.Planner, installed func(program string) bool) (ntpClient, error) {
	name := p.NTP.Client
	if name == "auto" {
		name = cmp.Or(p.SystemInfo.NTPClient, "auto")
	}
	clients := ntpClients(p.Family())
	var client ntpClient
	if name == "auto" {
		client = clients[max(0, slices.IndexFunc(clients, func(c ntpClient) bool { return installed(c.program) }))]
	} else if i := slices.IndexFunc(clients, func(c ntpClient) bool { return c.name == name }); i >= 0 {
		client = clients[i]
	}

	given := p.NTP.Config
	client.program, client.file = cmp.Or(given.CheckExe, client.program), cmp.Or(given.ConfPath, client.file)
	client.service = cmp.Or(given.ServiceName, client.service)
	if given.Packages != nil {
		client.packages = given.Packages
	}
	if client.name == "" && (client.file == "" || client.service == "" || given.Template == "") {
		return client, fmt.Errorf("ntp_client %s needs ntp.config with confpath, service_name and template; chrony, ntp and systemd-timesyncd do not", name)
	}
	return client, nil
}

func setUpNTP(ctx context.Context, p *module.Planner, m *module.Machine) error {
	client, err := chooseNTPClient(p, m.HasTool)
	if err != nil {
		return err
	}
	text, err := ntpText(p, m, client)
	if err != nil {
		return err
	}
	if err := packages.Require(ctx, p, m, client.program, client.packages...); err != nil {
		return err
	}
	if old := m.ReadFile(client.file); old != "" && old != text && !m.Exists(client.file+".dist") {
		if err := m.WriteFile(client.file+".dist", old, 0o644); err != nil {
			return err
		}
	}
	if err := m.Ensure(client.file, text, 0o644); err != nil {
		return err
	}
	return m.Manage(ctx, client.service, module.Units.ReloadOrRestart)
}

func ntpText(p *module.Planner, m *module.Machine, client ntpClient) (string, error) {
	config := *p.NTP
	if len(config.Servers) == 0 && len(config.Pools) == 0 {
		zone := map[module.Family]string{module.Debian: packages.AptDistro(p), module.RedHat: "fedora", module.SUSE: "opensuse"}[p.Family()]
		if p.Distro.ID == "rhel" || p.Distro.ID == "centos" {
			zone = p.Distro.ID
		}
		for i := range 4 {
			config.Pools = append(config.Pools, fmt.Sprintf("%d.%s.pool.ntp.org", i, zone))
		}
	}
	vars := map[string]any{"servers": config.Servers, "pools": config.Pools, "peers": config.Peers, "allow": config.Allow}
	if config.Config.Template != "" {
		return userdata.Render(config.Config.Template, vars)
	}
	name := client.name + ".conf." + p.Distro.ID
	if client.name == "systemd-timesyncd" {
		name = "timesyncd.conf"
	}
	return files.RenderIfWritten(p, m, files.Template{Name: name, Vars: vars, BuiltIn: client.text(config)})
}

func (client ntpClient) text(config userdata.NTP) string {
	if client.name == "systemd-timesyncd" {
		return module.AsLines("[Time]", "NTP="+strings.Join(slices.Concat(config.Servers, config.Pools), " "))
	}
	each := func(format string, hosts []string) []string {
		return module.Mapped(hosts, func(host string) string { return fmt.Sprintf(format, host) })
	}
	lines := slices.Concat(each("pool %s iburst", config.Pools), each("server %s iburst", config.Servers), each("peer %s", config.Peers))
	if client.name == "chrony" {
		lines = append(lines, each("allow %s", config.Allow)...)
	}
	return module.AsLines(append(lines, client.settings...)...)
}
