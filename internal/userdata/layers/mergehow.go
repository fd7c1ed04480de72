package layers

import (
	"errors"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// mergeRules is a merge_how: the options for each of "dict", "list" and "str".
// A kind of value that it does not name keeps the earlier part's value.
type mergeRules map[string][]string

var errMergeRules = errors.New("must be like list(append)+dict(no_replace,recurse_list)+str()")

func defaultMergeRules() mergeRules { return mergeRules{"dict": {"replace"}, "list": {}, "str": {}} }

// rulesOf returns the rules that a document gives for itself, which may be none.
func rulesOf(root *yamltree.Node) (mergeRules, error) {
	rules := mergeRules{}
	return rules, rules.addNode(root.Get(rulesPlace(root).Key))
}

func rulesPlace(root *yamltree.Node) yamltree.Place {
	for _, key := range []string{"merge_how", "merge_type"} {
		if value := root.Get(key); !value.IsNull() {
			return yamltree.Place{Position: value.Position, Key: key}
		}
	}
	return yamltree.Place{Position: root.Position, Key: "merge_how"}
}

// mergeBy merges the document next into sofar by next's own rules, and warns of what is lost.
func mergeBy(r *yamltree.Report, rules mergeRules, sofar, next *yamltree.Node, cure string) *yamltree.Node {
	at := rulesPlace(next)
	next = next.Without("merge_how", "merge_type")
	merged := WithLandfall(sofar, next, rules.merge)
	if rules["dict"] == nil {
		r.Skipf(at, yamltree.CodeNoEffect, "the merge rules have no dict(), so what they come with is not applied, as in cloud-init; add +dict(recurse_list)")
	} else {
		warnOfDropped(r, sofar, next, merged, cure)
	}
	return merged
}

func (r mergeRules) add(name string, options []string) error {
	if !slices.Contains([]string{"dict", "list", "str"}, name) {
		return errMergeRules
	}
	if r[name] == nil {
		// Few are kept, since they are looked through for every value.
		r[name] = slices.DeleteFunc(strings.Fields("replace no_replace append prepend allow_delete recurse_list recurse_array recurse_dict recurse_str"),
			func(option string) bool { return !slices.Contains(options, option) })
	}
	return nil
}

func (r mergeRules) addText(text string) error {
	if len(text) > 1<<10 {
		return errMergeRules
	}
	for _, rule := range yamltree.SplitAt(strings.ReplaceAll(strings.ToLower(text), "-", "_"), "+") {
		name, rest, _ := strings.Cut(rule, "(")
		options, closed := strings.CutSuffix(rest, ")")
		if !closed {
			return errMergeRules
		}
		if err := r.add(name, yamltree.SplitAt(options, ",")); err != nil {
			return err
		}
	}
	return nil
}

func (r mergeRules) addNode(n *yamltree.Node) error {
	if n.IsNull() {
		return nil
	}
	if n.Kind == yamltree.Scalar {
		return r.addText(n.Text)
	}
	for _, rule := range n.Elements() {
		words := rule.Items
		if rule.Kind == yamltree.Mapping {
			words = append([]*yamltree.Node{rule.Get("name")}, rule.Get("settings").Elements()...)
		}
		if len(words) == 0 || words[0] == nil {
			return errMergeRules
		}
		var options []string
		for _, word := range words[1:] {
			options = append(options, yamltree.SplitAt(word.Text[:min(len(word.Text), 100)], ",")...)
		}
		if err := r.add(words[0].Text, options); err != nil {
			return err
		}
	}
	return nil
}

func (r mergeRules) has(name string, options ...string) bool {
	return slices.ContainsFunc(options, func(option string) bool { return slices.Contains(r[name], option) })
}

// merge joins an earlier part's value and a later one's, as cloud-init does.
func (r mergeRules) merge(earlier, later *yamltree.Node) *yamltree.Node {
	switch {
	case earlier.Kind == yamltree.Mapping && r["dict"] != nil && later.Kind == yamltree.Mapping:
		return mergePairs(earlier, later, func(e, l yamltree.Pair) *yamltree.Node { return r.mergeValue(e.Value, l.Value) })
	case earlier.Kind == yamltree.List && r["list"] != nil:
		return r.mergeList(earlier, later)
	case earlier.Describe() != "text" || r["str"] == nil:
		return earlier
	case r.has("str", "append") && later.Kind == yamltree.Scalar:
		return yamltree.TextNode(later.Position, earlier.Text+later.Text)
	}
	return later
}

func (r mergeRules) mergeValue(earlier, later *yamltree.Node) *yamltree.Node {
	switch {
	case later.IsNull() && r.has("dict", "allow_delete"):
		return nil
	case r.has("dict", "replace"):
		return later
	case later.Kind == yamltree.Mapping, r.recurses("dict", later):
		return r.merge(earlier, later)
	}
	return earlier
}

func (r mergeRules) recurses(name string, into *yamltree.Node) bool {
	switch into.Kind {
	case yamltree.Mapping:
		return r.has(name, "recurse_dict")
	case yamltree.List:
		return r.has(name, "recurse_list", "recurse_array")
	}
	return into.Describe() == "text" && r.has(name, "recurse_str")
}

func (r mergeRules) mergeList(earlier, later *yamltree.Node) *yamltree.Node {
	switch {
	case r.has("list", "append"):
		return yamltree.ListNode(later.Position, slices.Concat(earlier.Items, later.Elements())...)
	case r.has("list", "prepend"):
		return yamltree.ListNode(later.Position, slices.Concat(later.Elements(), earlier.Items)...)
	case r.has("list", "no_replace") && !r.has("list", "replace"):
		return earlier
	case later.Kind != yamltree.List:
		return later
	}
	// Replacing goes index by index, and never makes the list longer.
	merged := yamltree.ListNode(later.Position, slices.Clone(earlier.Items)...)
	for i, item := range later.Items[:min(len(later.Items), len(earlier.Items))] {
		if r.recurses("list", item) {
			item = r.merge(earlier.Items[i], item)
		}
		merged.Items[i] = item
	}
	return merged
}
