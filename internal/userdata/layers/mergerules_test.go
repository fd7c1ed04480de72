package layers

import (
	"reflect"
	"slices"
	"testing"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// Whatever the rules, a merge changes neither side, and drops no command in silence.
func FuzzMergeRules(f *testing.F) {
	for _, rules := range []string{"dict()", "list(append)+dict(recurse_list)", "list(recurse_dict)+dict(recurse_list,recurse_str)+str(append)", "dict(replace,allow_delete)"} {
		f.Add("{runcmd: [a, [b]], ntp: {servers: [s]}, fqdn: a}", "{runcmd: [c], ntp: ~, fqdn: b}", rules)
		f.Add("landfall: {volumes: [{name: v}]}\nbootcmd: &a [{a: b}]", "landfall: {steps: [{name: a}]}\nbootcmd: [{a: c}]", rules)
	}
	f.Fuzz(func(t *testing.T, first, second, how string) {
		a, b, rules := yamltree.ParseSettings(yamltree.Document{Text: first}, new(yamltree.Report)), yamltree.ParseSettings(yamltree.Document{Text: second}, new(yamltree.Report)), mergeRules{}
		if a == nil || b == nil || rules.addText(how) != nil {
			return
		}
		before := []any{a.Value(), b.Value()}
		var r yamltree.Report
		merged := mergeBy(&r, rules, a, b, "")
		if after := []any{a.Value(), b.Value()}; !reflect.DeepEqual(after, before) {
			t.Errorf("the merge made %v of %v", after, before)
		}
		for _, given := range []*yamltree.Node{a.Get("runcmd"), b.Get("runcmd")} {
			for _, command := range given.Elements() {
				kept := slices.ContainsFunc(merged.Get("runcmd").Elements(), func(n *yamltree.Node) bool { return n.Text == command.Text })
				if given.Kind == yamltree.List && !command.IsNull() && !kept && len(r.Entries) == 0 {
					t.Errorf("%q is dropped without a warning", command.Text)
				}
			}
		}
	})
}
