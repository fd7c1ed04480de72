package main

import (
	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/userdata"
)

func newSchemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of cloud-config, for editors",
		Example: "  agent schema > landfall.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			schema, err := userdata.Schema()
			if err == nil {
				_, err = command.OutOrStdout().Write(schema)
			}
			return err
		},
	}
}
