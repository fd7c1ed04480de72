package examples

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	// call matches a program where a shell would start one, and its words up to the next operator.
	call       = regexp.MustCompile(`(?m)(?:^|[;&|(]|\$ |\bsudo (?:-u \S+ )?|\w=\S* ) *(?:[\w./]*/)?((?:agent|landfall-controller) [^;&|()#\n]*)`)
	quoted     = regexp.MustCompile(`'[^']*'|"[^"]*"`)
	flagInText = regexp.MustCompile(`^\[?(--?[a-z][\w-]*)`)
	// describing matches a command's usage line, and the start of the item for a flag of its own.
	describing = regexp.MustCompile("(?m)^`(?:agent|landfall-controller) .*`$|^- `-.*?`: ")
	flagName   = regexp.MustCompile(`\B--?[a-z][\w-]*`)
	plainWord  = regexp.MustCompile(`^[a-z][a-z-]*$`)
)

// commandTable maps each command to its flags. It is read from the generated page,
// which the programs' own tests keep current.
type commandTable map[string][]string

func readCommandTable(t *testing.T) commandTable {
	table := commandTable{}
	for _, section := range strings.Split(read(t, "docs/reference/commands.md"), "\n## ")[1:] {
		name, text, _ := strings.Cut(section, "\n")
		program, _, _ := strings.Cut(name, " ")
		table[name] = append([]string{"-h", "--help", "--version"}, table[program]...)
		table[program+" help"], table[program+" completion"] = nil, nil
		text, _, _ = strings.Cut(text, "Several commands share")
		for _, line := range describing.FindAllString(text, -1) {
			table[name] = append(table[name], flagName.FindAllString(line, -1)...)
		}
		_, internal, _ := strings.Cut(text, "only for Landfall's own")
		for _, span := range codeSpan.FindAllString(internal, -1) {
			table[strings.Trim(span, "`")] = nil
		}
	}
	return table
}

func (table commandTable) isGroup(command string) bool {
	for name := range table {
		if strings.HasPrefix(name, command+" ") {
			return true
		}
	}
	return false
}

// mistakeIn returns the first command or flag of a call that does not exist, or "".
func (table commandTable) mistakeIn(line string) string {
	words := strings.Fields(quoted.ReplaceAllString(line, "TEXT"))
	command := words[0]
	var flags []string
	for i, word := range words[1:] {
		_, known := table[command+" "+word]
		switch flag := flagInText.FindStringSubmatch(word); {
		case flag != nil:
			flags = append(flags, flag[1])
		case known:
			command += " " + word
		case table.isGroup(command) && plainWord.MatchString(word) && !strings.HasPrefix(words[i], "-"):
			return command + " " + word
		}
	}
	for _, flag := range flags {
		// The page leaves out the flags of internal commands.
		if table[command] != nil && !slices.Contains(table[command], flag) {
			return command + " " + flag
		}
	}
	return ""
}

func (table commandTable) mistakes(page string) (all []string) {
	var code []string
	for _, match := range fenced.FindAllStringSubmatch(page, -1) {
		code = append(code, strings.ReplaceAll(match[3], "\\\n", " "))
	}
	for _, span := range codeSpan.FindAllString(fenced.ReplaceAllString(page, ""), -1) {
		code = append(code, strings.ReplaceAll(strings.Trim(span, "`"), "\n", " "))
	}
	// What follows " -- " is a command of its own.
	text := strings.ReplaceAll(strings.Join(code, "\n"), " -- ", "\n")
	for _, match := range call.FindAllStringSubmatch(text, -1) {
		if mistake := table.mistakeIn(match[1]); mistake != "" {
			all = append(all, mistake)
		}
	}
	return all
}

func TestCommandsInTheDocsExist(t *testing.T) {
	table := readCommandTable(t)
	for _, name := range repositoryFiles(t, ".md") {
		for _, mistake := range table.mistakes(read(t, name)) {
			t.Errorf("%s: there is no %s", name, mistake)
		}
	}
}

func TestTheCommandTestSeesMistakes(t *testing.T) {
	const page = "The agent waits. `agent stats`, `agent logs -f STEP` and `agent drain\n[--forse]`.\n```sh\n" +
		"$ sudo agent status --wait && agent retry --json\n" +
		"T=$(landfall-controller --data state token create \\\n  --node a --tll 1h)\n" +
		"landfall-controller exec web -- agent seal --now\nlandfall-controller exec web -- ls --all\nlandfall-controller token make\n```\n"
	want := []string{
		"agent retry --json", "landfall-controller token create --tll", "agent seal --now", "landfall-controller token make",
		"agent stats", "agent drain --forse",
	}
	if got := readCommandTable(t).mistakes(page); !slices.Equal(got, want) {
		t.Errorf("the mistakes are %q", got)
	}
}
