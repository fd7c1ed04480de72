package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/controller"
)

func newSecretUnlockCommand(t *target) *cobra.Command {
	var whose owner
	var backupFile, mapping, ownKey string
	cmd := &cobra.Command{
		Use:   "unlock NAME DEVICE (--node NAME | --group NAME) --backup FILE",
		Short: "Open an encrypted volume with no controller",
		Long: `Open a LUKS volume on this machine, with a backup and the key that its secrets are
sealed with. It needs no controller and no database. The value goes to cryptsetup on
standard input, and is not shown.

With --add-key the volume stays closed and gets a second key, which is the content of a
file of yours. From then on cryptsetup alone can open it.`,
		Example: `  landfall-controller secret unlock home-key /dev/sdb --node dev-1 --backup landfall.backup --secret-key-file secrets.key
  mount /dev/mapper/home-key /mnt`,
		Args: arguments(0, "NAME", "DEVICE"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			backup, err := os.Open(backupFile)
			if err != nil {
				return err
			}
			defer backup.Close()
			value, err := controller.SecretInBackup(backup, t.config().KeyFile(), whose.secret(args[0]))
			if err != nil {
				return fmt.Errorf("cannot use %s: %w", backupFile, err)
			}
			device, mapping := args[1], cmp.Or(mapping, args[0])
			argv, done := []string{"open", "--type", "luks", "--key-file", "-", "--", device, mapping}, "opened "+device+" as /dev/mapper/"+mapping
			if cmd.Flags().Changed("add-key") {
				if info, err := os.Stat(ownKey); err != nil || info.Size() == 0 {
					return usagef("--add-key needs a file that holds the new key, and %q is empty or missing", ownKey)
				}
				// As little memory as the volume's own key takes, so that a small machine can still open it.
				argv = []string{"luksAddKey", "--batch-mode", "--pbkdf-memory", "65536", "--key-file", "-", "--", device, ownKey}
				done = device + " now also opens with `cryptsetup open --key-file " + ownKey + "`"
			}
			tool := exec.CommandContext(cmd.Context(), "cryptsetup", argv...)
			tool.Stdin = bytes.NewReader(value)
			switch output, err := tool.CombinedOutput(); {
			case errors.Is(err, exec.ErrNotFound):
				return errors.New("cryptsetup is not in the PATH; install the package cryptsetup, and run this command as root")
			case err != nil:
				return fmt.Errorf("cryptsetup did not unlock %s: %w: %s", device, err, bytes.TrimSpace(output))
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), done)
			return err
		}),
	}
	whose.addFlags(cmd, true)
	flags := cmd.Flags()
	flags.StringVar(&backupFile, "backup", "", "read the secret from this backup `FILE`, which must have been made after the secret was set")
	flags.StringVar(&mapping, "as", "", "open the volume as /dev/mapper/`NAME` (default: the secret's name)")
	flags.StringVar(&ownKey, "add-key", "", "add the content of this `FILE` as a second key, in place of opening the volume")
	_ = cmd.MarkFlagRequired("backup") // it is defined above
	cmd.MarkFlagsMutuallyExclusive("as", "add-key")
	return cmd
}
