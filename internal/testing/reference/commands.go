package reference

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// ControllerHeading divides commands.md, of which each program's test writes a half.
const ControllerHeading = "\n## landfall-controller\n"

// Commands returns a section for a command and for each one below it, with what --help says.
func Commands(command *cobra.Command) string {
	var page strings.Builder
	about := cmp.Or(command.Long, command.Short+".")
	fmt.Fprintf(&page, "\n## %s\n\n", command.CommandPath())
	if !command.HasSubCommands() {
		fmt.Fprintf(&page, "`%s`\n\n", strings.TrimSuffix(command.UseLine(), " [flags]"))
	}
	page.WriteString(Markdown(about) + "\n")
	if example, _, _ := strings.Cut(command.Example, "\n"); example != "" && !command.HasSubCommands() {
		fmt.Fprintf(&page, "\n```sh\n%s\n```\n", strings.TrimSpace(example))
	}
	page.WriteString(flagTable(command.NonInheritedFlags()))

	var hidden []string
	var below strings.Builder
	for _, child := range command.Commands() {
		if child.Hidden {
			hidden = append(hidden, "`"+child.CommandPath()+"`")
		} else {
			below.WriteString(Commands(child))
		}
	}
	if hidden != nil {
		fmt.Fprintf(&page, "\nThese commands are only for Landfall's own units and packages: %s.\n", strings.Join(hidden, ", "))
	}
	return page.String() + below.String()
}

func flagTable(flags *pflag.FlagSet) string {
	var rows strings.Builder
	flags.VisitAll(func(flag *pflag.Flag) {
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
		fmt.Fprintf(&rows, "| `%s` | %s |\n", name, Markdown(usage))
	})
	if rows.Len() == 0 {
		return ""
	}
	return "\n| Flag | Meaning |\n|---|---|\n" + rows.String()
}
