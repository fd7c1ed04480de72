package status

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
)

// Headline returns the state and its reason on one line, with how long it has held.
func (c Condition) Headline(now time.Time) string {
	line := string(c.State)
	if !c.Since.IsZero() {
		line += " for " + Span(now.Sub(c.Since))
	}
	if c.Reason != "" {
		line += ": " + c.Reason
	}
	return Printable(line)
}

// Text returns the status as a table for a terminal.
func (s Status) Text(now time.Time) string {
	var table strings.Builder
	cells := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	row := func(kind, name string, c Condition, span, detail string) {
		if c.Reason != "" {
			detail = c.Reason
		}
		if span == "" && c.ongoing() {
			span = Span(now.Sub(c.Since))
		}
		_, _ = fmt.Fprintf(cells, "  %s\t%s\t%s\t%s\t%s\n", kind, Printable(name), Printable(string(c.State)), span, Printable(detail))
	}
	for _, v := range s.Volumes {
		detail := ""
		if v.State == Mounted {
			detail = fmt.Sprintf("%s (%s) at %s", v.Device, v.FS, v.Path)
		}
		row("volume", v.Name, v.Condition, "", detail)
	}
	for _, step := range s.Steps {
		span := ""
		if step.State == Done || step.State == Failed {
			span = Span(time.Duration(step.DurationMS) * time.Millisecond)
		}
		row("step", step.Name, step.Condition, span, "")
	}
	for _, check := range s.Checks {
		row("check", check.Name, check.Condition, "", "")
	}
	if s.Controller.State != None && s.Controller.State != "" {
		row("controller", "", s.Controller.Condition, "", s.Controller.Address)
	}
	_ = cells.Flush() // a strings.Builder takes every write

	headline := s.Headline(now)
	if s.State == Ready && s.ReadyAfterMS > 0 {
		headline += ", " + Span(time.Duration(s.ReadyAfterMS)*time.Millisecond) + " after power-on"
	}
	sections := []string{headline + "\n"}
	add := func(section string) {
		if section != "" {
			sections = append(sections, section)
		}
	}
	var rows, warnings strings.Builder
	for line := range strings.Lines(table.String()) {
		rows.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	add(rows.String())
	for _, w := range s.Warnings {
		warnings.WriteString("warning: " + Printable(w.Message) + "\n")
	}
	add(warnings.String())
	for _, step := range s.Steps {
		add(tailText(step.Name, step.LogTail))
	}
	for _, check := range s.Checks {
		add(tailText("check "+check.Name, check.LogTail))
	}
	add(Pointer(s.troubles()))
	return strings.Join(sections, "\n")
}

func (c Condition) ongoing() bool {
	return c.State == Waiting || c.State == Running || c.State == Failing || c.State == Connecting
}

func tailText(name string, lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	var text strings.Builder
	text.WriteString("last lines of " + Printable(name) + ":\n")
	for _, line := range lines {
		text.WriteString("  | " + Printable(line) + "\n")
	}
	return text.String()
}

// Span formats a duration to the precision that a person cares about.
func Span(d time.Duration) string {
	switch d = max(d, 0); {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < 10*time.Second:
		return d.Round(100 * time.Millisecond).String()
	default:
		return d.Round(time.Second).String()
	}
}

// Printable makes untrusted text safe for one line of a terminal: it can neither
// move the cursor nor pose as another line.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsGraphic(r):
			return unicode.ReplacementChar
		default:
			return r
		}
	}, text)
}
