package userdata

import (
	"fmt"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/jinja"
)

// MaxSize is the most that user-data may come to, unpacked and with its includes.
const MaxSize = 16 << 20

// Limits on one load. docs/configuration.md has them in a table.
const (
	maxNesting = 16
	maxParts   = 1000
	// maxHandled counts bytes again each time that they are unpacked or parsed.
	maxHandled = 4 * MaxSize
	// maxNodes and maxDepth hold with aliases expanded.
	maxNodes = 200_000
	maxDepth = 64
	// maxSeparators bounds the YAML parser's own memory, before any node exists.
	maxSeparators = 1_000_000
	// maxMerged counts the values so far again for each part that is merged into them.
	maxMerged = 4_000_000
	// maxReread bounds the parsing that only serves to explain or soften a mistake.
	maxReread = 16 << 20
)

const fetchHint = "fetch large files with write_files' source"

// A resource is something that a load may use only so much of.
type resource int

// The resources that a budget counts.
const (
	unpackedBytes resource = iota
	handledBytes
	partCount
	nodeCount
	separatorCount
	mergedCount
	resources
)

func (r resource) limit() int {
	return [resources]int{MaxSize, maxHandled, maxParts, maxNodes, maxSeparators, maxMerged}[r]
}

func (r resource) refusal() string {
	switch r {
	case unpackedBytes:
		return fmt.Sprintf("the data is %v; %s", errTooLarge, fetchHint)
	case handledBytes:
		return fmt.Sprintf("the data comes to over %d MiB, counted at each level of packing and with aliases expanded; %s", maxHandled>>20, fetchHint)
	case partCount:
		return fmt.Sprintf("the data has over %d parts, includes and patch operations; join some", maxParts)
	case nodeCount:
		return fmt.Sprintf("the YAML has over %d values in all, with its aliases expanded; %s", maxNodes, fetchHint)
	case separatorCount:
		return fmt.Sprintf("the YAML has over %d lines and entries in all; %s", maxSeparators, fetchHint)
	default:
		return "too many parts are merged into a large configuration; join them, or put the large one last"
	}
}

// budget is what one load has used. All of its documents share it, so that a
// limit cannot be walked around with many parts that are each within it.
type budget struct {
	used      [resources]int
	templates jinja.Budget
	reread    int
}

// spend counts amount against a limit. Past it, it reports an error and stops r's reading.
func (b *budget) spend(what resource, amount int, at place, r *report) bool {
	if b.used[what] += amount; b.used[what] > what.limit() {
		r.stopf(at, codeTooLarge, "%s", what.refusal())
	}
	return !r.stopped
}

// mayReread reports whether text can be parsed once more to explain a mistake.
func (b *budget) mayReread(text string) bool {
	if len(text) > maxReread-b.reread {
		return false
	}
	// A separator stands for a node, which costs far more than a byte.
	b.reread += len(text) + 32*countSeparators(text)
	return b.reread <= maxReread
}

// countSeparators counts all that can begin a value in YAML.
func countSeparators(text string) int {
	count := -strings.Count(text, "\r\n")
	for _, separator := range []string{"\n", "\r", "\u0085", "\u2028", "\u2029", ",", "[", "{", "- ", "-\t", ": ", ":\t", "? ", "?\t"} {
		count += strings.Count(text, separator)
	}
	return count
}

// measure returns n's size, and whether it is within the limits of one document.
// Copies share their nodes, so a few of them can stand for billions.
func measure(n *node) (nodes, bytes int, fits bool) {
	var walk func(n *node, depth int) bool
	walk = func(n *node, depth int) bool {
		nodes++
		if bytes += len(n.text); nodes > maxNodes || bytes > MaxSize || depth > maxDepth {
			return false
		}
		for _, item := range n.items {
			if !walk(item, depth+1) {
				return false
			}
		}
		for _, p := range n.pairs {
			if bytes += len(p.key); !walk(p.value, depth+1) {
				return false
			}
		}
		return true
	}
	fits = walk(n, 0)
	return nodes, bytes, fits
}
