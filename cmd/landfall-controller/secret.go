package main

import (
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

func newSecretCommand(t *target) *cobra.Command {
	return group("secret", "Keep values that a node's steps and volumes ask for by name",
		"Keep values that a node's steps and volumes ask for by name. A node gets its own, or else\nits group's. No command shows a value.",
		newSecretSetCommand(t), newSecretListCommand(t), newSecretDeleteCommand(t), newSecretUnlockCommand(t))
}

// owner is the node or the group whose secret is meant.
type owner struct{ node, group string }

func (o *owner) addFlags(cmd *cobra.Command, required bool) {
	cmd.Flags().StringVar(&o.node, "node", "", "the secret belongs to the node `NAME`")
	cmd.Flags().StringVar(&o.group, "group", "", "the secret belongs to the group `NAME`")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		switch node, group := cmd.Flags().Changed("node"), cmd.Flags().Changed("group"); {
		case node && group:
			return usagef("give --node or --group, not both")
		case (node || group) && *o == (owner{}):
			return usagef("the name of the node or the group is empty")
		case required && !node && !group:
			return usagef("say whose secret it is, with --node NAME or --group NAME")
		}
		return nil
	}
}

func (o owner) secret(name string) store.SecretID {
	if o.group != "" {
		return store.SecretID{Kind: store.GroupToken, Owner: o.group, Name: name}
	}
	return store.SecretID{Kind: store.NodeToken, Owner: o.node, Name: name}
}

// owns takes no name for all owners, and a glob for the nodes that match it.
func (o owner) owns(id store.SecretID) bool {
	if o.group != "" {
		return id == o.secret(id.Name)
	}
	return o.node == "" || id.Kind == store.NodeToken && registry.Scope{Nodes: o.node}.Covers(id.Owner)
}

func newSecretSetCommand(t *target) *cobra.Command {
	var whose owner
	var spec registry.SecretSpec
	cmd := &cobra.Command{
		Use:   "set NAME (--node NAME | --group NAME)",
		Short: "Store a value from standard input, or a random one",
		Long: `Store a value from standard input, byte for byte, or a random one. The node or the
group need not exist yet, and the secret outlives it.

A member of a group gets it only if its cloud has vouched for it, unless --any-member
is given. A value that a volume has used is replaced only with --force.`,
		Example: `  landfall-controller secret set registry --group ci <token.txt
  landfall-controller secret set home-key --node dev-1 --generate`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 {
				return errors.New("too many arguments: the value comes on standard input, since other users can see a command's arguments")
			}
			return arguments(0, "NAME")(nil, args)
		},
		RunE: t.anyway(true, func(cmd *cobra.Command, client *api.Client, args []string) (err error) {
			if !spec.Generate && !spec.KeepValue {
				if spec.Value, err = readValue(cmd); err != nil {
					return err
				}
			}
			var before []registry.SecretInfo
			if whose.node == "" && !spec.AnyMember && !spec.KeepValue {
				before, _ = client.Secrets(cmd.Context()) // only for the warning
			}
			set := func(o owner) error {
				now, err := client.SetSecret(cmd.Context(), o.secret(args[0]), spec)
				if err == nil && slices.ContainsFunc(before, func(s registry.SecretInfo) bool { return s.SecretID == now.SecretID && s.AnyMember }) {
					cmd.PrintErrf("Members that no cloud has vouched for no longer get this secret. To give them the new value too, run:\n"+
						"landfall-controller secret set %s --group %s --keep-value --any-member\n", now.Name, now.Owner)
				}
				return err
			}
			if !isGlob(whose.node) {
				return set(whose)
			}
			return new(selection).each(cmd, client, []string{whose.node}, func(name string, _, _ io.Writer) error { return set(owner{node: name}) })
		}),
	}
	whose.addFlags(cmd, true)
	flags := cmd.Flags()
	flags.BoolVar(&spec.Generate, "generate", false, "make the value: 256 random bits, as 64 hex digits")
	flags.BoolVar(&spec.KeepValue, "keep-value", false, "keep the stored value, and change only who may have it; with --generate, make a value if there is none")
	flags.BoolVar(&spec.AnyMember, "any-member", false, "also give the secret to members that no cloud has vouched for, and so to whoever reads the group's token")
	flags.BoolVar(&spec.Force, "force", false, "replace the value even if a volume uses it as its key; the volume's data is then lost")
	return cmd
}

