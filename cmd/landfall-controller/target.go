package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/controller"
	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const defaultDataDir = "/var/lib/landfall-controller"

// target is the controller that a command works on.
type target struct {
	data, database, server, tokenFile, caFile string
}

func (t *target) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&t.data, "data", "", "data `DIR` of the controller on this machine (or LANDFALL_DATA; default "+defaultDataDir+")")
	flags.StringVar(&t.database, "database", "", "PostgreSQL `URL` that replicas share (or LANDFALL_DATABASE)")
	flags.StringVar(&t.server, "server", "", "`URL` of a controller's HTTP API (or LANDFALL_SERVER)")
	flags.StringVar(&t.tokenFile, "token-file", "", "`FILE` with the API token for --server (or the token itself in LANDFALL_API_TOKEN)")
	flags.StringVar(&t.caFile, "ca-file", "", "PEM `FILE` of the CA of --server, if the system does not trust it")
	root.MarkFlagsMutuallyExclusive("data", "server")
}

func (t *target) config() controller.Config {
	return controller.Config{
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
	server, err := url.Parse(t.serverURL())
	if err != nil || server.Host == "" || server.User != nil || (server.Scheme != "http" && server.Scheme != "https") {
		return nil, usagef("--server should be like https://HOST:PORT")
	}
	if host := server.Hostname(); server.Scheme == "http" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, usagef("--server %s would send the token over the network in the clear; use https", server)
	}
	token, err := t.apiToken()
	if err != nil {
		return nil, err
	}
	// Having a TLS configuration also keeps the transport to HTTP/1.1, which streams need.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12}}
	if t.caFile != "" {
		pem, err := os.ReadFile(t.caFile)
		if err != nil {
			return nil, err
		}
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", t.caFile)
		}
	}
	return &api.Client{URL: strings.TrimSuffix(server.String(), "/"), Token: token, Transport: transport}, nil
}

func (t *target) apiToken() (string, error) {
	text := os.Getenv("LANDFALL_API_TOKEN")
	if t.tokenFile != "" {
		data, err := os.ReadFile(t.tokenFile)
		if err != nil {
			return "", err
		}
		text = string(data)
	}
	token, err := tunnel.ParseAPIToken(text)
	if err != nil {
		return "", usagef("--server: %v, and put it in LANDFALL_API_TOKEN or --token-file", err)
	}
	return token.Encode(), nil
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
