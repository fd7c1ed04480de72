// Package explain owns the meaning and the cure of every code that Landfall prints.
//
// They are in codes.txt, as "CODE | MEANING | CURE" under "# TOPIC". An empty cure
// means that there is nothing to do. The file is parsed only when it is asked for,
// so it costs a boot nothing. After editing it, run `make reference`.
package explain

import (
	_ "embed" // for the catalog
	"fmt"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

//go:embed codes.txt
var catalog string

// NoCure is said in place of an empty cure.
const NoCure = "Nothing needs doing."

// Entry explains one code, in whole sentences.
type Entry struct {
	Topic, Code, Meaning string
	// Cure is empty if there is nothing to do.
	Cure string
}

// All returns every entry, with those of a topic together.
func All() (entries []Entry) {
	var topic string
	for line := range strings.Lines(catalog) {
		if title, isTitle := strings.CutPrefix(line, "# "); isTitle {
			topic = strings.TrimSpace(title)
		} else if code, rest, isEntry := strings.Cut(line, " | "); isEntry {
			meaning, cure, _ := strings.Cut(rest, " |")
			entries = append(entries, Entry{topic, code, meaning, strings.TrimSpace(cure)})
		}
	}
	return entries
}

// installerPrefix starts the name of the script by which wrap's installer shows its code.
const installerPrefix = "landfall-not-installed-"

// Find returns a code's entry. Case, dashes for underscores, and the brackets or quotes
// that were copied with it do not matter. The error names the nearest codes.
func Find(code string) (Entry, error) {
	word := yamltree.Fold(strings.TrimPrefix(strings.Trim(code, "[]\"'`.,: \t\r\n"), installerPrefix))
	var codes, containing []string
	for _, entry := range All() {
		folded := yamltree.Fold(entry.Code)
		if folded == word {
			return entry, nil
		}
		if codes = append(codes, entry.Code); len(word) > 2 && strings.Contains(folded, word) {
			containing = append(containing, entry.Code)
		}
	}
	hint := yamltree.DidYouMean(word, codes)
	switch {
	case len(containing) > 0:
		hint = "; did you mean " + strings.Join(containing, " or ") + "?"
	case hint == "":
		hint = `; "agent explain" lists them all`
	}
	return Entry{}, fmt.Errorf("there is no code %.64q%s", code, hint)
}