// readValue reads standard input, which at a terminal is one line that is not shown.
func readValue(cmd *cobra.Command) ([]byte, error) {
	file, ok := cmd.InOrStdin().(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return readInput(cmd, "-", tunnel.MaxSecret)
	}
	// Raw, so that ^C ends the reading and the terminal is put back.
	state, err := term.MakeRaw(int(file.Fd()))
	if err != nil {
		return nil, err
	}
	defer func() { _ = term.Restore(int(file.Fd()), state) }()
	line, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{file, cmd.ErrOrStderr()}, "").ReadPassword("Value, on one line: ")
	if errors.Is(err, io.EOF) {
		err = errors.New("no value was given")
	}
	return []byte(line), err
}

func newSecretListCommand(t *target) *cobra.Command {
	var whose owner
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the secrets, without their values",
		Example: "  landfall-controller secret list --node 'dev-*'",
		Args:    arguments(0),
		RunE: t.anyway(false, func(cmd *cobra.Command, client *api.Client, _ []string) error {
			secrets, err := client.Secrets(cmd.Context())
			if err != nil {
				return err
			}
			secrets = slices.DeleteFunc(secrets, func(s registry.SecretInfo) bool { return !whose.owns(s.SecretID) })
			if asJSON {
				return printJSON(cmd.OutOrStdout(), secrets)
			}
			rows := [][]string{{"NAME", "FOR", "SET", "SET BY", "A VOLUME'S KEY"}}
			for _, secret := range secrets {
				whom, volume := secret.Kind+" "+secret.Owner, ""
				if secret.AnyMember {
					whom += " (any member)"
				}
				if secret.Volume != nil {
					volume = "on " + secret.Volume.Node + " since " + secret.Volume.At.Format(time.RFC3339)
				}
				rows = append(rows, []string{secret.Name, whom, secret.SetAt.Format(time.RFC3339), secret.SetBy, volume})
			}
			return printTable(cmd.OutOrStdout(), rows)
		}),
	}
	whose.addFlags(cmd, false)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func newSecretDeleteCommand(t *target) *cobra.Command {
	var whose owner
	var force bool
	cmd := &cobra.Command{
		Use:     "delete NAME (--node NAME | --group NAME)",
		Short:   "Delete a secret; one that a volume has used needs --force",
		Example: "  landfall-controller secret delete registry --group ci",
		Args:    arguments(0, "NAME"),
		RunE: t.anyway(false, func(cmd *cobra.Command, client *api.Client, args []string) error {
			if !isGlob(whose.node) {
				return client.DeleteSecret(cmd.Context(), whose.secret(args[0]), force)
			}
			// Among the secrets and not the nodes, which may be long gone.
			secrets, err := client.Secrets(cmd.Context())
			if err != nil {
				return err
			}
			var nodes []string
			for _, secret := range secrets {
				if secret.Name == args[0] && whose.owns(secret.SecretID) {
					nodes = append(nodes, secret.Owner)
				}
			}
			if len(nodes) == 0 {
				return tunnel.Problemf(registry.CodeNotFound, "no node that matches %q has such a secret; `landfall-controller secret list` shows them", whose.node)
			}
			return new(selection).each(cmd, client, nodes, func(name string, _, _ io.Writer) error {
				return client.DeleteSecret(cmd.Context(), owner{node: name}.secret(args[0]), force)
			})
		}),
	}
	whose.addFlags(cmd, true)
	cmd.Flags().BoolVar(&force, "force", false, "delete the secret even if a volume uses it as its key; the volume's data is then lost")
	return cmd
}
