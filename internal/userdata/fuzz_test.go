package userdata

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/landfall-agent/landfall/internal/userdata/layers"
	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// everyKey joins the files that between them give every key.
func everyKey(t testing.TB) string {
	names, _ := filepath.Glob("testdata/every-key-*.yaml")
	var all []string
	for _, name := range append([]string{"testdata/every-key.yaml"}, names...) {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, string(data))
	}
	return strings.Join(all, "\n")
}

// checkLoad holds Load to what the rest of the agent relies on.
func checkLoad(t *testing.T, data []byte) {
	config, findings := Load(t.Context(), Input{Image: debian, UserData: data, Fetch: func(context.Context, string, bool) ([]byte, error) {
		return data, nil
	}})
	for _, f := range findings {
		if f.Code == "" || f.Code == yamltree.CodeInternal || f.Message == "" || strings.ContainsFunc(f.String(), unicode.IsControl) {
			t.Errorf("unfit finding %q", f)
		}
	}
	if findings.HasErrors() && len(config.Scripts)+len(config.RunCmd)+len(config.WriteFiles)+len(config.Landfall.Volumes) > 0 {
		t.Error("user-data with an error was applied")
	}
	if findings.HasErrors() && !config.Partial {
		t.Error("a configuration with an error is not partial")
	}
	for _, script := range append(config.Scripts, config.Boothooks...) {
		if strings.Contains(script.Name, "/") || strings.Trim(script.Name, ".") == "" {
			t.Errorf("unsafe script name %q", script.Name)
		}
	}
	for _, account := range config.Accounts() {
		if account.Name == "" || strings.ContainsAny(account.Name, ":/\n") || !path.IsAbs(account.Home) {
			t.Errorf("unsafe account %q with home %q", account.Name, account.Home)
		}
	}
	for _, volume := range config.Landfall.Volumes {
		if !path.IsAbs(volume.Path) || volume.Path == "/" || volume.Device == "" {
			t.Errorf("unsafe volume %+v", volume)
		}
	}
}

func FuzzFormats(f *testing.F) {
	for _, seed := range []string{
		"#!/bin/sh\r\n", "#include\nhttp://h/a", gzipped(header), "\xff\xfe#\x00!\x00",
		"#cloud-config-archive\n- a\n- {type: text/cloud-boothook, filename: .., content: b}",
		"## template: jinja\n#cloud-config\nhostname: {{ v1.region }}",
		multipart(configPart("runcmd: [a]"), configPart("runcmd: [b]\nmerge_how: list(append)+dict(recurse_list)")),
		multipart("Content-Transfer-Encoding: base64\nContent-Type: text/x-shellscript; name=a\n\n" + b64("#!/bin/sh")),
		multipart(configPart("a: [1]"), "\n#cloud-config-jsonp\n[{op: move, from: /a/0, path: /b}, {op: add, path: /a/-, value: 1}]"),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(checkLoad)
}

func FuzzCloudConfig(f *testing.F) {
	for section := range strings.SplitSeq(everyKey(f), "\n\n") {
		f.Add(section)
	}
	f.Fuzz(func(t *testing.T, yaml string) { checkLoad(t, []byte(header+yaml)) })
}

// What a part holds must come out whole, however it is labelled and packed.
func FuzzMIME(f *testing.F) {
	f.Add("Content-Disposition: attachment;\n filename=\"a b\"", "echo\n--//x\n", uint8(0))
	f.Add("Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/x-shellscript; charset=latin-1", "\xe9=3D", uint8(1))
	f.Add("From a\nContent-Transfer-Encoding: quoted-printable\nMerge-Type: dict()", "\x00\r\n", uint8(2))
	f.Fuzz(func(t *testing.T, headers, body string, gzips uint8) {
		checkLoad(t, []byte(multipart(headers+"\n\n"+body)))
		script := "#!/bin/sh\n" + body
		packed := script
		for range gzips % 3 {
			packed = gzipped(packed)
		}
		config := clean(t, Input{UserData: []byte(multipart("Content-Transfer-Encoding: base64\n\n" + b64(packed)))})
		if len(config.Scripts) != 1 || config.Scripts[0].Content != script {
			t.Errorf("%q became %+v", script, config.Scripts)
		}
	})
}

// Whatever the rules, parts and files merge without a crash.
func FuzzMerge(f *testing.F) {
	for _, rules := range []string{"dict()", "list(append)+dict(recurse_list)", "list(recurse_dict)+dict(recurse_list,recurse_str)+str(append)", "dict(replace,allow_delete)"} {
		f.Add("{runcmd: [a, [b]], ntp: {servers: [s]}, fqdn: a}", "{runcmd: [c], ntp: ~, fqdn: b}", rules)
		f.Add(volume("device: d, path: /a")+"\nbootcmd: &a [{a: b}]", step("name: a, run: x")+"\nbootcmd: [{a: c}]", rules)
	}
	f.Fuzz(func(t *testing.T, first, second, how string) {
		checkLoad(t, []byte(multipart(configPart(first), "Merge-Type: "+how+"\n"+configPart(second))))
		_, findings := Load(t.Context(), Input{Image: Image{Cloud: []File{{Name: "a", Data: []byte(first + "\nmerge_how: " + how)}, {Name: "b", Data: []byte(second)}}}})
		if slices.ContainsFunc(findings, func(f Finding) bool { return f.Code == yamltree.CodeInternal }) {
			t.Error(findings)
		}
	})
}

// Each value of a full configuration is replaced in turn by each shape of value.
func TestNoShapeAnywhereBreaksTheDecoder(t *testing.T) {
	shapes := yamltree.ParseYAML(yamltree.Document{Text: "[~, '', [], {}, [~], [[]], [{a: ~}], {a: [{}]}, -1]"}, new(yamltree.Report)).Items
	var visit func(root, n *yamltree.Node, steps []string)
	visit = func(root, n *yamltree.Node, steps []string) {
		for _, shape := range shapes {
			changed, err := layers.Edit(root, steps, "replace", shape)
			if err != nil {
				t.Fatal(steps, err)
			}
			if _, d := decodeConfig(layers.Upgrade(changed)); len(d.Errors()) > 0 && (d.Errors()[0].Key == "" || d.Stopped) {
				t.Errorf("%v: the error %v names no key", steps, d.Errors()[0])
			}
		}
		for _, p := range n.Pairs {
			visit(root, p.Value, append(steps, p.Key))
		}
		if len(n.Items) > 0 {
			visit(root, n.Items[0], append(steps, "0"))
		}
	}
	for _, p := range yamltree.ParseYAML(yamltree.Document{Text: everyKey(t)}, new(yamltree.Report)).Pairs {
		visit(yamltree.MapNode(p.Position, p), p.Value, []string{p.Key})
	}
}

func BenchmarkLoad(b *testing.B) {
	input := Input{Image: debian, UserData: []byte(everyKey(b))}
	for b.Loop() {
		Load(b.Context(), input)
	}
}
