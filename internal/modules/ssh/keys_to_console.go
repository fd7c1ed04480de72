package ssh

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/landfall-agent/landfall/internal/modules/module"
)

// Fingerprints has no work, and is here so that module lists may name it.
var Fingerprints = module.Module{Name: "ssh_authkey_fingerprints", List: module.FinalList}

// KeysToConsole prints the host keys on the console.
var KeysToConsole = module.Module{Name: "keys_to_console", List: module.FinalList, Plan: planKeysToConsole}

// planKeysToConsole prints the host keys between the lines that tools look for
// in a platform's console log, to verify a first connection.
func planKeysToConsole(p *module.Planner) []module.Job {
	if !p.SSH.EmitKeysToConsole {
		return nil
	}
	run := func(_ context.Context, m *module.Machine) error {
		publicKeys := module.Mapped(UsualHostKeys(), func(kind string) string { return m.ReadFile(HostKeyFile(kind) + ".pub") })
		if err := m.Console(hostKeysNotice(publicKeys, p.SSHFPConsoleBlacklist, p.SSHKeyConsoleBlacklist)); err != nil {
			m.Logf("cannot write to the console: %v", err)
		}
		return nil
	}
	return []module.Job{{Summary: "print the host keys on the console", Run: run}}
}

func hostKeysNotice(publicKeys, noFingerprint, noKey []string) string {
	var fingerprints, keys string
	for _, line := range publicKeys {
		key, comment, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
		if err != nil {
			continue
		}
		if !slices.Contains(noFingerprint, key.Type()) {
			fingerprints += fmt.Sprintf("%s %s (%s)\n", ssh.FingerprintSHA256(key), comment, key.Type())
		}
		if !slices.Contains(noKey, key.Type()) {
			keys += strings.TrimSpace(line) + "\n"
		}
	}
	section := func(title, body string) string {
		if body == "" {
			return ""
		}
		return "-----BEGIN SSH HOST KEY " + title + "-----\n" + body + "-----END SSH HOST KEY " + title + "-----\n"
	}
	return section("FINGERPRINTS", fingerprints) + section("KEYS", keys)
}
