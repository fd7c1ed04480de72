package userdata

import (
	"strings"
	"testing"
)

func TestMistakesInAVolumesLayersAreErrors(t *testing.T) {
	for fields, want := range map[string]string{
		"format: ext4":                                       "device: is required",
		"device: a, devices: [b, c]":                         "keep one of them",
		"devices: [a, a]":                                    "lists a twice",
		"devices: [a, /dev/sdb]":                             "kernel name",
		"devices: [a, '']":                                   "names no device",
		"devices: [a, ephemeral]":                            "cannot be striped with others",
		"devices: [" + strings.Repeat("a,", 65) + "]":        "the most is 64",
		"device: a, encrypt: null":                           "key_file: is required",
		"device: a, encrypt: {}":                             "key_file: is required",
		"device: a, encrypt: true":                           "mapping",
		"device: a, encrypt: {key_file: /k, key_command: c}": "keep one of them",
		"device: a, encrypt: {key_file: hunter2}":            "absolute path",
		"device: a, encrypt: {key_file: /v/key}":             "lies on the volume",
		"device: a, encryption: {key_file: /k}":              "did you mean encrypt?",
		"device: a, luks: {key_file: /k}":                    "did you mean encrypt?",
		"device: a, key_file: /k":                            "did you mean encrypt?",
		"device: a, encrypted: {key_file: /k}":               "did you mean encrypt?",
	} {
		_, findings := Load(t.Context(), Input{UserData: []byte("#cloud-config\nlandfall: {volumes: [{name: v, path: /v, " + fields + "}]}")})
		if len(findings) != 1 || !findings.HasErrors() || !strings.Contains(findings[0].Text(), want) || strings.Contains(findings[0].Text(), "hunter2") {
			t.Errorf("%s: got %v, want an error with %q", fields, findings, want)
		}
	}
}

func TestPathsThatTheBootNeedsAreRefused(t *testing.T) {
	load := func(text string) (*Config, Findings) {
		return Load(t.Context(), Input{UserData: []byte("#cloud-config\n" + text)})
	}
	refused := strings.Fields(`/var /var/lib /etc /etc/ssh /usr /usr/lib /usr/bin /lib /run /var/run /var/lib/landfall
		/var/lib/landfall/logs /var/lib/cloud /var/lib/systemd /var/lib/systemd/coredump /dev/shm`)
	allowed := strings.Fields(`/var/log /var/log/journal /var/tmp /tmp /root /var/cache /opt /srv /home /usr/local
		/var/lib/docker /var/lib/landfall-controller /etc/letsencrypt /run/data`)
	for i, path := range append(refused, allowed...) {
		_, findings := load("landfall: {volumes: [{name: v, device: d, path: " + path + "}]}")
		cfg, warnings := load("mounts: [[LABEL=d, " + path + "]]")
		if i >= len(refused) {
			if len(findings)+len(warnings) > 0 || len(cfg.Mounts) != 1 {
				t.Errorf("%s: got %v and %v", path, findings, warnings)
			}
		} else if !findings.HasErrors() || len(warnings) != 1 || warnings.HasErrors() || !strings.Contains(warnings[0].Text(), "the machine needs") || len(cfg.Mounts) > 0 {
			t.Errorf("%s: got %v and %v", path, findings, warnings)
		}
	}
	if cfg, findings := load("mounts: [[tmpfs, /dev/shm, tmpfs, noexec], [proc, /proc, proc, hidepid=2]]"); len(findings) > 0 || len(cfg.Mounts) != 2 {
		t.Errorf("the kernel's own filesystems: %v", findings)
	}
}

func TestEBSVolumesMayNeedRandomIsBlank(t *testing.T) {
	const setup = "#cloud-config\nfs_setup: [{device: vol-0123456789abcdef0, filesystem: ext4}]\n"
	if _, findings := Load(t.Context(), Input{UserData: []byte(setup)}); len(findings) != 1 || !strings.Contains(findings[0].Text(), "random_is_blank") {
		t.Errorf("got %v", findings)
	}
	if _, findings := Load(t.Context(), Input{UserData: []byte(setup + "landfall: {random_is_blank: true}")}); len(findings) > 0 {
		t.Errorf("with the key set, got %v", findings)
	}
	for keys, warns := range map[string]bool{
		"volumes: [{name: a, path: /a, device: vol-0123, format: ext4}]":                        true,
		"volumes: [{name: a, path: /a, devices: [other, vol-0123], format: ext4}]":              true,
		"volumes: [{name: a, path: /a, device: vol-0123, format: ext4}], random_is_blank: true": false,
		"volumes: [{name: a, path: /a, device: vol-0123}]":                                      false,
		"volumes: [{name: a, path: /a, device: home, format: ext4}]":                            false,
	} {
		_, findings := Load(t.Context(), Input{UserData: []byte(header + "landfall: {" + keys + "}")})
		if len(findings) > 0 != warns || warns && (findings[0].Code != codeRandomDisk || findings[0].Line != 2) {
			t.Errorf("%s gives %v", keys, findings)
		}
	}
}
