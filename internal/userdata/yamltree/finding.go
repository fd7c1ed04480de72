package yamltree

import (
	"fmt"
	"slices"
	"strings"
)

// Severities of a Finding.
const (
	Error   = "error"
	Warning = "warning"
)

// Finding is something wrong with the configuration. It names keys and places,
// and quotes no value that could be a secret.
type Finding struct {
	Severity string `json:"severity"`
	Code     string `json:"code"`
	File     string `json:"file"`
	// Line and Column count from 1, and are 0 where there is no such place.
	Line    int    `json:"line"`
	Column  int    `json:"column"`
	Key     string `json:"key"`
	Message string `json:"message"`
	// Confined marks a mistake that fails one step, and lets the rest be applied.
	Confined bool `json:"confined,omitempty"`
}

// Text is the finding without its severity: "FILE:LINE:COLUMN: KEY: MESSAGE".
func (f Finding) Text() string {
	return joinNonEmpty(f.Place(), f.Key, f.Message)
}

// String is the finding as compilers print theirs.
func (f Finding) String() string {
	return joinNonEmpty(f.Place(), f.Severity, f.Key, f.Message) + " [" + f.Code + "]"
}

// Place is "FILE:LINE:COLUMN", or the file alone.
func (f Finding) Place() string {
	if f.Line == 0 {
		return f.File
	}
	return fmt.Sprintf("%s:%d:%d", f.File, f.Line, f.Column)
}

func joinNonEmpty(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ": ")
}

// Findings are in the order of their files and lines.
type Findings []Finding

// HasErrors reports whether any finding is an error.
func (fs Findings) HasErrors() bool {
	return slices.ContainsFunc(fs, func(f Finding) bool { return f.Severity == Error })
}

// StopsAll reports whether a machine would apply none of the configuration.
func (fs Findings) StopsAll() bool {
	return slices.ContainsFunc(fs, func(f Finding) bool { return f.Severity == Error && !f.Confined })
}
