package registry

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/landfall-agent/landfall/internal/userdata"
)

func TestMergedTextMeansWhatItsPartsDo(t *testing.T) {
	const group = `#cloud-config
landfall:
  steps:
    - &base {name: tools, run: old, env: &env {A: yes, MODE: "0644", EMPTY: ""}, per: change}
    - name: folded
      background: yes
      env: *env
      run: >
        echo one
          indented

        echo "two" # not a comment
    - {<<: *base, name: copy}
  checks: [{name: up, run: [test, -e, "/a: b"]}]
`
	const own = "\ufefflandfall:\r\n  teardown: [{name: bye, run: &env 'echo é'}]\r\n  steps:\r\n    - {name: mine, run: *env}\r\n    - name: tools\r\n      run: |\r\n        new\r\n"
	read := func(text string) userdata.Landfall {
		var config userdata.Config
		if findings := config.AddControllerConfig([]byte(text)); findings.HasErrors() {
			t.Fatalf("%v in:\n%s", findings, text)
		}
		return config.Landfall
	}
	merged, err := mergeConfigs(group, own)
	if err != nil {
		t.Fatal(err)
	}
	want, added := read(group), read(own)
	want.Steps[0], want.Teardown = added.Steps[1], added.Teardown
	want.Steps = append(want.Steps, added.Steps[0])
	if diff := cmp.Diff(want, read(merged), cmp.Exporter(func(reflect.Type) bool { return true })); diff != "" {
		t.Errorf("(-want +got):\n%s\nin:\n%s", diff, merged)
	}
	for _, alone := range [][2]string{{group, ""}, {"", group}} {
		if got, err := mergeConfigs(alone[0], alone[1]); got != group || err != nil {
			t.Errorf("a text that stands alone became %q, %v", got, err)
		}
	}
	if _, err := mergeConfigs(group, "# nothing yet\n"); err != nil {
		t.Errorf("with only a comment: %v", err)
	}
	large := "landfall: {steps: [{name: %s, run: " + strings.Repeat("x", 100<<10) + "}]}"
	if _, err := mergeConfigs(fmt.Sprintf(large, "a"), fmt.Sprintf(large, "b")); err == nil || !strings.Contains(err.Error(), "128 KiB") {
		t.Errorf("two that are too large together gave %v", err)
	}
}

func TestEveryListThatAControllerCanGiveIsMerged(t *testing.T) {
	// Each has what an entry needs beside its name.
	samples := map[string]string{"steps": "run", "checks": "run", "teardown": "run", "secrets": "file"}
	read := func(text string) (userdata.Landfall, bool) {
		var config userdata.Config
		findings := config.AddControllerConfig([]byte(text))
		return config.Landfall, !findings.HasErrors()
	}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[userdata.Landfall]()) {
		key := field.Tag.Get("key")
		if _, accepted := read("landfall: {" + key + ": null}"); !accepted {
			continue
		}
		source, known := samples[key]
		if delete(samples, key); !known {
			t.Errorf("a controller can give landfall.%s: add it to mergeConfigs, and to this test", key)
			continue
		}
		list := func(entries string) string {
			return "landfall: {" + key + ": [" + strings.ReplaceAll(entries, "SOURCE", source) + "]}"
		}
		merged, err := mergeConfigs(list("{name: a, SOURCE: /group}, {name: b, SOURCE: /group}"), list("{name: c, SOURCE: /own}, {name: a, SOURCE: /own}"))
		got, _ := read(merged)
		want, valid := read(list("{name: a, SOURCE: /own}, {name: b, SOURCE: /group}, {name: c, SOURCE: /own}"))
		if err != nil || !valid || !reflect.DeepEqual(got, want) {
			t.Errorf("%s were merged with the error %v into:\n%s", key, err, merged)
		}
	}
	if len(samples) > 0 {
		t.Errorf("these were not tried: %v", samples)
	}
}
