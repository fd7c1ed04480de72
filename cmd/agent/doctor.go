package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/doctor"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
)

func newDoctorCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Test each link from the platform to the controller, and name the broken one",
		Long: "Test each link in turn: the platform, the state, the daemon, the node's identity, DNS, TCP,\n" +
			"TLS, the clock and the token. It changes nothing, uses up no token, and leaves the daemon's\n" +
			"tunnel alone. It exits 1 if a link is broken.",
		Example: "  sudo agent doctor\n  sudo agent doctor --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if os.Geteuid() != 0 {
				return errors.New("only root can read the node's state and token; run this as root")
			}
			current, err := readStatus(cmd.Context(), 0)
			findings := doctor.Examine(cmd.Context(), current, err)
			broken := slices.IndexFunc(findings, func(f uplink.Finding) bool { return f.Verdict == uplink.Broken })
			if asJSON {
				err = printJSON(cmd.OutOrStdout(), findings)
			} else {
				err = printDiagnosis(cmd.OutOrStdout(), findings, broken)
			}
			if err == nil && broken >= 0 {
				return exitCode(status.ExitFailed)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON list of link, verdict, code and reason")
	return cmd
}

func printDiagnosis(w io.Writer, findings []uplink.Finding, broken int) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, f := range findings {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", f.Link, f.Verdict, status.Printable(f.Reason))
	}
	if broken >= 0 {
		_, _ = fmt.Fprintf(table, "\nThe first broken link is %s.\n%s", findings[broken].Link, status.Pointer([]string{findings[broken].Code}))
	} else {
		_, _ = fmt.Fprintln(table, "\nNo link is broken.")
	}
	return table.Flush()
}
