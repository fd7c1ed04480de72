package layers

import (
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// CommandLineFile is what findings call the settings on the command line.
const CommandLineFile = "kernel command line"

// readCommandLineSettings returns the YAML between each "cc:" and its "end_cc". As
// in cloud-init, text that is no YAML is skipped: without an end, it may just be
// the kernel's other arguments.
func readCommandLineSettings(line string, b *yamltree.Budget, r *yamltree.Report) *yamltree.Node {
	at := yamltree.Position{Origin: yamltree.FromCloudImage, File: CommandLineFile, Line: 1}
	if i := strings.Index(" "+line, " cloud-config-url="); i >= 0 {
		at.Column = i + 1
		r.Skipf(yamltree.Place{Position: at, Key: "cloud-config-url"}, yamltree.CodeUnsupported, "is not fetched; give a seed with ds=nocloud;s=URL, or the settings between cc: and end_cc")
	}
	var pieces []string
	for _, rest, found := strings.Cut(" "+line, " cc:"); found; _, rest, found = strings.Cut(rest, " cc:") {
		var piece string
		piece, rest, _ = strings.Cut(rest, "end_cc")
		pieces = append(pieces, strings.ReplaceAll(unescapePercents(strings.TrimSpace(piece)), `\n`, "\n"))
	}
	if pieces == nil {
		return nil
	}
	var own yamltree.Report
	root := yamltree.ParseSettings(yamltree.Document{Origin: at.Origin, File: at.File, Text: yamltree.CleanText(strings.Join(pieces, "\n")), Budget: b}, &own)
	for _, e := range own.Entries {
		if e.Severity == yamltree.Error {
			e, root = e.Skip("; so nothing between cc: and end_cc is applied"), nil
		}
		r.Keep(e)
	}
	return root
}

// unescapePercents keeps a percent sign that begins no escape, unlike net/url.
func unescapePercents(text string) string {
	return regexp.MustCompile(`%[[:xdigit:]]{2}`).ReplaceAllStringFunc(text, func(escape string) string {
		char, _ := hex.DecodeString(escape[1:]) // the pattern admits only what decodes
		return string(char)
	})
}
