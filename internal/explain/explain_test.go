package explain

import (
	"regexp"
	"strings"
	"testing"
)

func TestEveryLineIsAWholeEntry(t *testing.T) {
	form := regexp.MustCompile(`^(|# .+|[a-z_]+ \| [^|]+\. \|( .+\.)?)\n$`)
	for line := range strings.Lines(catalog) {
		if !form.MatchString(line) {
			t.Errorf("want CODE | MEANING. | CURE., not %q", line)
		}
	}
	for _, entry := range All() {
		if found, err := Find(entry.Code); err != nil || found != entry {
			t.Errorf("%s finds %+v, %v; is it listed twice?", entry.Code, found, err)
		}
	}
}

func TestFindTakesACodeAsPeopleTypeIt(t *testing.T) {
	for typed, want := range map[string]string{
		"DEVICE_MISSING": "device_missing", "device-missing": "device_missing", "[unknown_key]": "unknown_key",
		`"step_failed",`: "step_failed", "landfall-not-installed-no-package": "no_package",
	} {
		if got, err := Find(typed); err != nil || got.Code != want {
			t.Errorf("%s finds %q, %v", typed, got.Code, err)
		}
	}
	for typed, want := range map[string]string{
		"devcie_missing": "did you mean device_missing?", "fsck": "did you mean fsck_failed?",
		"zzzzzz": "lists them all", "": "lists them all",
	} {
		if _, err := Find(typed); err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%q gives %v, want %s", typed, err, want)
		}
	}
}
