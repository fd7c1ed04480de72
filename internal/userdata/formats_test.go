package userdata

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

const byteOrderMark = "\ufeff"

func asUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestFilesAsPeopleSaveThemEqualTheCleanOne(t *testing.T) {
	const config = header + "final_message: déjà vu 🚀\nwrite_files:\n- path: /a\n  content: |\n    one\n    two\nruncmd: [a]\n"
	const script = "#!/bin/sh\necho é\n"
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	for name, save := range map[string]func(string) string{
		"CRLF":                 crlf,
		"byte-order mark":      func(s string) string { return byteOrderMark + s },
		"blank lines":          func(s string) string { return "\n  \n" + s },
		"PowerShell":           func(s string) string { return asUTF16(byteOrderMark+crlf(s), binary.LittleEndian) },
		"UTF-16BE":             func(s string) string { return asUTF16(byteOrderMark+s, binary.BigEndian) },
		"gzip":                 gzipped,
		"gzip with a newline":  func(s string) string { return gzipped(crlf(s)) + "\n" },
		"gzip in two members":  func(s string) string { return gzipped(s[:9]) + gzipped(s[9:]) },
		"gzip of gzip of text": func(s string) string { return gzipped(gzipped(s)) },
	} {
		t.Run(name, func(t *testing.T) {
			for _, text := range []string{config, script, multipart("\n"+config, "\n"+script)} {
				equal(t, clean(t, Input{UserData: []byte(save(text))}), clean(t, Input{UserData: []byte(text)}))
			}
		})
	}
}

func TestTextThatCannotBeUsedNamesTheCause(t *testing.T) {
	for text, cause := range map[string]string{
		asUTF16("#!/bin/sh\n", binary.LittleEndian):                        "NUL bytes",
		asUTF16(multipart(configPart("hostname: a")), binary.BigEndian):    "NUL bytes",
		multipart(configPart(asUTF16("hostname: a", binary.LittleEndian))): "NUL bytes",
		header + "hostname: caf\xe9\n":                                     "not UTF-8",
		"#!/bin/sh\recho\r":                                                "carriage return",
		"#!/bin/sh\r\r\necho\r\r\n":                                        "carriage return",
	} {
		if _, findings := load(t, text); !findings.HasErrors() || !strings.Contains(findings[0].Message, cause) {
			t.Errorf("%q: %v, want an error about %s", text, findings, cause)
		}
	}
}

func TestAScriptKeepsItsBytesWhateverItsCharset(t *testing.T) {
	const script = "#!/bin/sh\necho caf\xe9"
	message := multipart("Content-Type: text/x-shellscript; charset=iso-8859-1\n\n" + script)
	equal(t, clean(t, Input{UserData: []byte(message)}).Scripts, []Script{{Name: "part-001", Content: script}})
}

func TestScriptWithABinaryTailStaysWhole(t *testing.T) {
	const script = "#!/bin/sh\nexit\n\x00\xff\r\n\x1f\x8b"
	equal(t, clean(t, Input{UserData: []byte(script)}).Scripts, []Script{{Name: "part-001", Content: script}})
}

func TestWrongHeaders(t *testing.T) {
	for text, want := range map[string]string{
		asUTF16(header+"hostname: a", binary.BigEndian):                          "error encoding 1:1",
		asUTF16(header+"hostname: a", binary.LittleEndian):                       "error encoding 1:1",
		"\xff\xfe\x00\x00#\x00\x00\x00!\x00\x00\x00":                             "error encoding 1:1",
		asUTF16(byteOrderMark+header+"hostname: a\n", binary.LittleEndian) + "b": "error syntax 3:1",
		"\n# mine\n#cloud-config\nhostname: a":                                   "error header 2:1",
		"\n# cloud-config\nhostname: a":                                          "error header 2:1",
		"#cloud_config\nhostname: a":                                             "error header 1:1",
		"hostname: a":                                                            "error header 1:1",
		`{"x": 1, "hostname": "a"}`:                                              "error header 1:1",
		"## template: jinja\nhostname: a":                                        "error header 2:1",
		b64(header + "hostname: a"):                                              "error encoding 1:1",
		gzipped(header + "hostname: a")[:20]:                                     "error encoding 0:0",
		`{"ignition": {"version": "3.0.0"}}`:                                     "warning unknown_format 1:1",
		"#cloud-config-archive\n- some words":                                    "warning unknown_format 1:1",
		"role=worker":                                                            "warning unknown_format 1:1",
		"#part-handler\ndef list_types(): pass":                                  "warning unsupported 1:1",
	} {
		t.Run(text, func(t *testing.T) {
			config, findings := load(t, text)
			equal(t, summarise(findings), []string{want})
			equal(t, config.Hostname, "")
		})
	}
}

