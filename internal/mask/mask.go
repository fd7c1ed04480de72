// Package mask owns keeping secrets out of text: the forms in which programs print a
// value, and a writer that hides them however the text is split.
package mask

import (
	"bytes"
	"io"
	"slices"
	"strings"
)

// Mark stands for whatever is hidden.
const Mark = "[redacted]"

// shortestStart is how much of a value, at the very end of the output, is taken for one
// that was cut off.
const shortestStart = 8

// Writer passes text on without the values. It holds back only an end that may be the
// start of one, and is not safe for concurrent use.
type Writer struct {
	to    io.Writer
	forms [][]byte
	// held is that end, and hidden says which of its bytes are known to be secret.
	held   []byte
	hidden []bool
	// sent counts the bytes of held that Flush has passed on.
	sent int
	// marked is set if the last thing passed on was a Mark.
	marked bool
}

// NewWriter returns a Writer that hides values.
func NewWriter(to io.Writer, values []string) *Writer {
	var all []string
	for _, value := range values {
		all = append(all, formsOf(value)...)
	}
	slices.Sort(all)
	w := &Writer{to: to}
	for _, form := range slices.Compact(all) {
		if form != "" {
			w.forms = append(w.forms, []byte(form))
		}
	}
	return w
}

// Text returns text without the values.
func Text(text string, values []string) string {
	var masked strings.Builder
	w := NewWriter(&masked, values)
	_, _ = w.Write([]byte(text)) // a strings.Builder takes every write
	_ = w.Flush()
	return masked.String()
}

func (w *Writer) Write(p []byte) (int, error) {
	if len(w.forms) == 0 {
		return w.to.Write(p)
	}
	w.held, w.hidden = append(w.held, p...), append(w.hidden, make([]bool, len(p))...)
	settled := len(w.held)
	for _, form := range w.forms {
		w.hide(form)
		settled = min(settled, startOf(form, w.held))
	}
	err := w.send(settled)
	w.held, w.hidden, w.sent = slices.Delete(w.held, 0, settled), slices.Delete(w.hidden, 0, settled), w.sent-settled
	return len(p), err
}

// Redirect has the rest of the text go elsewhere.
func (w *Writer) Redirect(to io.Writer) { w.to = to }

// Flush passes on what is held back. If more is written, the rest of a value is still hidden.
func (w *Writer) Flush() error {
	if len(w.held) >= shortestStart {
		w.hideRange(0, len(w.held))
	}
	return w.send(len(w.held))
}

// hide finds overlapping matches too, of which replacing one by one would leave a part.
func (w *Writer) hide(form []byte) {
	for at, done := 0, 0; ; at++ {
		i := bytes.Index(w.held[at:], form)
		if i < 0 {
			return
		}
		at += i
		w.hideRange(max(at, done), at+len(form))
		done = at + len(form)
	}
}

func (w *Writer) hideRange(from, to int) {
	for i := from; i < to; i++ {
		w.hidden[i] = true
	}
}

// startOf returns where the longest end of text begins that more text could make into form.
func startOf(form, text []byte) int {
	for i := max(0, len(text)-len(form)+1); i < len(text); i++ {
		if text[i] == form[0] && bytes.HasPrefix(form, text[i:]) {
			return i
		}
	}
	return len(text)
}

func (w *Writer) send(end int) error {
	var text []byte
	for ; w.sent < end; w.sent++ {
		if !w.hidden[w.sent] {
			text = append(text, w.held[w.sent])
		} else if !w.marked {
			text = append(text, Mark...)
		}
		w.marked = w.hidden[w.sent]
	}
	if len(text) == 0 {
		return nil
	}
	_, err := w.to.Write(text)
	return err
}
