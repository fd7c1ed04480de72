package userdata

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

func archiveOf(count int, entry string) string {
	return "#cloud-config-archive\n- &a " + strconv.Quote(entry) + "\n" + strings.Repeat("- *a\n", count-1)
}

func numbered(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// Each piece of these is within its limit, or was once not counted at all.
func TestLimitsHoldForAWholeLoad(t *testing.T) {
	const template = "## template: jinja\n#!/bin/sh\n"
	const loop = template + "{% for i in range(50000) %}{% endfor %}"
	aliases := header + "version: [&a [" + strings.Repeat("x,", 300) + "], " + strings.Repeat("*a,", 300) + "]"
	mebibyte := strings.Repeat("x", 1<<20)
	damaged := gzipped(strings.Repeat(mebibyte, 4))
	damaged = damaged[:len(damaged)-2]
	nested := "#!/bin/sh\n" + strings.Repeat(mebibyte, 6)
	for i := range 14 {
		nested = fmt.Sprintf("Content-Type: multipart/mixed; boundary=%d\n\n--%[1]d\n%s", i, nested)
	}
	many := func(part string) string { return multipart(slices.Repeat([]string{part}, 900)...) }
	for name, c := range map[string]struct{ text, included, says string }{
		"templates in an archive": {text: archiveOf(900, loop), says: "too much time or memory"},
		"templates in includes":   {text: "#include\n" + numbered(400, "http://h/%d\n"), included: loop, says: "too much time or memory"},
		"tags":                    {text: archiveOf(900, template+strings.Repeat("{{1}}", 2000)), says: "too many tags"},
		"aliases in parts":        {text: many("\n" + aliases), says: "200000 values"},
		"aliases of text":         {text: archiveOf(15, header+"version: [&a "+mebibyte+strings.Repeat(",*a", 14)+"]"), says: "over 64 MiB"},
		"lines in parts":          {text: multipart(slices.Repeat([]string{configPart(strings.Repeat("\n", 400_000) + "a:")}, 3)...), says: "lines and entries"},
		"brackets":                {text: header + "a: [" + strings.Repeat(strings.Repeat("[", 50)+strings.Repeat("]", 50)+",", 21_000) + "]", says: "lines and entries"},
		"other line ends":         {text: header + strings.Repeat("-\r", yamltree.MaxSeparators), says: "lines and entries"},
		"damaged gzip":            {text: many("Content-Transfer-Encoding: base64\n\n" + b64(damaged)), says: "over 16 MiB"},
		"damaged files":           {text: header + "write_files: [&f {path: /a, encoding: gz+b64, content: " + b64(damaged) + "}" + strings.Repeat(", *f", 900) + "]", says: "over 16 MiB"},
		"messages in messages":    {text: strings.Repeat("MIME-Version: 1.0\nContent-Type:\n\n", 100_000), says: "nest over 16"},
		"multiparts in each":      {text: nested, says: "over 64 MiB"},
		"blank parts":             {text: multipart(append(make([]string, yamltree.MaxParts+5), configPart("hostname: a"))...), says: "over 1000 parts"},
		"merges":                  {text: multipart(append([]string{configPart("version: [" + strings.Repeat("x,", 20_000) + "]")}, slices.Repeat([]string{configPart("hostname: a")}, 900)...)...), says: "too many parts are merged"},
		"entries":                 {text: header + "users: [" + strings.Repeat("a,", 50_000) + "]", says: "use fewer entries"},
		"names in one value":      {text: header + "ssh_import_id: " + strings.Repeat("a,", maxFields+1), says: "use fewer entries"},
	} {
		t.Run(name, func(t *testing.T) {
			input := Input{UserData: []byte(c.text), Fetch: func(context.Context, string, bool) ([]byte, error) { return []byte(c.included), nil }}
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			config, findings := Load(t.Context(), input)
			runtime.ReadMemStats(&after)
			refusals := slices.DeleteFunc(findings, func(f Finding) bool { return f.Severity != Error || !strings.Contains(f.Message, c.says) })
			if len(refusals) == 0 || !config.Partial {
				t.Errorf("no error says %q; the cause is %q", c.says, config.PartialCause)
			}
			// All that was ever allocated bounds both the peak and the work.
			if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 400 {
				t.Errorf("the refusal allocated %d MiB", allocated)
			}
		})
	}
}

func TestLargeUserDataWithinTheLimitsIsApplied(t *testing.T) {
	content := strings.Repeat("x", 11<<20)
	packed := gzipped(multipart("Content-Transfer-Encoding: base64\n\n" + b64(header+"write_files: [{path: /a, content: "+content+"}]")))
	equal(t, len(clean(t, Input{UserData: []byte(packed)}).WriteFiles[0].Content), len(content))
	equal(t, len(clean(t, Input{UserData: []byte(archiveOf(900, "## template: jinja\n#!/bin/sh\n{{ v1.distro }}"))}).Scripts), 900)
}

func TestVendorDataGetsWhatTheUserLeavesOfTheBudget(t *testing.T) {
	half := []byte(archiveOf(600, "#!/bin/sh"))
	config, findings := Load(t.Context(), Input{UserData: half, VendorData: [][]byte{half}})
	equal(t, []any{summarise(findings), len(config.Scripts), config.Partial}, []any{[]string{"warning too_large 2:3"}, 600, true})
}

type crashingForm struct{}

func (*crashingForm) decode(_ *decoder, n *yamltree.Node, _ yamltree.Place) { _ = n.Items[len(n.Text)] }
func (*crashingForm) schema() schema                                        { return nil }

func TestAPanicIsAnErrorThatSaysSo(t *testing.T) {
	crash := func(context.Context, string, bool) ([]byte, error) { panic(secret) }
	const reporting = "landfall: {controller: {domain: d, token: t}}"
	config, findings := Load(t.Context(), Input{Image: debian, UserData: []byte(multipart(configPart(reporting), "\n#include\nhttp://h")), Fetch: crash})
	equal(t, []any{summarise(findings), config.Partial, config.Landfall.Controller.Domain}, []any{[]string{"error internal 0:0"}, true, "d"})
	if text := findings[0].Text(); !strings.Contains(text, "crashed") || !strings.Contains(text, "budget_test.go:") || strings.Contains(text, secret) {
		t.Error(text)
	}

	config, findings = Load(t.Context(), Input{UserData: []byte(header + "hostname: a"), VendorData: [][]byte{[]byte("#include\nhttp://h")}, Fetch: crash})
	equal(t, []any{summarise(findings), config.Hostname}, []any{[]string{"warning internal 0:0"}, "a"})

	d := newDecoder()
	d.Guard(yamltree.Place{}, func() { d.into(new(crashingForm), yamltree.TextNode(yamltree.Position{}, "a"), yamltree.Place{}) })
	if text := d.Errors()[0].Text(); !strings.Contains(text, "index out of range [1] with length 0, at budget_test.go:") {
		t.Error(text)
	}
}
