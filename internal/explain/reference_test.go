package explain

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/testing/reference"
)

func TestReferenceIsCurrent(t *testing.T) {
	var page strings.Builder
	page.WriteString(reference.Notice + "# Codes\n\n" +
		"Every reason, warning and error has a stable code, which `--json` gives in the field `code`. Each entry here says what a\n" +
		"code means, and then what to do about it. On a machine, `agent explain CODE` prints the same entry.\n\n" +
		"The installer of `agent wrap` shows its code in cloud-init's error, as in `landfall-not-installed-no-package`.\n")
	var topic string
	for _, entry := range All() {
		if entry.Topic != topic {
			topic = entry.Topic
			fmt.Fprintf(&page, "\n## %s\n", topic)
		}
		fmt.Fprintf(&page, "\n### %s\n\n%s %s\n", entry.Code, entry.Meaning, cmp.Or(entry.Cure, NoCure))
	}
	reference.Check(t, "../../docs/reference/codes.md", page.String())
}
