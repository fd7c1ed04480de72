package userdata

import (
	"context"
	"errors"
	"strings"
	"testing"
)

// logins gives each account as its name and keys.
func logins(config *Config) []string {
	var all []string
	for _, account := range config.Accounts() {
		keys := account.SSHAuthorizedKeys
		if account.Default {
			keys = append(keys, config.SSHAuthorizedKeys...)
		}
		all = append(all, strings.Join(append([]string{account.Name}, keys...), " "))
	}
	return all
}

func TestAnErrorDoesNotLockTheOwnerOut(t *testing.T) {
	// As Proxmox writes it.
	const proxmox = "hostname: vm\nmanage_etc_hosts: true\nuser: admin\nssh_authorized_keys:\n  - K\nchpasswd:\n  expire: False\nusers:\n  - default\npackage_upgrade: true\n"
	const dev = "users:\n- name: dev\n  ssh_authorized_keys: [K]\n"
	for name, c := range map[string]struct {
		text string
		want []string
	}{
		"a wrong type":             {header + proxmox + "bootcmd: a", []string{"admin K"}},
		"bad syntax":               {header + "a: 'b\n" + proxmox, []string{"admin K"}},
		"another part":             {multipart(configPart(proxmox), configPart("a: [")), []string{"admin K"}},
		"a template":               {"## template: jinja\n" + header + proxmox + "a: {{ b.c }}", []string{"admin K"}},
		"an entry of users":        {header + dev + "- name: keyless\na: b: c", []string{"dev K", "debian"}},
		"an error in the entry":    {header + dev + "  uid: x", []string{"dev K", "debian"}},
		"users as a mapping":       {header + "users: {dev: {ssh-authorized-keys: K}}\nbootcmd: a", []string{"dev K", "debian"}},
		"an error in the name":     {header + "user: a:b\nssh_authorized_keys: [K]\nusers: [{name: '-a', ssh_authorized_keys: [L]}]", []string{"debian K"}},
		"a volume elsewhere":       {header + dev + "mounts: [[d, /data]\n", []string{"dev K", "debian"}},
		"the home is a volume":     {header + dev + "mounts: [[d, /home/dev/]\n", []string{"debian"}},
		"the home is on a volume":  {header + proxmox + "landfal: {volumes: [{path: /home}]}", []string{"debian K"}},
		"the volume may be unread": {multipart(configPart(proxmox), "\n#include\nhttp://h"), []string{"debian K"}},
	} {
		t.Run(name, func(t *testing.T) {
			input := Input{Image: debian, UserData: []byte(c.text), Fetch: func(context.Context, string, bool) ([]byte, error) { return nil, errors.New("refused") }}
			config, findings := Load(t.Context(), input)
			equal(t, []any{findings.HasErrors(), logins(config), config.Hostname, config.PackageUpgrade}, []any{true, c.want, "", false})

			input.Instance.SSHKeys = []string{"the platform's"}
			config, _ = Load(t.Context(), input)
			equal(t, logins(config), []string{"debian"})
		})
	}
}

func TestASalvagedAccountIsMadeAsItWillStay(t *testing.T) {
	config, _ := load(t, header+"users: [{name: dev, uid: 1500, homedir: /srv/dev, groups: [adm], shell: /bin/zsh, system: 7, ssh_authorized_keys: [K]}]")
	dev := config.Accounts()[0]
	equal(t, []any{*dev.UID, dev.Home, dev.Groups, dev.Shell}, []any{1500, "/srv/dev", Names{"adm"}, ""})
}
