package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata"
)

func newValidateCommand() *cobra.Command {
	var source userDataSource
	var strict, asJSON bool
	command := &cobra.Command{
		Use:   "validate FILE",
		Short: "Check user-data, without root and without changing anything",
		Long: `Check user-data in any of its formats, and print every error and warning with its
line and column. FILE may be - for standard input. The exit code is 1 if there is
an error or, with --strict, a warning.`,
		Example: "  agent validate user-data.yaml\n  terraform output -raw user_data | agent validate --strict -",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			loaded, err := source.load(command, args[0])
			if err != nil {
				return err
			}
			out := command.OutOrStdout()
			if asJSON {
				err = printJSON(out, loaded.findings)
			} else {
				printFindings(out, loaded.findings)
				fmt.Fprintf(out, "%s: %s\n", status.Printable(loaded.name), verdict(loaded.findings))
			}
			if err == nil && (loaded.findings.HasErrors() || strict && len(loaded.findings) > 0) {
				return exitCode(status.ExitFailed)
			}
			return err
		},
	}
	command.Flags().BoolVar(&strict, "strict", false, "exit 1 on a warning too")
	command.Flags().BoolVar(&asJSON, "json", false, "print a JSON list of severity, code, file, line, column, key and message")
	source.addFlags(command)
	return command
}

func printFindings(out io.Writer, findings userdata.Findings) {
	var codes []string
	for _, finding := range findings {
		fmt.Fprintln(out, finding)
		codes = append(codes, finding.Code)
	}
	fmt.Fprint(out, status.Pointer(codes))
}

func verdict(findings userdata.Findings) string {
	counts := map[string]int{}
	for _, finding := range findings {
		counts[finding.Severity]++
	}
	count := func(severity string) string {
		if counts[severity] == 1 {
			return "1 " + severity
		}
		return fmt.Sprintf("%d %ss", counts[severity], severity)
	}
	switch {
	case findings.HasErrors() && !findings.StopsAll():
		return count(userdata.Error) + ", " + count(userdata.Warning) + "; a machine would fail the step of each error, and apply the rest"
	case findings.HasErrors():
		return count(userdata.Error) + ", " + count(userdata.Warning) + "; a machine would apply none of it"
	case len(findings) > 0:
		return "valid, with " + count(userdata.Warning)
	}
	return "valid"
}
