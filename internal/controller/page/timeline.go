package page

import (
	"fmt"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/status"
)

// minWidth keeps an instant visible, in percent of the axis.
const minWidth = 0.5

// timeline is one boot, drawn from its first event to its last.
type timeline struct {
	store.Boot
	Began  time.Time
	Length string
	Rows   []row
	// Chain is the steps and waits that decided when the node was ready, after ReadyAfter.
	Chain      []row
	ReadyAfter string
}

type row struct {
	Kind, Name string
	status.Condition
	LogTail []string
	// Note is the duration, or why there is no bar.
	Note string
	// Left and Width are in percent. Width is 0 if there is no bar.
	Left, Width float64

	from, to time.Time
}

// newTimeline lays out a boot. now is zero unless the boot is still going on.
func newTimeline(boot store.Boot, now time.Time) timeline {
	t := timeline{Boot: boot}
	add := func(kind, name string, c status.Condition, took time.Duration, tail []string) {
		r := row{Kind: kind, Name: name, Condition: c, LogTail: tail, from: c.Since.Add(-took), to: c.Since}
		switch {
		case c.State == status.Pending || c.Since.IsZero():
			r.from = time.Time{}
		case c.Since.Before(boot.BootedAt):
			r.from, r.Note = time.Time{}, "earlier boot"
		case c.State == status.Running || c.State == status.Waiting:
			r.from, r.to = c.Since, later(c.Since, now)
		}
		t.Rows = append(t.Rows, r)
	}
	for _, volume := range boot.Status.Volumes {
		add("volume", volume.Name, volume.Condition, 0, nil)
	}
	for _, step := range boot.Status.Steps {
		add("step", step.Name, step.Condition, time.Duration(step.DurationMS)*time.Millisecond, step.LogTail)
	}
	for _, check := range boot.Status.Checks {
		add("check", check.Name, check.Condition, 0, check.LogTail)
	}
	t.scale()
	t.ReadyAfter = status.Span(time.Duration(boot.Status.ReadyAfterMS) * time.Millisecond)
	percent := func(ms int64) float64 { return 100 * float64(ms) / float64(max(boot.Status.ReadyAfterMS, 1)) }
	for _, link := range boot.Status.Chain {
		t.Chain = append(t.Chain, row{
			Kind: link.Kind, Name: link.Name, Left: min(percent(link.StartMS), 100-minWidth), Width: max(percent(link.DurationMS), minWidth),
			Note: fmt.Sprintf("%s, %.0f%%", status.Span(time.Duration(link.DurationMS)*time.Millisecond), percent(link.DurationMS)),
		})
	}
	return t
}

func (t *timeline) scale() {
	var end time.Time
	for _, r := range t.Rows {
		if r.from.IsZero() {
			continue
		}
		if t.Began.IsZero() || r.from.Before(t.Began) {
			t.Began = r.from
		}
		end = later(end, r.to)
	}
	length := max(end.Sub(t.Began), time.Millisecond)
	t.Length = status.Span(length)
	percent := func(d time.Duration) float64 { return (100 - minWidth) * float64(d) / float64(length) }
	for i := range t.Rows {
		if r := &t.Rows[i]; !r.from.IsZero() {
			r.Left, r.Width = percent(r.from.Sub(t.Began)), max(percent(r.to.Sub(r.from)), minWidth)
			if r.Note = status.Span(r.to.Sub(r.from)); r.from.Equal(r.to) {
				r.Note = "at " + status.Span(r.from.Sub(t.Began))
			}
		}
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