func TestADocumentMarkerAboveTheHeaderIsAppliedWithAWarning(t *testing.T) {
	const rest = "hostname: a\ncolour: red\n"
	for text, line := range map[string]int{
		"---\n" + header + rest: 4, "--- " + header + rest: 3, "---\r\n\r\n#cloud-config\r\n" + rest: 5,
		"---\n## template: jinja\n" + header + rest: 5,
	} {
		config, findings := load(t, text)
		equal(t, summarise(findings), []string{"warning header 1:1", fmt.Sprintf("warning unknown_key %d:1 colour", line)})
		equal(t, []any{config.Hostname, config.Partial, strings.Contains(findings[0].Message, "cloud-init would ignore")}, []any{"a", false, true})
	}
	// cloud-init goes by a part's type, where it has one.
	equal(t, clean(t, Input{UserData: []byte(multipart(configPart("---\n" + header + "hostname: a")))}).Hostname, "a")
}

func TestAnotherKindOfTemplateIsToldTheRightLine(t *testing.T) {
	_, findings := load(t, "## template: jinja2\n"+header+"hostname: a")
	equal(t, []any{findings.HasErrors(), strings.Contains(findings[0].Message, "exactly '## template: jinja'")}, []any{true, true})
}

func TestMIME(t *testing.T) {
	message := "Content-Type: multipart/mixed;\n boundary===B==\nMIME-Version: 1.0\n\npreamble\n" +
		"--==B==  \nContent-Type: text/cloud-config\n\nhostname: a\n" +
		"--==B==\nContent-Type: text/x-shellscript\nContent-Disposition: attachment; filename=\"../my script.sh\"\n\n#!/bin/sh\none\n\n" +
		"--==B==\nContent-Type: text/x-shellscript\n#!/bin/sh\ntwo\n" +
		"--==B==\nContent-Type: text/x-shellscript\nContent-Transfer-Encoding: base64\n\n" + b64(header+"fqdn: b") + "\n" +
		"--==B==\nContent-Type: application/x-gzip\nContent-Transfer-Encoding: base64\n\n" + b64(gzipped("#cloud-boothook\n#!/bin/sh\nhook")) + "\n" +
		"--==B==\n" + multipart("Content-Type: text/x-shellscript-per-boot; name=part-003\nContent-Transfer-Encoding: quoted-printable\n\n#!/bin/sh\na=3Db")
	config := clean(t, Input{UserData: []byte(message)})
	equal(t, []string{config.Hostname, config.FQDN}, []string{"a", "b"})
	equal(t, config.Boothooks, []Script{{Name: "part-005", Content: "#!/bin/sh\nhook"}})
	equal(t, config.Scripts, []Script{
		{Name: ".._myscript.sh", Content: "#!/bin/sh\none\n"},
		{Name: "part-003", Content: "#!/bin/sh\ntwo"},
		{Name: "part-003-2", Content: "#!/bin/sh\na=b", Per: PerBoot},
	})
}

func TestMIMEAsToolsWriteIt(t *testing.T) {
	const want = "#!/bin/sh\necho a\n"
	for tool, message := range map[string]string{
		"Terraform, with mixed line ends": "Content-Type: multipart/mixed; boundary=\"B\"\nMIME-Version: 1.0\r\n\r\n--B\r\n" +
			"Content-Transfer-Encoding: 7bit\r\nContent-Type: text/x-shellscript\r\nMime-Version: 1.0\r\n\r\n" + want + "\r\n--B--\r\n",
		"Python 2, with a From line": "From nobody Mon Jan  5 10:00:00 2015\n" + multipart("\n"+want),
	} {
		t.Run(tool, func(t *testing.T) {
			equal(t, clean(t, Input{UserData: []byte(message)}).Scripts, []Script{{Name: "part-001", Content: want}})
		})
	}
}

