package userdata

import (
	"reflect"
	"slices"
	"testing"
)

// Whatever the rules, a merge changes neither side, and drops no command in silence.
func FuzzMergeRules(f *testing.F) {
	for _, rules := range []string{"dict()", "list(append)+dict(recurse_list)", "list(recurse_dict)+dict(recurse_list,recurse_str)+str(append)", "dict(replace,allow_delete)"} {
		f.Add("{runcmd: [a, [b]], ntp: {servers: [s]}, fqdn: a}", "{runcmd: [c], ntp: ~, fqdn: b}", rules)
		f.Add("landfall: {volumes: [{name: v}]}\nbootcmd: &a [{a: b}]", "landfall: {steps: [{name: a}]}\nbootcmd: [{a: c}]", rules)
	}
	f.Fuzz(func(t *testing.T, first, second, how string) {
		a, b, rules := parseSettings(document{text: first}, new(report)), parseSettings(document{text: second}, new(report)), mergeRules{}
		if a == nil || b == nil || rules.addText(how) != nil {
			return
		}
		before := []any{a.value(), b.value()}
		var r report
		merged := mergeBy(&r, rules, a, b, "")
		if after := []any{a.value(), b.value()}; !reflect.DeepEqual(after, before) {
			t.Errorf("the merge made %v of %v", after, before)
		}
		for _, given := range []*node{a.get("runcmd"), b.get("runcmd")} {
			for _, command := range given.elements() {
				kept := slices.ContainsFunc(merged.get("runcmd").elements(), func(n *node) bool { return n.text == command.text })
				if given.kind == list && !command.isNull() && !kept && len(r.entries) == 0 {
					t.Errorf("%q is dropped without a warning", command.text)
				}
			}
		}
	})
}
