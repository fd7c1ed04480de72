package userdata

import (
	"errors"
	"slices"
	"strings"
)

// mergeRules is a merge_how: the options for each of "dict", "list" and "str".
// A kind of value that it does not name keeps the earlier part's value.
type mergeRules map[string][]string

var errMergeRules = errors.New("must be like list(append)+dict(no_replace,recurse_list)+str()")

func defaultMergeRules() mergeRules { return mergeRules{"dict": {"replace"}, "list": {}, "str": {}} }

// rulesOf returns the rules that a document gives for itself, which may be none.
func rulesOf(root *node) (mergeRules, error) {
	rules := mergeRules{}
	return rules, rules.addNode(root.get(rulesPlace(root).key))
}

func rulesPlace(root *node) place {
	for _, key := range []string{"merge_how", "merge_type"} {
		if value := root.get(key); !value.isNull() {
			return place{value.position, key}
		}
	}
	return place{root.position, "merge_how"}
}

// mergeBy merges the document next into sofar by next's own rules, and warns of what is lost.
func mergeBy(r *report, rules mergeRules, sofar, next *node, cure string) *node {
	at := rulesPlace(next)
	next = next.without("merge_how", "merge_type")
	merged := withLandfall(sofar, next, rules.merge)
	if rules["dict"] == nil {
		r.skipf(at, codeNoEffect, "the merge rules have no dict(), so what they come with is not applied, as in cloud-init; add +dict(recurse_list)")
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
	for _, rule := range splitAt(strings.ReplaceAll(strings.ToLower(text), "-", "_"), "+") {
		name, rest, _ := strings.Cut(rule, "(")
		options, closed := strings.CutSuffix(rest, ")")
		if !closed {
			return errMergeRules
		}
		if err := r.add(name, splitAt(options, ",")); err != nil {
			return err
		}
	}
	return nil
}

func (r mergeRules) addNode(n *node) error {
	if n.isNull() {
		return nil
	}
	if n.kind == scalar {
		return r.addText(n.text)
	}
	for _, rule := range n.elements() {
		words := rule.items
		if rule.kind == mapping {
			words = append([]*node{rule.get("name")}, rule.get("settings").elements()...)
		}
		if len(words) == 0 || words[0] == nil {
			return errMergeRules
		}
		var options []string
		for _, word := range words[1:] {
			options = append(options, splitAt(word.text[:min(len(word.text), 100)], ",")...)
		}
		if err := r.add(words[0].text, options); err != nil {
			return err
		}
	}
	return nil
}

func (r mergeRules) has(name string, options ...string) bool {
	return slices.ContainsFunc(options, func(option string) bool { return slices.Contains(r[name], option) })
}

// merge joins an earlier part's value and a later one's, as cloud-init does.
func (r mergeRules) merge(earlier, later *node) *node {
	switch {
	case earlier.kind == mapping && r["dict"] != nil && later.kind == mapping:
		return mergePairs(earlier, later, func(e, l pair) *node { return r.mergeValue(e.value, l.value) })
	case earlier.kind == list && r["list"] != nil:
		return r.mergeList(earlier, later)
	case earlier.describe() != "text" || r["str"] == nil:
		return earlier
	case r.has("str", "append") && later.kind == scalar:
		return textNode(later.position, earlier.text+later.text)
	}
	return later
}

func (r mergeRules) mergeValue(earlier, later *node) *node {
	switch {
	case later.isNull() && r.has("dict", "allow_delete"):
		return nil
	case r.has("dict", "replace"):
		return later
	case later.kind == mapping, r.recurses("dict", later):
		return r.merge(earlier, later)
	}
	return earlier
}

func (r mergeRules) recurses(name string, into *node) bool {
	switch into.kind {
	case mapping:
		return r.has(name, "recurse_dict")
	case list:
		return r.has(name, "recurse_list", "recurse_array")
	}
	return into.describe() == "text" && r.has(name, "recurse_str")
}

func (r mergeRules) mergeList(earlier, later *node) *node {
	switch {
	case r.has("list", "append"):
		return listNode(later.position, slices.Concat(earlier.items, later.elements())...)
	case r.has("list", "prepend"):
		return listNode(later.position, slices.Concat(later.elements(), earlier.items)...)
	case r.has("list", "no_replace") && !r.has("list", "replace"):
		return earlier
	case later.kind != list:
		return later
	}
	// Replacing goes index by index, and never makes the list longer.
	merged := listNode(later.position, slices.Clone(earlier.items)...)
	for i, item := range later.items[:min(len(later.items), len(earlier.items))] {
		if r.recurses("list", item) {
			item = r.merge(earlier.items[i], item)
		}
		merged.items[i] = item
	}
	return merged
}
