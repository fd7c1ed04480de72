package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/controller/vouch"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

func newTokenCommand(t *target) *cobra.Command {
	return group("token", "Make, list and revoke the tokens of nodes and operators", "",
		newTokenCreateCommand(t), newTokenListCommand(t), newTokenRevokeCommand(t))
}

func newTokenCreateCommand(t *target) *cobra.Command {
	var (
		request        api.TokenRequest
		node, group    string
		forAPI, asJSON bool
	)
	clouds := []struct{ name, flag, usage string }{
		{vouch.EC2, "ec2-account", "EC2 vouches for, in the account with this `ID`"},
		{vouch.GCE, "gce-project", "GCE vouches for, in the project with this `ID` or number"},
		{vouch.Azure, "azure-subscription", "Azure vouches for, in the subscription with this `ID`"},
	}
	cmd := &cobra.Command{
		Use:   "create (--node NAME | --group NAME | --api)",
		Short: "Print a new token, alone on standard output",
		Long: `Print a new token, alone on standard output. It is not shown again.

A node token marks the node expected, and the first machine to use it takes that
name, from an earlier machine too. A group token serves many machines, each named
NAME-INSTANCE_ID. An API token is for --server, the HTTP API and the page.

With --nodes or --allow, an API token sees only those nodes, can do only those
operations, and can neither make a token nor forget a node.`,
		Example: `  landfall-controller token create --node web-1
  landfall-controller token create --group workers --forget-after 30m
  landfall-controller token create --group workers --ec2-account 123456789012
  landfall-controller token create --api --name terraform
  landfall-controller token create --api --name dev --nodes 'dev-*' --allow logs,exec`,
		Args: arguments(0),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			for _, cloud := range clouds {
				// Even if it is empty: an unset variable must not give a token for any machine.
				if cmd.Flags().Changed(cloud.flag) {
					request.Cloud = cloud.name
				}
			}
			switch {
			case cmd.Flags().Changed("nodes") && request.Nodes == "":
				// An unset variable in a script must not give a token for everything.
				return usagef("--nodes is empty; '*' means all nodes")
			case forAPI:
				request.Kind = store.APIToken
			case request.Name != "":
				return usagef("--name is for an API token")
			case cmd.Flags().Changed("group"):
				request.Kind, request.Name = store.GroupToken, group
			case cmd.Flags().Changed("node"):
				request.Kind, request.Name = store.NodeToken, node
			default:
				return usagef("say whom the token is for, with --node NAME, --group NAME or --api")
			}
			return nil
		},
		RunE: t.anyway(true, func(cmd *cobra.Command, client *api.Client, _ []string) error {
			token, err := client.CreateToken(cmd.Context(), request)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), token)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), token.Token)
			return err
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&node, "node", "", "make a token with which one machine joins as the node `NAME`")
	flags.StringVar(&group, "group", "", "make a token with which any number of machines join the group `NAME`")
	flags.BoolVar(&forAPI, "api", false, "make a token for the HTTP API")
	flags.StringVar(&request.Name, "name", "", "call the API token `NAME` in lists and the audit log")
	flags.BoolVar(&request.ReadOnly, "read-only", false, "let the API token see states, but neither change anything nor reach a node")
	flags.StringVar(&request.Nodes, "nodes", "", "limit an API token to the nodes that match `GLOB`, which may be a comma-separated list")
	flags.StringSliceVar(&request.Allow, "allow", nil, "limit an API token to this `LIST` of operations: "+strings.Join(registry.ScopeWords(), ", "))
	flags.StringVar(&request.TTL, "ttl", "", "let the token expire after `DURATION` (default 24h for a node, else 8760h)")
	flags.StringVar(&request.ForgetAfter, "forget-after", "", "forget a member of the group once it has been lost or stopped for `DURATION` (default 1h)")
	flags.StringVar(&request.IdempotencyKey, "idempotency-key", "", "print the same token whenever this `KEY` is given again")
	flags.BoolVar(&asJSON, "json", false, "print JSON, with the ID and expiry")
	var cloudFlags []string
	for _, cloud := range clouds {
		flags.StringVar(&request.Account, cloud.flag, "", "a group token serves only machines that "+cloud.usage)
		cloudFlags = append(cloudFlags, cloud.flag)
	}
	cmd.MarkFlagsMutuallyExclusive(cloudFlags...)
	cmd.MarkFlagsMutuallyExclusive("node", "group", "api")
	return cmd
}

func newTokenListCommand(t *target) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the tokens, without their secrets",
		Example: "  landfall-controller token list --json",
		Args:    arguments(0),
		RunE: t.anyway(false, func(cmd *cobra.Command, client *api.Client, _ []string) error {
			tokens, err := client.Tokens(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), tokens)
			}
			rows := [][]string{{"ID", "KIND", "NAME", "STATE", "EXPIRES", "MADE BY", "SCOPE"}}
			for _, token := range tokens {
				if token.ReadOnly {
					token.Kind += " (read-only)"
				}
				scope := token.Nodes
				if token.Cloud != "" {
					scope = token.Cloud + " " + token.Account
				}
				if len(token.Allow) > 0 {
					scope += ": " + strings.Join(token.Allow, ",")
				}
				rows = append(rows, []string{token.ID, token.Kind, token.Name, token.State, token.ExpiresAt.Format(time.RFC3339), token.CreatedBy, scope})
			}
			return printTable(cmd.OutOrStdout(), rows)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func newTokenRevokeCommand(t *target) *cobra.Command {
	return &cobra.Command{
		Use:   "revoke ID",
		Short: "Revoke a token, given its ID or the whole of it",
		Long: `Revoke a token, given its ID or the whole of it.

The machine that joined with a node token is cut off. Those that joined with a
group token stay until they are forgotten, and no more can join.`,
		Example: "  landfall-controller token revoke 5f0c1e9a7b3d2c48",
		Args:    arguments(0, "ID"),
		RunE: t.anyway(false, func(cmd *cobra.Command, client *api.Client, args []string) error {
			id := args[0]
			if token, err := tunnel.ParseJoinToken(id); err == nil {
				id = token.ID
			} else if token, err := tunnel.ParseAPIToken(id); err == nil {
				id = token.ID
			}
			return client.RevokeToken(cmd.Context(), id)
		}),
	}
}
