package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// Link is a step or a wait on the chain that decided when the node was ready.
type Link struct {
	// Kind is "step", "volume", "check", "secret", or "wait" for anything else.
	Kind string `json:"kind"`
	Name string `json:"name"`
	// StartMS counts from power-on, and is where the link before it ends.
	StartMS    int64 `json:"start_ms"`
	DurationMS int64 `json:"duration_ms"`
}

// maxLinks keeps the status of a node with a thousand steps small.
const maxLinks = 40

// Shorten keeps the longest links of a chain, and joins each run of the others.
func Shorten(chain []Link) (short []Link) {
	if len(chain) <= maxLinks {
		return chain
	}
	byLength := slices.SortedStableFunc(slices.Values(chain), func(a, b Link) int { return cmp.Compare(b.DurationMS, a.DurationMS) })
	joined := 0
	for _, link := range chain {
		if slices.Contains(byLength[:maxLinks/2], link) {
			short, joined = append(short, link), 0
		} else if joined++; joined == 1 {
			short = append(short, link)
		} else {
			last := &short[len(short)-1]
			last.Kind, last.Name, last.DurationMS = "wait", fmt.Sprintf("%d shorter steps and waits", joined), last.DurationMS+link.DurationMS
		}
	}
	return short
}

// ChainText returns the time until ready, and each link's share of it, for a terminal.
func (s Status) ChainText() string {
	var text strings.Builder
	fmt.Fprintf(&text, "ready %s after power-on\n\n", Span(time.Duration(s.ReadyAfterMS)*time.Millisecond))
	cells := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprint(cells, "start\ttook\tshare\t\n")
	for _, link := range s.Chain {
		_, _ = fmt.Fprintf(cells, "%.3fs\t%.3fs\t%.0f%%\t  %-6s  %s\n", float64(link.StartMS)/1e3, float64(link.DurationMS)/1e3,
			100*float64(link.DurationMS)/float64(max(s.ReadyAfterMS, 1)), Printable(link.Kind), Printable(link.Name))
	}
	_ = cells.Flush() // a strings.Builder takes every write
	return text.String()
}
