package yamltree

import (
	"fmt"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/jinja"
)

// MaxSize is the most that user-data may come to, unpacked and with its includes.
const MaxSize = 16 << 20

// Limits on one load. docs/reference/user-data.md has the main ones in a table.
const (
	MaxNesting = 16
	MaxParts   = 1000
	// maxHandled counts bytes again each time that they are unpacked or parsed.
	maxHandled = 4 * MaxSize
	// MaxNodes and MaxDepth hold with aliases expanded.
	MaxNodes = 200_000
	MaxDepth = 64
	// MaxSeparators bounds the YAML parser's own memory, before any node exists.
	MaxSeparators = 1_000_000
	// maxMerged counts the values so far again for each part that is merged into them.
	maxMerged = 4_000_000
	// maxReread bounds the parsing that only serves to explain or soften a mistake.
	maxReread = 16 << 20
)

const fetchHint = "fetch large files with write_files' source"

// A Resource is something that a load may use only so much of.
type Resource int

// The resources that a budget counts.
const (
	UnpackedBytes Resource = iota
	HandledBytes
	PartCount
	nodeCount
	separatorCount
	MergedCount
	resources
)

func (r Resource) limit() int {
	return [resources]int{MaxSize, maxHandled, MaxParts, MaxNodes, MaxSeparators, maxMerged}[r]
}

func (r Resource) refusal() string {
	switch r {
	case UnpackedBytes:
		return fmt.Sprintf("the data is %v; %s", ErrTooLarge, fetchHint)
	case HandledBytes:
		return fmt.Sprintf("the data comes to over %d MiB, counted at each level of packing and with aliases expanded; %s", maxHandled>>20, fetchHint)
	case PartCount:
		return fmt.Sprintf("the data has over %d parts, includes and patch operations; join some", MaxParts)
	case nodeCount:
		return fmt.Sprintf("the YAML has over %d values in all, with its aliases expanded; %s", MaxNodes, fetchHint)
	case separatorCount:
		return fmt.Sprintf("the YAML has over %d lines and entries in all; %s", MaxSeparators, fetchHint)
	default:
		return "too many parts are merged into a large configuration; join them, or put the large one last"
	}
}

// Budget is what one load has used. All of its documents share it, so that a
// limit cannot be walked around with many parts that are each within it.
type Budget struct {
	used      [resources]int
	Templates jinja.Budget
	reread    int
}

// Spend counts amount against a limit. Past it, it reports an error and stops r's reading.
func (b *Budget) Spend(what Resource, amount int, at Place, r *Report) bool {
	if b.used[what] += amount; b.used[what] > what.limit() {
		r.Stopf(at, CodeTooLarge, "%s", what.refusal())
	}
	return !r.Stopped
}

// MayReread reports whether text can be parsed once more to explain a mistake.
func (b *Budget) MayReread(text string) bool {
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

// Measure returns n's size, and whether it is within the limits of one document.
// Copies share their nodes, so a few of them can stand for billions.
func Measure(n *Node) (nodes, bytes int, fits bool) {
	var walk func(n *Node, depth int) bool
	walk = func(n *Node, depth int) bool {
		nodes++
		if bytes += len(n.Text); nodes > MaxNodes || bytes > MaxSize || depth > MaxDepth {
			return false
		}
		for _, item := range n.Items {
			if !walk(item, depth+1) {
				return false
			}
		}
		for _, p := range n.Pairs {
			if bytes += len(p.Key); !walk(p.Value, depth+1) {
				return false
			}
		}
		return true
	}
	fits = walk(n, 0)
	return nodes, bytes, fits
}
