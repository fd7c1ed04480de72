package userdata

import (
	"errors"
	"slices"
	"strings"
)

// mergePairs adds upper's keys to lower's. For a key in both, combine gives the
// value, or nil to drop the key.
func mergePairs(lower, upper *node, combine func(lower, upper pair) *node) *node {
	merged := mapNode(upper.position, slices.Clone(lower.pairs)...)
	index := make(map[string]int, len(lower.pairs))
	for i, p := range lower.pairs {
		index[p.key] = i
	}
	for _, p := range upper.pairs {
		i, shared := index[p.key]
		if !shared {
			merged.pairs = append(merged.pairs, p)
		} else if value := combine(lower.pairs[i], p); value != lower.pairs[i].value {
			merged.pairs[i] = pair{p.key, p.position, value}
		}
	}
	merged.pairs = slices.DeleteFunc(merged.pairs, func(p pair) bool { return p.value == nil })
	return merged
}

// overlay merges layers: mappings merge, and anything else in upper stands alone.
func overlay(lower, upper *node) *node {
	if !lower.is(mapping) || upper.kind != mapping {
		return upper
	}
	return mergePairs(lower, upper, func(l, u pair) *node { return overlay(l.value, u.value) })
}

// withLandfall merges two documents with merge, except for their landfall keys.
// Those always merge by name, since dropping an earlier list could drop a volume.
func withLandfall(lower, upper *node, merge func(lower, upper *node) *node) *node {
	if lower.get("landfall") == nil || upper.get("landfall") == nil {
		return merge(lower, upper)
	}
	ours := mergeByName(lower.get("landfall"), upper.get("landfall"))
	return merge(lower.without("landfall"), upper.without("landfall")).with("landfall", ours)
}

func mergeByName(lower, upper *node) *node {
	switch {
	case upper.isNull():
		return lower
	case !lower.is(mapping) || upper.kind != mapping:
		return upper
	}
	return mergePairs(lower, upper, func(l, u pair) *node {
		switch u.key {
		case "volumes", "steps", "teardown":
			return mergeEntries(l.value, u.value)
		case "checks":
			return mergeEntries(l.value, u.value, "http", "tcp", "unit", "run")
		case "controller":
			return overlayEntry(l.value, u.value, "token", "token_file")
		}
		return overlay(l.value, u.value)
	})
}

// mergeEntries keeps lower's order. An entry of upper changes lower's entry of
// the same name, or else goes at the end.
func mergeEntries(lower, upper *node, alternatives ...string) *node {
	if upper.isNull() {
		return lower
	}
	if lower.kind != list || upper.kind != list {
		return upper
	}
	merged := listNode(upper.position, slices.Clone(lower.items)...)
	index := map[string]int{}
	for i, item := range lower.items {
		if name := item.get("name"); name != nil {
			index[name.text] = i
		}
	}
	for _, item := range upper.items {
		if name := item.get("name"); name != nil {
			if i, shared := index[name.text]; shared {
				merged.items[i] = overlayEntry(merged.items[i], item, alternatives...)
				// A second entry of this name is a duplicate, and must stay one.
				delete(index, name.text)
				continue
			}
		}
		merged.items = append(merged.items, item)
	}
	return merged
}

// overlayEntry is overlay, where giving one of the alternatives drops the others.
func overlayEntry(lower, upper *node, alternatives ...string) *node {
	if lower.kind == mapping && slices.ContainsFunc(alternatives, func(key string) bool { return upper.get(key) != nil }) {
		lower = lower.without(alternatives...)
	}
	return overlay(lower, upper)
}

// mergeRules is a merge_how: the options for each of "dict", "list" and "str".
// A kind of value that it does not name keeps the earlier part's value.
type mergeRules map[string][]string

var errMergeRules = errors.New("must be like list(append)+dict(no_replace,recurse_list)+str()")

func defaultMergeRules() mergeRules { return mergeRules{"dict": {"replace"}, "list": {}, "str": {}} }

func (r mergeRules) add(name string, options []string) error {
	if !slices.Contains([]string{"dict", "list", "str"}, name) {
		return errMergeRules
	}
	if r[name] == nil {
		r[name] = append([]string{}, options...)
	}
	return nil
}

func (r mergeRules) addText(text string) error {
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
			options = append(options, splitAt(word.text, ",")...)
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
