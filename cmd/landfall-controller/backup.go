package main

import (
	"bytes"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/controller"
	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/controller/store"
)

// maxBackup is many times what 100,000 nodes come to.
const maxBackup = 4 << 30

func newBackupCommand(t *target) *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Save all of the controller's records in one file",
		Long: `Save all of the controller's records in one file, or - for standard output, while it serves.

The file holds the CA's key, so it gets mode 0600, and no API token can ask for it.
Secrets are in it sealed, and their key is not: the command says which key that is.`,
		Example: "  landfall-controller backup /var/backups/landfall.backup",
		Args:    arguments(0, "FILE"),
		RunE: t.anyway(false, func(cmd *cobra.Command, client *api.Client, args []string) (err error) {
			if args[0] == "-" && isTerminal(cmd.OutOrStdout()) {
				return usagef("a backup is not text; send it to a file or a pipe")
			}
			backup, summary, err := controller.TakeBackup(cmd.Context(), client)
			if err != nil {
				return err
			}
			defer func() {
				if err == nil {
					nameSecretKey(cmd, t, summary)
				}
			}()
			if args[0] == "-" {
				_, err = cmd.OutOrStdout().Write(backup)
				return err
			}
			if err := controller.SaveBackup(args[0], backup); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "saved the CA, %s and %s in %s\n", count(summary.Nodes, "node"), count(summary.Tokens, "token"), args[0])
			return err
		}),
	}
}

// nameSecretKey says on standard error which key a backup needs, and whether it is at hand.
func nameSecretKey(cmd *cobra.Command, t *target, summary store.BackupSummary) {
	if summary.Secrets == 0 {
		return
	}
	path := t.config().KeyFile()
	where := "It is in " + path + ": keep a copy of that file, apart from the backups."
	if _, err := registry.SealingKey(path, summary.SecretKeyID); err != nil {
		where = "It is not in " + path + ": serve needs it there, or in its --secret-key-file."
	}
	cmd.PrintErrf("The backup has %s sealed with key %s, which no backup holds.\n%s\n", count(summary.Secrets, "secret"), summary.SecretKeyID, where)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func newRestoreCommand(t *target) *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty store from a backup",
		Long: `Fill an empty store from a backup, or - for standard input: a new --data, or with
--database an empty PostgreSQL. Start serve afterwards, and the nodes return by themselves.

A store that is in use, or a damaged file, is refused, and nothing is written.`,
		Example: `  landfall-controller restore landfall.backup --data /var/lib/landfall-controller
  landfall-controller restore landfall.backup --data ./replica --database postgres://landfall@db/landfall`,
		Args: arguments(0, "FILE"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if t.serverURL() != "" {
				return usagef("restore takes --data, not --server")
			}
			backup, err := readInput(cmd, args[0], maxBackup)
			if err != nil {
				return err
			}
			if len(backup) > maxBackup {
				return fmt.Errorf("%s is over %d GiB, which no backup is", args[0], maxBackup>>30)
			}
			summary, err := controller.Restore(cmd.Context(), t.config(), bytes.NewReader(backup))
			if err != nil {
				return fmt.Errorf("cannot restore %s: %w", args[0], err)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), `restored the CA, %s and %s as of %s
Nodes that joined since then will be listed as lost, and need "landfall-controller readmit".
Nodes forgotten and tokens revoked since then are back: forget and revoke them again.
`, count(summary.Nodes, "node"), count(summary.Tokens, "token"), summary.CreatedAt.Format(time.RFC3339))
			nameSecretKey(cmd, t, summary)
			return err
		}),
	}
}

func newReadmitCommand(t *target) *cobra.Command {
	return &cobra.Command{
		Use:   "readmit NODE...",
		Short: "Let in a machine that joined after the backup that was restored",
		Long: `Let in a machine that joined after the backup that was restored.

Such a machine shows a certificate from this CA, and is listed as lost with the code
not_in_backup. It connects within 30 s, and needs no change. To turn it away, use forget.`,
		Example: "  landfall-controller readmit web-7",
		Args:    someNodes,
		RunE: t.anyway(false, func(cmd *cobra.Command, client *api.Client, args []string) error {
			return new(selection).each(cmd, client, args, func(name string, _, _ io.Writer) error { return client.Readmit(cmd.Context(), name) })
		}),
	}
}