func TestFindingsInMIMEHaveTheLinesOfTheFile(t *testing.T) {
	_, findings := load(t, multipart(configPart("a: 1"), "Content-Type: text/cloud-confg\n\nb: 2",
		"Content-Transfer-Encoding: base64\nContent-Disposition: attachment; filename=c.yaml\n\n"+b64(header+"c: 3")))
	var got []string
	for _, f := range findings {
		got = append(got, f.Place())
	}
	equal(t, got, []string{"user-data:7:1", "user-data:11:1", "user-data (c.yaml):2:1"})
}

func TestMIMEWithTheWrongBoundaryIsAnError(t *testing.T) {
	_, findings := load(t, strings.Replace(multipart(configPart("hostname: a")), `"//"`, "other", 1))
	equal(t, summarise(findings), []string{"error syntax 1:1"})
}

func TestArchive(t *testing.T) {
	config := clean(t, Input{UserData: []byte(`#cloud-config-archive
- "runcmd: [a]"
- {type: text/cloud-config, content: "runcmd: [b]", Merge-Type: "list(append)+dict(recurse_list)"}
- {filename: s.sh, content: "#!/bin/sh"}
`)})
	equal(t, scripts(config.RunCmd), []string{"a", "b"})
	equal(t, config.Scripts, []Script{{Name: "s.sh", Content: "#!/bin/sh"}})
}

func TestJSONPatch(t *testing.T) {
	patched := func(patch string) (*Config, Findings) {
		return load(t, multipart(configPart("{runcmd: [a, b], hostname: h, timezone: UTC}"), "\n#cloud-config-jsonp\n"+patch))
	}
	config, findings := patched(`[{"op": "add", "path": "/runcmd/-", "value": "c"}, {"op": "remove", "path": "/runcmd/0"},
 {"op": "copy", "from": "/runcmd", "path": "/bootcmd"}, {"op": "replace", "path": "/bootcmd/0", "value": "d"},
 {"op": "move", "from": "/hostname", "path": "/fqdn"}, {"op": "test", "path": "/timezone", "value": "UTC"}]`)
	equal(t, findings, Findings{})
	equal(t, []any{scripts(config.RunCmd), scripts(config.BootCmd), config.Hostname, config.FQDN}, []any{[]string{"b", "c"}, []string{"d", "c"}, "", "h"})

	_, findings = patched(`[{"op": "replace", "path": "/runcmd/7", "value": "c"}]`)
	equal(t, summarise(findings), []string{"error bad_value 11:2"})
}

func TestIncludes(t *testing.T) {
	var fetched []string
	files := map[string]string{
		"http://h/a": header + "hostname: a", "http://h/b": gzipped("#include\nhttp://h/c"), "http://h/c": "#!/bin/sh",
		"http://h/loop": "#include\nhttp://h/back", "http://h/back": "#include http://h/loop",
	}
	input := Input{Fetch: func(_ context.Context, url string, once bool) ([]byte, error) {
		fetched = append(fetched, fmt.Sprint(url, " ", once))
		if text, ok := files[url]; ok {
			return []byte(text), nil
		}
		return nil, errors.New("get " + url + ": refused")
	}}
	input.UserData = []byte("#include\n# note\nhttp://h/a\n\n#include-once http://h/b")
	config := clean(t, input)
	equal(t, fetched, []string{"http://h/a false", "http://h/b true", "http://h/c false"})
	equal(t, []any{config.Hostname, len(config.Scripts)}, []any{"a", 1})

	for text, want := range map[string]string{
		"#include\nhttp://h/loop": "http://h/... (included on line 2):1:1: http://h/... includes itself",
		"#include\nhttp://u:" + secret + "@h/x?sig=" + secret + "\nhttp://h/y": "user-data:2:1: cannot fetch http://h/...: get http://h/...: refused",
	} {
		input.UserData = []byte(text)
		_, findings := Load(t.Context(), input)
		if len(findings) != 1 || !findings.HasErrors() || findings[0].Text() != want {
			t.Errorf("got %v, want the error %q", findings, want)
		}
	}
}

