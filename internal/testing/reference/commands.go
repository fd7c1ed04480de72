package reference

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// ControllerHeading divides commands.md, of which each program's test writes a half.
const ControllerHeading = "\n## landfall-controller\n"

// Commands returns a section for a program and for each of its commands, with what --help says.
// A flag that means the same to several commands is described once, under the program.
func Commands(program *cobra.Command) string {
	var page strings.Builder
	commands := below(program)
	shared := sharedFlags(commands)
	fmt.Fprintf(&page, "\n## %s\n\n%s\n", program.Name(), about(program))

	var hidden []string
	for _, child := range program.Commands() {
		if child.Hidden {
			hidden = append(hidden, "`"+child.CommandPath()+"`")
		}
	}
	page.WriteString(list("\nEvery command takes these flags:\n", flagsOf(program)))
	if hidden != nil {
		fmt.Fprintf(&page, "\nThese commands are only for Landfall's own units and packages: %s.\n", strings.Join(hidden, ", "))
	}
	page.WriteString(list("\nSeveral commands share these flags:\n", shared))
	for _, command := range commands {
		page.WriteString(section(command, shared))
	}
	return page.String()
}

// flags maps a flag's name to its description.
type flags map[string]string

func section(command *cobra.Command, shared flags) string {
	text := "\n## " + command.CommandPath() + "\n\n"
	usage, own := strings.TrimSuffix(command.UseLine(), " [flags]"), flagsOf(command)
	for _, name := range slices.Sorted(maps.Keys(own)) {
		if own[name] != shared[name] {
			continue
		}
		delete(own, name)
		if !strings.Contains(command.Use, "--"+name) {
			usage += " [--" + name + "]"
		}
	}
	if usage != command.CommandPath() && !command.HasSubCommands() {
		text += "`" + usage + "`\n\n"
	}
	text += about(command) + "\n"
	// The usage line is example enough, unless the command needs flags.
	if example, _, _ := strings.Cut(command.Example, "\n"); example != "" && strings.Contains(command.Use, "(--") {
		text += "\n```sh\n" + strings.TrimSpace(example) + "\n```\n"
	}
	return text + list("", own)
}

func about(command *cobra.Command) string {
	return Markdown(cmp.Or(command.Long, command.Short+"."))
}

// below returns the commands under one, at any depth, that are not hidden.
func below(command *cobra.Command) (all []*cobra.Command) {
	for _, child := range command.Commands() {
		if !child.Hidden {
			all = append(append(all, child), below(child)...)
		}
	}
	return all
}

// sharedFlags returns each flag's most common description, if several commands have it.
func sharedFlags(commands []*cobra.Command) flags {
	shared, uses := flags{}, map[string]int{}
	for _, command := range commands {
		for name, description := range flagsOf(command) {
			if uses[description]++; uses[description] > max(1, uses[shared[name]]) {
				shared[name] = description
			}
		}
	}
	return shared
}

func flagsOf(command *cobra.Command) flags {
	all := flags{}
	command.NonInheritedFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		value, usage := pflag.UnquoteUsage(flag)
		name := strings.TrimSpace("--" + flag.Name + " " + strings.ToUpper(value))
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + "`, `" + name
		}
		if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, flag.DefValue) {
			usage += " (default `" + flag.DefValue + "`)"
		}
		all[flag.Name] = "`" + name + "`: " + Markdown(usage)
	})
	return all
}

func list(opening string, all flags) string {
	if len(all) == 0 {
		return ""
	}
	var items strings.Builder
	for _, name := range slices.Sorted(maps.Keys(all)) {
		items.WriteString("- " + all[name] + "\n")
	}
	return opening + "\n" + items.String()
}
