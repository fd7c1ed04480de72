package explain

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/testing/reference"
)

func TestReferenceIsCurrent(t *testing.T) {
	page := reference.Notice + "# Codes\n\n" +
		"Every reason, warning and error has a stable code, which `--json` gives in the field `code`. Each entry says what a code\n" +
		"means and then, in italics, what to do. An entry with no italics needs nothing done, and codes that share a cure stand\n" +
		"together. On a machine, `agent explain CODE` prints the same.\n\n" +
		"The installer of `agent wrap` shows its code in cloud-init's error, as in `landfall-not-installed-no-package`.\n"
	var topic string
	for _, group := range byCure(All()) {
		if group[0].Topic != topic {
			topic = group[0].Topic
			page += "\n## " + topic + "\n"
		}
		page += paragraph(group)
	}
	reference.Check(t, "../../docs/reference/codes.md", page)
}

// byCure groups the entries of a topic that have the same cure.
func byCure(entries []Entry) (groups [][]Entry) {
	for _, entry := range entries {
		i := slices.IndexFunc(groups, func(group []Entry) bool { return group[0].Topic == entry.Topic && group[0].Cure == entry.Cure })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], entry)
	}
	return groups
}

func paragraph(group []Entry) string {
	var lines []string
	for _, entry := range group {
		lines = append(lines, fmt.Sprintf("<a name=%[1]q></a>**`%[1]s`** %[2]s", entry.Code, entry.Meaning))
	}
	text := strings.Join(lines, "<br>\n")
	switch cure := group[0].Cure; {
	case cure != "" && len(group) > 1:
		text += "<br>\n_" + cure + "_"
	case cure != "":
		text += " _" + cure + "_"
	}
	return "\n" + text + "\n"
}