func TestBombsAreRefused(t *testing.T) {
	aliases := header + "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		aliases += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	big := strings.Repeat("x", 1<<20)
	packed := gzipped(big)
	endless := 0
	for name, text := range map[string]string{
		"plain":            "#!" + strings.Repeat(big, 16),
		"gzip":             strings.Repeat(packed, 17),
		"aliases":          aliases,
		"alias of itself":  header + "a: &a [*a]",
		"aliases of text":  header + "a: &a " + big + "\nb: [" + strings.Repeat("*a,", 17) + "]",
		"commas":           header + "a: [" + strings.Repeat("1,", yamltree.MaxSeparators+1) + "]",
		"files":            header + "write_files: [&f {path: /a, encoding: gz+b64, content: " + b64(packed) + "}" + strings.Repeat(", *f", 16) + "]",
		"patch":            "#cloud-config-jsonp\n[{op: add, path: /a, value: [1]}" + strings.Repeat(", {op: copy, from: /a, path: /a/-}", 40) + "]",
		"endless includes": "#include\nhttp://h/0",
		"parts":            multipart(strings.Split(strings.Repeat("\n#!|", yamltree.MaxParts+1), "|")...),
	} {
		t.Run(name, func(t *testing.T) {
			_, findings := Load(t.Context(), Input{UserData: []byte(text), Fetch: func(context.Context, string, bool) ([]byte, error) {
				endless++
				return fmt.Appendf(nil, "#include\nhttp://h/a%d\nhttp://h/b%[1]d", endless), nil
			}})
			if !slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == Error && f.Code == yamltree.CodeTooLarge }) {
				t.Errorf("got %v", findings)
			}
		})
	}
}

func TestTemplates(t *testing.T) {
	input := Input{Image: debian, Instance: Instance{
		Platform: "ec2", ID: "i-1", Hostname: "ip-1.internal", Region: "eu-west-1",
		Meta: map[string]any{"meta_data": map[string]any{"local-ipv4": "10.0.0.1", "id": int64(4213371337421337133), "tags": []string{"a", "b"}}},
	}}
	input.UserData = []byte(`## template: jinja
#cloud-config
runcmd:
{% for tag in ds.meta_data.tags %}
- {{ tag | upper }}
{% endfor %}
- {{ v1.cloud_name }} {{ instance_id }} {{ local_hostname }} {{ distro }} {{ ds.meta_data.local_ipv4 }} {{ ds.meta_data['id'] }}
- {{ v1.regoin }}
hostnme: a
`)
	config, findings := Load(t.Context(), input)
	equal(t, scripts(config.RunCmd), []string{"A", "B", "aws i-1 ip-1 debian 10.0.0.1 4213371337421337133", "CI_MISSING_JINJA_VAR/regoin"})
	equal(t, summarise(findings), []string{"warning template 8:1", "warning unknown_key 9:1 hostnme"})

	input.UserData = []byte("## template:jinja\n#!/bin/sh\necho {{ ds.dynamic.document }}\n")
	_, findings = Load(t.Context(), input)
	equal(t, summarise(findings), []string{"error template 3:1"})
	input.Preview = true
	equal(t, clean(t, input).Scripts, []Script{{Name: "part-001", Content: "#!/bin/sh\necho example\n"}})
}

func TestRenderWithoutJinjaLeavesOtherDollarsAlone(t *testing.T) {
	got, err := Render("$A. ${A}x $B $(ARCH) $", map[string]any{"A": 1})
	equal(t, []any{got, err}, []any{"1. 1x $B $(ARCH) $", nil})
}

func TestWrappedUserDataIsReadAsIfBare(t *testing.T) {
	bare := multipart(configPart("hostname: a"), "\n#!/bin/sh")
	wrapped := multipart("Content-Type: text/cloud-boothook; name="+InstallerName+"\n\n#!/bin/sh",
		"Content-Type: "+WrappedType+"\nContent-Transfer-Encoding: base64\n\n"+b64(gzipped(bare)))
	equal(t, clean(t, Input{UserData: []byte(wrapped)}), clean(t, Input{UserData: []byte(bare)}))
}
