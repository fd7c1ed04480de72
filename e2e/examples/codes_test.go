package examples

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/explain"
)

// codeInSource matches the ways in which the source gives a code. The word is in its last group.
var codeInSource = regexp.MustCompile(`(?:` + strings.Join([]string{
	`\bcause\{`, `\b[cC]ode: +`, `\b[cC]ode\w* += `, `\.Code, \w+\.Reason = `, `\.Code[\w., ]* = [A-Z]\w+, `,
	`\b(?:warnf?|Warnf|Waiting|waiting|awaitPlatform|connecting|Problemf)\(`, `\bt\.Warn\(`,
	`\b(?:warnWhile|Become|broken|overrule|sayIfSlow|Warnf|Errorf)\((?:[\w.]+, |"\w+", )+`,
}, "|") + `)"([a-z_]+)"`)

// otherForms are the ways that only one file has.
var otherForms = map[string]*regexp.Regexp{
	"agent/drain.go":                 regexp.MustCompile(`return "([a-z_]+)", `),
	"internal/image/wrap/install.sh": regexp.MustCompile(`\bfail ([a-z-]+) "`),
}

// composedCodes are put together from a key's name and this ending.
var composedCodes = map[string][]string{`"_entry_failed"`: {"runcmd_entry_failed", "bootcmd_entry_failed"}}

// emittedCodes returns each code in the programs' source, with a file that has it.
func emittedCodes(t *testing.T) map[string]string {
	emitted := map[string]string{}
	for _, name := range repositoryFiles(t, ".go", ".sh") {
		if regexp.MustCompile(`_test\.go$|^(e2e|provider|examples|internal/testing)/|test/`).MatchString(name) {
			continue
		}
		source := read(t, name)
		matches := codeInSource.FindAllStringSubmatch(source, -1)
		if form := otherForms[name]; form != nil {
			matches = append(matches, form.FindAllStringSubmatch(source, -1)...)
		}
		for _, match := range matches {
			emitted[strings.ReplaceAll(match[1], "-", "_")] = name
		}
		for ending, codes := range composedCodes {
			for _, code := range codes {
				if strings.Contains(source, ending) {
					emitted[code] = name
				}
			}
		}
	}
	return emitted
}

func TestTheCatalogHasExactlyTheCodesThatAreEmitted(t *testing.T) {
	emitted := emittedCodes(t)
	for _, entry := range explain.All() {
		if emitted[entry.Code] == "" {
			t.Errorf("nothing emits %s: remove it from internal/explain/codes.txt, or teach codeInSource the new form", entry.Code)
		}
		delete(emitted, entry.Code)
	}
	for _, code := range slices.Sorted(maps.Keys(emitted)) {
		t.Errorf("%s: the code %s is not in internal/explain/codes.txt", emitted[code], code)
	}
}
