package userdata

import (
	"testing"
	"testing/fstest"
	"time"
)

func TestMergingParts(t *testing.T) {
	const first = "{runcmd: [a, b], final_message: x, ntp: {servers: [s]}}"
	const second = "runcmd: [c]\nfinal_message: y\nntp: {pools: [p]}\n"
	for how, want := range map[string][]any{
		"merge_how: dict(replace)+list()+str()":                                                 {[]string{"c"}, "y", 0},
		"merge_how: list(append)+dict(no_replace,recurse_list)+str()":                           {[]string{"a", "b", "c"}, "x", 1},
		"merge_type: list(prepend)+dict(recurse_array,recurse_str)+str(append)":                 {[]string{"c", "a", "b"}, "xy", 1},
		"merge_how: [{name: list, settings: [append]}, {name: dict, settings: [recurse_list]}]": {[]string{"a", "b", "c"}, "x", 1},
		"merge_how: list()+dict(recurse_list)":                                                  {[]string{"c", "b"}, "x", 1},
		"merge_how: list(append)+dict()":                                                        {[]string{"a", "b"}, "x", 1},
	} {
		t.Run(how, func(t *testing.T) {
			config, findings := load(t, multipart(configPart(first), configPart(second+how)))
			if dropped := len(config.RunCmd) < 3; dropped != (len(findings) > 0) || dropped && (len(findings) != 1 || findings[0].Key != "runcmd") {
				t.Errorf("runcmd is %v, and the findings %v", config.RunCmd, findings)
			}
			equal(t, []any{scripts(config.RunCmd), config.FinalMessage, len(config.NTP.Servers)}, want)
		})
	}
	t.Run("header", func(t *testing.T) {
		config := clean(t, Input{UserData: []byte(multipart(configPart(first), "Merge-Type: list(append)+dict(recurse_list,allow_delete)\n"+configPart("{runcmd: [c], ntp: ~}")))})
		equal(t, []any{scripts(config.RunCmd), config.NTP}, []any{[]string{"a", "b", "c"}, (*NTP)(nil)})
	})
	t.Run("by default the later replaces, with a warning", func(t *testing.T) {
		config, findings := load(t, multipart(configPart("runcmd: [a]"), configPart("runcmd: [b]")))
		equal(t, scripts(config.RunCmd), []string{"b"})
		equal(t, summarise(findings), []string{"warning replaced 7:1 runcmd"})
	})
	t.Run("a later landfall key drops no volume", func(t *testing.T) {
		config := clean(t, Input{UserData: []byte(multipart(configPart(volume("device: d, path: /a")), configPart(step("name: s, run: x"))))})
		equal(t, []int{len(config.Landfall.Volumes), len(config.Landfall.Steps)}, []int{1, 1})
	})
}

func image(t *testing.T, files map[string]string) Image {
	t.Helper()
	root := fstest.MapFS{"usr/lib/os-release": {Data: []byte("ID=pop\nID_LIKE=\"ubuntu debian\"\nVERSION_CODENAME=noble\n")}}
	for name, text := range files {
		root[name] = &fstest.MapFile{Data: []byte(text)}
	}
	image, err := ReadImage(root)
	if err != nil {
		t.Fatal(err)
	}
	return image
}

func TestLayers(t *testing.T) {
	input := Input{
		Image: image(t, map[string]string{
			"etc/cloud/cloud.cfg":              "{system_info: {default_user: {name: a, shell: /bin/sh}}, timezone: A, locale: A, _log: [x], package_update: false}",
			"etc/cloud/cloud.cfg.d/10.cfg":     "{timezone: B, locale: B, datasource: {Ec2: {timeout: 5, strict_id: no}}}",
			"etc/cloud/cloud.cfg.d/20.cfg":     "{timezone: C, network: {config: disabled}}",
			"etc/cloud/cloud.cfg.d/README":     "timezone: wrong",
			"etc/landfall/config.yaml":         "{fqdn: image, ntp: {servers: [s]}}",
			"etc/landfall/config.d/10-a.yaml":  "{fqdn: drop-in, hostname: image}",
			"etc/landfall/config.d/empty.yaml": "# nothing\n",
		}),
		PlatformConfig: []byte("system_info: {default_user: {name: admin}}"),
		VendorData:     [][]byte{[]byte(multipart(configPart("{runcmd: [v], bootcmd: [v], hostname: vendor}"), "\n#!/v")), []byte(multipart(configPart("hostname: vendor2"), "\n#!/w"))},
		UserData:       []byte(header + "{runcmd: [u], ntp: {pools: [p]}, apt_update: true}"),
	}
	c, findings := Load(t.Context(), input)
	equal(t, summarise(findings), []string{"warning replaced 7:11 runcmd"})
	equal(t, c.Distro, Distro{ID: "pop", Like: []string{"ubuntu", "debian"}, Codename: "noble"})
	equal(t, []string{c.Timezone, string(c.Locale), c.FQDN, c.Hostname}, []string{"C", "B", "drop-in", "vendor2"})
	equal(t, [][]string{scripts(c.RunCmd), scripts(c.BootCmd), c.NTP.Servers, c.NTP.Pools}, [][]string{{"u"}, {"v"}, {"s"}, {"p"}})
	equal(t, []any{c.Accounts()[0].Name, c.Accounts()[0].Shell, c.Accounts()[0].Sudo, c.PackageUpdate}, []any{"admin", "/bin/sh", Rules{}, true})
	equal(t, c.Datasource, map[string]any{"Ec2": map[string]any{"timeout": 5, "strict_id": false}})
	equal(t, c.Network.Content[1].Value, "disabled")
	equal(t, c.Scripts, []Script{{Name: "part-002", Content: "#!/v", Vendor: true}, {Name: "part-002-2", Content: "#!/w", Vendor: true}})

	input.UserData = []byte(header + "vendor_data: {enabled: false}")
	c = clean(t, input)
	equal(t, []any{c.BootCmd, len(c.Scripts)}, []any{[]Command{}, 1})
}

