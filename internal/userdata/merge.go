package userdata

import (
	"hash/maphash"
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

// keepBoth is the rule that joins the lists of two documents.
const keepBoth = "merge_how: list(append)+dict(no_replace,recurse_list)+str()"

// warnOfDropped warns of the commands and files that a or b gave and merged lacks.
func warnOfDropped(r *report, a, b, merged *node, cure string) {
	for _, key := range []string{"bootcmd", "runcmd", "write_files", "snap.commands"} {
		path := strings.Split(key, ".")
		first, second := lookUp(a, path), lookUp(b, path)
		if first == nil || second == nil {
			continue
		}
		for _, side := range [][2]*node{{first, second}, {second, first}} {
			if lost := missing(side[0], lookUp(merged, path)); len(lost) > 0 {
				r.warnf(place{lost[0].position, key}, codeReplaced, "this entry is dropped (%d in all), as in cloud-init, because %s:%d has the key too; %s",
					len(lost), side[1].file, side[1].line, cure)
			}
		}
	}
}

// missing returns the entries of the list given that have no equal in kept.
func missing(given, kept *node) []*node {
	if !given.is(list) || given == kept {
		return nil
	}
	same := map[*node]bool{}
	for _, item := range kept.elements() {
		same[item] = true
	}
	lost := slices.DeleteFunc(slices.Clone(given.items), func(item *node) bool { return same[item] || item.isNull() })
	if len(lost) == 0 {
		return nil
	}
	seed, equal := maphash.MakeSeed(), map[uint64]bool{}
	for _, item := range kept.elements() {
		equal[item.hash(seed)] = true
	}
	return slices.DeleteFunc(lost, func(item *node) bool { return equal[item.hash(seed)] })
}

// cover lays upper over lower, and warns of what is lost.
func cover(r *report, lower, upper *node, cure string) *node {
	merged := withLandfall(lower, upper, overlay)
	warnOfDropped(r, lower, upper, merged, cure)
	return merged
}
