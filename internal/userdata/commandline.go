package userdata

import (
	"encoding/hex"
	"regexp"
	"strings"
)

// commandLineFile is what findings call the settings on the command line.
const commandLineFile = "kernel command line"

// readCommandLineSettings returns the YAML between each "cc:" and its "end_cc". As
// in cloud-init, text that is no YAML is skipped: without an end, it may just be
// the kernel's other arguments.
func readCommandLineSettings(line string, b *budget, r *report) *node {
	at := position{origin: fromCloudImage, file: commandLineFile, line: 1}
	if i := strings.Index(" "+line, " cloud-config-url="); i >= 0 {
		at.column = i + 1
		r.skipf(place{at, "cloud-config-url"}, codeUnsupported, "is not fetched; give a seed with ds=nocloud;s=URL, or the settings between cc: and end_cc")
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
	var own report
	root := parseSettings(document{origin: at.origin, file: at.file, text: cleanText(strings.Join(pieces, "\n")), budget: b}, &own)
	for _, e := range own.entries {
		if e.Severity == Error {
			e, root = e.skip("; so nothing between cc: and end_cc is applied"), nil
		}
		r.keep(e)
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
