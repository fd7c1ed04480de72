package userdata

import (
	"fmt"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/userdata/layers"
	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

const dropIns = "etc/cloud/cloud.cfg.d/"

func TestTheImagesFilesMergeAsInCloudInit(t *testing.T) {
	const join = layers.KeepBoth + "\n"
	for name, c := range map[string]struct {
		files map[string]string
		want  string
		// dropped holds the two files that the warning names.
		dropped []string
	}{
		"both ask to be joined": {files: map[string]string{dropIns + "1.cfg": join + "bootcmd: [a]", dropIns + "2.cfg": join + "bootcmd: [b]"}, want: "b a"},
		"the first asks":        {files: map[string]string{dropIns + "1.cfg": join + "bootcmd: [a]", dropIns + "2.cfg": "bootcmd: [b]"}, want: "b a"},
		"cloud.cfg asks":        {files: map[string]string{"etc/cloud/cloud.cfg": join + "bootcmd: [a]", dropIns + "2.cfg": "bootcmd: [b]"}, want: "b a"},
		"only the last asks": {
			files: map[string]string{dropIns + "1.cfg": "bootcmd: [a]", dropIns + "2.cfg": join + "bootcmd: [b]"}, want: "b", dropped: []string{"1.cfg", "2.cfg"},
		},
		"the first replaces": {
			files: map[string]string{dropIns + "1.cfg": "merge_type: dict(replace)\nbootcmd: [a]", dropIns + "2.cfg": "bootcmd: [b]"}, want: "a", dropped: []string{"2.cfg", "1.cfg"},
		},
		"the last repeats it":    {files: map[string]string{dropIns + "1.cfg": "bootcmd: [a]", dropIns + "2.cfg": "bootcmd: [b, a]"}, want: "b a"},
		"conf_d names another":   {files: map[string]string{"etc/cloud/cloud.cfg": "conf_d: /opt/d/", "opt/d/1.cfg": "bootcmd: [a]", dropIns + "2.cfg": "bootcmd: [b]"}, want: "a"},
		"conf_d names none":      {files: map[string]string{"etc/cloud/cloud.cfg": "conf_d: ''\nbootcmd: [a]", dropIns + "2.cfg": "bootcmd: [b]"}, want: "a"},
		"a directory is no file": {files: map[string]string{dropIns + "1.cfg": "bootcmd: [a]", dropIns + "2.cfg/x": "bootcmd: [b]"}, want: "a"},
		"a template":             {files: map[string]string{dropIns + "1.cfg": "## template: jinja\nbootcmd:\n- {{ v1.instance_id }}"}, want: "i-1"},
		"Landfall's files join as parts do": {
			files: map[string]string{dropIns + "1.cfg": "bootcmd: [a]", "etc/landfall/config.d/1.yaml": join + "bootcmd: [b]"}, want: "a b",
		},
		"Landfall's file replaces": {
			files: map[string]string{dropIns + "1.cfg": "bootcmd: [a]", "etc/landfall/config.yaml": "bootcmd: [b]"}, want: "b", dropped: []string{"1.cfg", "config.yaml"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			config, findings := Load(t.Context(), Input{Image: image(t, c.files), Instance: Instance{ID: "i-1"}})
			equal(t, []any{strings.Join(scripts(config.BootCmd), " "), len(findings), config.Partial}, []any{c.want, len(c.dropped) / 2, false})
			for _, f := range findings {
				if f.Code != yamltree.CodeReplaced || f.Key != "bootcmd" || !strings.HasSuffix(f.File, c.dropped[0]) || !strings.Contains(f.Message, c.dropped[1]) {
					t.Error(f)
				}
			}
		})
	}
}

func TestALaterFilesVolumeWinsWhateverTheRules(t *testing.T) {
	config := clean(t, Input{Image: image(t, map[string]string{
		dropIns + "1.cfg": layers.KeepBoth + "\n" + volume("device: first, path: /a"), dropIns + "2.cfg": volume("device: last"),
	})})
	equal(t, config.Landfall.Volumes, []Volume{{Name: "v", Device: "last", Path: "/a"}})
}

func TestABrokenFileOfCloudInitsIsSkippedUnlessItMayMount(t *testing.T) {
	for text, want := range map[string]string{
		"a: [":                                   "warning syntax 1:1",
		"- a":                                    "warning wrong_type 1:1",
		"merge_how: a":                           "warning bad_value 1:12 merge_how",
		"mounts: [[a, /b]":                       "error syntax 1:1",
		"## template: jinja\n_a: '{{ ds.a.b }}'": "warning template 2:1",
	} {
		config, findings := Load(t.Context(), Input{Image: image(t, map[string]string{dropIns + "1.cfg": text}), UserData: []byte(header + "hostname: a")})
		equal(t, []any{summarise(findings), config.Partial, config.Hostname == "a"}, []any{[]string{want}, true, !findings.HasErrors()})
	}
}

func TestUserDataThatDropsAnotherSourcesWorkNamesBoth(t *testing.T) {
	const theirs = "runcmd: [a, b]\nwrite_files: [{path: /a}]\nsnap: {commands: [a]}\nbootcmd: [a]"
	const ours = header + "runcmd: [c]\nwrite_files: [{path: /b}]\nsnap: {commands: []}"
	for source, input := range map[string]Input{
		"/etc/landfall/config.yaml": {Image: image(t, map[string]string{"etc/landfall/config.yaml": "\n" + theirs})},
		"vendor-data":               {VendorData: [][]byte{[]byte(header + theirs)}},
	} {
		input.UserData = []byte(ours)
		_, findings := Load(t.Context(), input)
		equal(t, summarise(findings), []string{"warning replaced 2:10 runcmd", "warning replaced 3:15 write_files", "warning replaced 4:19 snap.commands"})
		equal(t, findings[0].Text(), fmt.Sprint(source,
			":2:10: runcmd: this entry is dropped (2 in all), as in cloud-init, because user-data:2 has the key too; to keep it, repeat it there"))
	}
}

func TestAppendingToAMissingCloudCfgKeepsTheDefaultUser(t *testing.T) {
	for text, want := range map[string][]string{"preserve_hostname: true": {"ubuntu"}, "system_info: {distro: ubuntu}": nil} {
		equal(t, logins(clean(t, Input{Image: image(t, map[string]string{"etc/cloud/cloud.cfg": text})})), want)
	}
}
