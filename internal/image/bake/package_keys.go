package bake

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/durable"
)

// packageKey is an identity that a package makes as it is installed, and that two
// machines must not share.
type packageKey struct {
	name string
	// patterns are its files. While the first is missing, a boot runs command.
	patterns []string
	command  string
}

var packageKeys = []packageKey{
	{name: "ssh", patterns: []string{"/etc/ssh/ssh_host_*"}}, // each boot sees to these
	{"snakeoil", []string{"/etc/ssl/private/ssl-cert-snakeoil.key", "/etc/ssl/certs/ssl-cert-snakeoil.pem"}, "make-ssl-cert generate-default-snakeoil --force-overwrite"},
	{"dropbear", []string{"/etc/dropbear/dropbear_ed25519_host_key", "/etc/dropbear/dropbear_*_host_key*"},
		"for t in rsa ecdsa ed25519; do k=/etc/dropbear/dropbear_${t}_host_key; test -s $k || dropbearkey -t $t -f $k; done"},
	{"iscsi", []string{"/etc/iscsi/initiatorname.iscsi"}, "n=$(iscsi-iname); echo InitiatorName=$n >/etc/iscsi/initiatorname.iscsi"},
	{"nvme", []string{"/etc/nvme/hostnqn", "/etc/nvme/hostid"}, "cat /proc/sys/kernel/random/uuid >/etc/nvme/hostid; nvme gen-hostnqn >/etc/nvme/hostnqn"},
}

const keyUnit = `[Unit]
Description=Make this machine's own %s identity, which the image lacks
DefaultDependencies=no
After=sysinit.target
Before=basic.target
ConditionFileNotEmpty=!%s

[Service]
Type=oneshot
TimeoutStartSec=1min
ExecStart=/bin/sh -ec '%s'
`

// remove takes the key out if the bake has made it, and has each machine make its own.
func (k packageKey) remove(changes []change) (found bool, err error) {
	for _, c := range changes {
		if slices.ContainsFunc(k.patterns, func(pattern string) bool { matched, _ := filepath.Match(pattern, c.path); return matched }) {
			found, err = true, errors.Join(err, shred(c.path))
		}
	}
	if !found || err != nil || k.command == "" {
		return found, err
	}
	const dir = "/etc/systemd/system/"
	unit := "landfall-identity-" + k.name + ".service"
	link := dir + "basic.target.wants/" + unit
	return true, errors.Join(
		durable.WriteFile(dir+unit, fmt.Appendf(nil, keyUnit, k.name, k.patterns[0], strings.ReplaceAll(k.command, "$", "$$")), 0o644),
		os.MkdirAll(filepath.Dir(link), 0o755), os.RemoveAll(link), os.Symlink("../"+unit, link))
}