func TestConfigured(t *testing.T) {
	equal(t, []bool{
		clean(t, Input{Image: image(t, map[string]string{"etc/cloud/cloud.cfg": "timezone: A", "etc/landfall/config.yaml": "# nothing"})}).Configured,
		clean(t, Input{Image: image(t, map[string]string{"etc/landfall/config.yaml": "timezone: A"})}).Configured,
		clean(t, Input{UserData: []byte(header)}).Configured,
	}, []bool{false, true, true})
}

const imageSettings = `
timezone: UTC
landfall:
  volumes: [{name: home, device: d, path: /home, format: ext4}]
  steps: [{name: a, run: image}, {name: b, run: image, retries: 2}]
  checks: [{name: c, unit: u}]
  controller: {domain: image.test, token_file: /t}
`

func TestLandfallListsMergeByName(t *testing.T) {
	l := clean(t, Input{
		Image: image(t, map[string]string{"etc/landfall/config.yaml": imageSettings}),
		UserData: []byte(header + `landfall:
  volumes: [{name: home, device: mine}]
  steps: [{name: z, run: user}, {name: b, run: [user]}]
  checks: [{name: c, tcp: "h:1"}]
  controller: {token: t}`),
	}).Landfall
	equal(t, l.Volumes, []Volume{{Name: "home", Device: "mine", Path: "/home", Format: "ext4"}})
	equal(t, []any{l.Steps[0].Name, l.Steps[1].Run, l.Steps[1].Retries, l.Steps[2].Name}, []any{"a", Command{Argv: []string{"user"}}, 2, "z"})
	equal(t, l.Checks, []Check{{Name: "c", TCP: "h:1"}})
	equal(t, l.Controller, Controller{Domain: "image.test", Token: "t", Allow: []string{"logs", "drain"}})
}

func TestUserDataWithAnErrorIsNotApplied(t *testing.T) {
	const reporting = "landfall:\n  deadline: 1m\n  controller:\n    domain: user.test\n"
	for name, c := range map[string]struct {
		yaml, domain string
		deadline     time.Duration
	}{
		"a wrong type":               {"bootcmd: a\n" + reporting, "user.test", time.Minute},
		"broken YAML elsewhere":      {"a: 'b\n" + reporting + "c: 1", "user.test", time.Minute},
		"broken YAML under landfall": {reporting + "  steps: [\n", "user.test", time.Minute},
		"an error in the controller": {reporting + "    allow: [all]\n", "image.test", time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			config, findings := Load(t.Context(), Input{
				Image:    image(t, map[string]string{"etc/landfall/config.yaml": imageSettings}),
				UserData: []byte(multipart(configPart("timezone: Asia/Tokyo\nusers: [mine]\n"+c.yaml), "\n#!/bin/sh")),
			})
			l := config.Landfall
			equal(t, findings.HasErrors(), true)
			equal(t, []any{config.Timezone, config.Accounts()[0].Name, len(config.Scripts), len(l.Volumes)}, []any{"UTC", "ubuntu", 0, 1})
			equal(t, []any{l.Controller.Domain, l.Deadline}, []any{c.domain, c.deadline})
		})
	}
}

func TestAnErrorInTheImageCostsNoSoundVolume(t *testing.T) {
	config, findings := Load(t.Context(), Input{Image: image(t, map[string]string{"etc/landfall/config.yaml": `
timezone: UTC
bootcmd: wrong
landfall:
  volumes: [{name: a, path: /a}, {name: b, device: b, path: /b, formt: ext4}]
  steps: [{name: s, run: x, user: "-"}]`})})
	equal(t, []any{len(findings), findings[0].File}, []any{4, "/etc/landfall/config.yaml"})
	equal(t, []any{config.Timezone, config.Landfall.Volumes, len(config.Landfall.Steps)}, []any{"UTC", []Volume{{Name: "b", Device: "b", Path: "/b"}}, 0})
}

func TestVendorDataWithAnErrorOnlyWarns(t *testing.T) {
	config, findings := Load(t.Context(), Input{
		VendorData: [][]byte{[]byte(header + "runcmd: wrong\nfqdn: vendor")}, UserData: []byte(header + "hostname: user"),
	})
	equal(t, summarise(findings), []string{"warning wrong_type 2:1 runcmd"})
	equal(t, []string{config.Hostname, config.FQDN}, []string{"user", ""})
}

func TestUserDataWithAnErrorStillSaysWhomToTell(t *testing.T) {
	const coder, reporting = "landfall:\n  coder:\n    url: https://c.test\n    token: t\n", "reporting:\n  a: {type: webhook, endpoint: 'https://h.test'}\n"
	want := cleanConfig(t, coder+reporting)
	for _, mistake := range []string{"bootcmd: a\n", "a: b: c\n", "  steps: [\n"} {
		config, findings := load(t, header+coder+mistake+reporting)
		equal(t, []any{findings.HasErrors(), config.Landfall.Coder, config.ReportKeys}, []any{true, want.Landfall.Coder, want.ReportKeys})
	}
}
