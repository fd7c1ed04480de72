package main

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/controller"
	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const defaultDataDir = "/var/lib/landfall-controller"

// target is the controller that a command works on.
type target struct {
	data, database, server, tokenFile, caFile, secretKeyFile string
}

func (t *target) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&t.data, "data", "", "the controller on this machine keeps its data in `DIR` (or LANDFALL_DATA; default "+defaultDataDir+")")
	flags.StringVar(&t.database, "database", "", "use the PostgreSQL database at `URL`, which replicas share (or LANDFALL_DATABASE)")
	flags.StringVar(&t.secretKeyFile, "secret-key-file", "", "read the key that seals the secrets from `FILE` (or LANDFALL_SECRET_KEY_FILE; default secrets.key in --data)")
	flags.StringVar(&t.server, "server", "", "use the controller whose HTTP API is at `URL` (or LANDFALL_SERVER)")
	flags.StringVar(&t.tokenFile, "token-file", "", "read the API token for --server from `FILE` (or put the token itself in LANDFALL_API_TOKEN)")
	flags.StringVar(&t.caFile, "ca-file", "", "trust the certificates in this PEM `FILE` when connecting to --server")
	root.MarkFlagsMutuallyExclusive("data", "server")
}

func (t *target) config() controller.Config {
	return controller.Config{
		Options:  registry.Options{SecretKeyFile: cmp.Or(t.secretKeyFile, os.Getenv("LANDFALL_SECRET_KEY_FILE"))},
		DataDir:  cmp.Or(t.data, os.Getenv("LANDFALL_DATA"), defaultDataDir),
		Database: cmp.Or(t.database, os.Getenv("LANDFALL_DATABASE")),
	}
}

// serverURL is empty if the controller is on this machine.
func (t *target) serverURL() string {
	if t.data != "" {
		return ""
	}
	return cmp.Or(t.server, os.Getenv("LANDFALL_SERVER"))
}

func (t *target) client() (*api.Client, error) {
	if t.serverURL() == "" {
		return controller.LocalClient(t.config().DataDir), nil
	}
	token := os.Getenv("LANDFALL_API_TOKEN")
	if t.tokenFile != "" {
		data, err := os.ReadFile(t.tokenFile)
		if err != nil {
			return nil, err
		}
		token = string(data)
	}
	client, err := api.NewClient(t.serverURL(), token, t.caFile)
	switch tunnel.CodeOf(err) {
	case tunnel.CodeInvalid:
		return nil, usagef("--server: %v", err)
	case tunnel.CodeTokenMalformed:
		return nil, usagef("--server: %v, and put it in LANDFALL_API_TOKEN or --token-file", err)
	}
	return client, err
}

// online makes the RunE of a command that needs a running controller.
func (t *target) online(do func(cmd *cobra.Command, client *api.Client, args []string) error) func(*cobra.Command, []string) error {
	return action(func(cmd *cobra.Command, args []string) error {
		client, err := t.client()
		if err != nil {
			return err
		}
		return do(cmd, client, args)
	})
}

// anyway is online for a command that the database alone can serve while the
// controller of this machine is not running. If create is set, it need never have run.
func (t *target) anyway(create bool, do func(cmd *cobra.Command, client *api.Client, args []string) error) func(*cobra.Command, []string) error {
	return t.online(func(cmd *cobra.Command, client *api.Client, args []string) error {
		config := t.config()
		if t.serverURL() != "" || !controller.Stopped(cmd.Context(), config.DataDir) {
			return do(cmd, client, args)
		}
		return controller.Offline(cmd.Context(), config, create, func(client *api.Client) error { return do(cmd, client, args) })
	})
}
