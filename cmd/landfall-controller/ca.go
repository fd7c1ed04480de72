package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
)

func newCACommand(t *target) *cobra.Command {
	command := func(use, short string, call func(*api.Client, context.Context) (registry.CAStatus, error)) *cobra.Command {
		var asJSON bool
		cmd := &cobra.Command{
			Use: use, Short: short, Example: "  landfall-controller ca " + use, Args: arguments(0),
			RunE: t.anyway(false, func(cmd *cobra.Command, client *api.Client, _ []string) error {
				found, err := call(client, cmd.Context())
				if err != nil {
					return err
				}
				if asJSON {
					return printJSON(cmd.OutOrStdout(), found)
				}
				return printCAs(cmd.OutOrStdout(), found)
			}),
		}
		cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
		return cmd
	}
	var force bool
	retire := command("retire", "Delete the key of every CA but the newest", func(client *api.Client, ctx context.Context) (registry.CAStatus, error) {
		return client.RetireCA(ctx, force)
	})
	retire.Flags().BoolVar(&force, "force", false, "retire even if some nodes have not moved; they move when they return")
	return group("ca", "Replace the CA without cutting off a node",
		`Replace the CA without cutting off a node: rotate, see with status that the nodes have
moved, and retire the old one.`,
		command("rotate", "Make a new CA, to which each node moves by itself", (*api.Client).RotateCA),
		command("status", "List the CAs, and the nodes that have not moved to the newest", (*api.Client).CA),
		retire)
}

func printCAs(out io.Writer, found registry.CAStatus) error {
	rows := [][]string{{"CA", "MADE", "STATE"}}
	retirable := false
	for i, ca := range found.CAs {
		state := "retired"
		if i == len(found.CAs)-1 {
			state = "current"
		} else if !ca.Retired {
			state, retirable = "still accepted", true
		}
		rows = append(rows, []string{ca.Fingerprint, ca.CreatedAt.UTC().Format(time.RFC3339), state})
	}
	rows = append(rows, nil, []string{fmt.Sprintf("%d of %s on the current CA.", found.Moved, count(found.Moved+len(found.NotMoved), "node"))})
	if len(found.NotMoved) > 0 {
		rows = append(rows, nil, []string{"NOT MOVED", "STATE", "WHY"})
	} else if retirable {
		rows = append(rows, []string{`"landfall-controller ca retire" ends the rotation.`})
	}
	for _, node := range found.NotMoved {
		why := "it moves as soon as it is connected"
		if node.Connected {
			why = `it is moving now; "landfall-controller ca status" shows when it has`
		}
		rows = append(rows, []string{node.Name, string(node.State), why})
	}
	return printTable(out, rows)
}
