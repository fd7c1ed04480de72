package layers

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// mergePairs adds upper's keys to lower's. For a key in both, combine gives the
// value, or nil to drop the key.
func mergePairs(lower, upper *yamltree.Node, combine func(lower, upper yamltree.Pair) *yamltree.Node) *yamltree.Node {
	merged := yamltree.MapNode(upper.Position, slices.Clone(lower.Pairs)...)
	index := make(map[string]int, len(lower.Pairs))
	for i, p := range lower.Pairs {
		index[p.Key] = i
	}
	for _, p := range upper.Pairs {
		i, shared := index[p.Key]
		if !shared {
			merged.Pairs = append(merged.Pairs, p)
		} else if value := combine(lower.Pairs[i], p); value != lower.Pairs[i].Value {
			merged.Pairs[i] = yamltree.Pair{Key: p.Key, Position: p.Position, Value: value}
		}
	}
	merged.Pairs = slices.DeleteFunc(merged.Pairs, func(p yamltree.Pair) bool { return p.Value == nil })
	return merged
}

// Overlay merges layers: mappings merge, and anything else in upper stands alone.
func Overlay(lower, upper *yamltree.Node) *yamltree.Node {
	if !lower.Is(yamltree.Mapping) || upper.Kind != yamltree.Mapping {
		return upper
	}
	return mergePairs(lower, upper, func(l, u yamltree.Pair) *yamltree.Node { return Overlay(l.Value, u.Value) })
}

// WithLandfall merges two documents with merge, except for their landfall keys.
// Those always merge by name, since dropping an earlier list could drop a volume.
func WithLandfall(lower, upper *yamltree.Node, merge func(lower, upper *yamltree.Node) *yamltree.Node) *yamltree.Node {
	if lower.Get("landfall") == nil || upper.Get("landfall") == nil {
		return merge(lower, upper)
	}
	ours := mergeByName(lower.Get("landfall"), upper.Get("landfall"))
	return merge(lower.Without("landfall"), upper.Without("landfall")).With("landfall", ours)
}

func mergeByName(lower, upper *yamltree.Node) *yamltree.Node {
	switch {
	case upper.IsNull():
		return lower
	case !lower.Is(yamltree.Mapping) || upper.Kind != yamltree.Mapping:
		return upper
	}
	return mergePairs(lower, upper, func(l, u yamltree.Pair) *yamltree.Node {
		switch u.Key {
		case "volumes", "steps", "teardown":
			return mergeEntries(l.Value, u.Value)
		case "checks":
			return mergeEntries(l.Value, u.Value, "http", "tcp", "unit", "run")
		case "secrets":
			return mergeEntries(l.Value, u.Value, "file", "command")
		case "controller":
			return overlayEntry(l.Value, u.Value, "token", "token_file")
		}
		return Overlay(l.Value, u.Value)
	})
}

// mergeEntries keeps lower's order. An entry of upper changes lower's entry of
// the same name, or else goes at the end.
func mergeEntries(lower, upper *yamltree.Node, alternatives ...string) *yamltree.Node {
	if upper.IsNull() {
		return lower
	}
	if lower.Kind != yamltree.List || upper.Kind != yamltree.List {
		return upper
	}
	merged := yamltree.ListNode(upper.Position, slices.Clone(lower.Items)...)
	index := map[string]int{}
	for i, item := range lower.Items {
		if name := item.Get("name"); name != nil {
			index[name.Text] = i
		}
	}
	for _, item := range upper.Items {
		if name := item.Get("name"); name != nil {
			if i, shared := index[name.Text]; shared {
				merged.Items[i] = overlayEntry(merged.Items[i], item, alternatives...)
				// A second entry of this name is a duplicate, and must stay one.
				delete(index, name.Text)
				continue
			}
		}
		merged.Items = append(merged.Items, item)
	}
	return merged
}

// overlayEntry is overlay, where giving one of the alternatives drops the others.
func overlayEntry(lower, upper *yamltree.Node, alternatives ...string) *yamltree.Node {
	if lower.Kind == yamltree.Mapping && slices.ContainsFunc(alternatives, func(key string) bool { return upper.Get(key) != nil }) {
		lower = lower.Without(alternatives...)
	}
	return Overlay(lower, upper)
}

// KeepBoth is the rule that joins the lists of two documents.
const KeepBoth = "merge_how: list(append)+dict(no_replace,recurse_list)+str()"

// warnOfDropped warns of the commands and files that a or b gave and merged lacks.
func warnOfDropped(r *yamltree.Report, a, b, merged *yamltree.Node, cure string) {
	for _, key := range []string{"bootcmd", "runcmd", "write_files", "snap.commands"} {
		path := strings.Split(key, ".")
		first, second := LookUp(a, path), LookUp(b, path)
		if first == nil || second == nil {
			continue
		}
		for _, side := range [][2]*yamltree.Node{{first, second}, {second, first}} {
			if lost := missing(side[0], LookUp(merged, path)); len(lost) > 0 {
				r.Warnf(yamltree.Place{Position: lost[0].Position, Key: key}, yamltree.CodeReplaced, "this entry is dropped (%d in all), as in cloud-init, because %s:%d has the key too; %s",
					len(lost), side[1].File, side[1].Line, cure)
			}
		}
	}
}

// missing returns the entries of the list given that have no equal in kept.
func missing(given, kept *yamltree.Node) []*yamltree.Node {
	if !given.Is(yamltree.List) || given == kept {
		return nil
	}
	same := map[*yamltree.Node]bool{}
	for _, item := range kept.Elements() {
		same[item] = true
	}
	lost := slices.DeleteFunc(slices.Clone(given.Items), func(item *yamltree.Node) bool { return same[item] || item.IsNull() })
	if len(lost) == 0 {
		return nil
	}
	seed, equal := maphash.MakeSeed(), map[uint64]bool{}
	for _, item := range kept.Elements() {
		equal[item.Hash(seed)] = true
	}
	return slices.DeleteFunc(lost, func(item *yamltree.Node) bool { return equal[item.Hash(seed)] })
}

// Cover lays upper over lower, and warns of what is lost.
func Cover(r *yamltree.Report, lower, upper *yamltree.Node, cure string) *yamltree.Node {
	merged := WithLandfall(lower, upper, Overlay)
	warnOfDropped(r, lower, upper, merged, cure)
	return merged
}
