package main

import (
	"cmp"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/controller"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/controller/vouch"
)

func newServeCommand(t *target) *cobra.Command {
	var config controller.Config
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Accept tunnels; the first start makes the CA",
		Long: `Accept tunnels. The first start makes the CA.

One controller needs only --data. Replicas each have a --data of their own and
share --database, and any of them answers for any node.`,
		Example: `  landfall-controller serve --data /var/lib/landfall-controller --listen :7443
  landfall-controller serve --database postgres://landfall@db/landfall --http 127.0.0.1:7080`,
		Args: arguments(0),
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			config.Webhook = cmp.Or(config.Webhook, os.Getenv("LANDFALL_WEBHOOK"))
			if err := checkServeFlags(config, t); err != nil {
				return err
			}
			where := t.config()
			config.DataDir, config.Database, config.SecretKeyFile = where.DataDir, where.Database, where.SecretKeyFile
			config.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			return controller.Serve(cmd.Context(), config)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Listen, "listen", ":7443", "accept the nodes' tunnels at `HOST:PORT`")
	flags.StringVar(&config.Advertise, "advertise", "", "`HOST:PORT` at which nodes and other replicas reach this one (default: worked out from --listen)")
	flags.StringVar(&config.HTTP, "http", "", "serve the API, the page, metrics and tunnels over WebSocket at `HOST:PORT`, which must be on loopback unless --http-cert is given")
	flags.BoolVar(&config.HTTPPlaintext, "http-plaintext", false, "allow any address for --http without a certificate; use this only where nothing but an ingress can reach it")
	flags.StringVar(&config.HTTPPrefix, "http-prefix", "", "`PATH` that a proxy leaves in front of the controller's own, such as /landfall")
	flags.StringVar(&config.HTTPCert, "http-cert", "", "read the TLS certificate for --http from this PEM `FILE`")
	flags.StringVar(&config.HTTPKey, "http-key", "", "read the key of --http-cert from this PEM `FILE`")
	flags.StringVar(&config.Webhook, "webhook", "", "`URL` that gets a POST for each node that becomes, or stops being, failed, degraded or lost (or LANDFALL_WEBHOOK)")
	flags.DurationVar(&config.Heartbeat, "heartbeat", 0, "how often nodes ping; three times this of silence ends a tunnel (default: every 7.5s, and 15s of silence)")
	flags.DurationVar(&config.CertificateLifetime, "cert-lifetime", registry.DefaultCertificateLifetime, "how long a node's certificate is valid; it is renewed halfway")
	flags.StringArrayVar(&config.Trust.EC2, "ec2-certificates", nil, "`[REGION=]FILE` or URL with AWS's RSA-2048 certificates in PEM, for tokens with --ec2-account; may be repeated")
	flags.DurationVar(&config.JoinWindow, "ec2-join-window", vouch.DefaultJoinWindow, "how long after its start an EC2 instance may join for the first time")
	flags.StringVar(&config.Trust.GCE, "gce-keys", vouch.DefaultGCEKeys, "`FILE` or URL of Google's JSON Web Key Set, for tokens with --gce-project")
	flags.StringVar(&config.Trust.Azure, "azure-certificates", "", "`FILE` or URL with certificate authorities in PEM, for tokens with --azure-subscription (default: the system's)")
	cmd.MarkFlagsRequiredTogether("http-cert", "http-key")
	cmd.MarkFlagsMutuallyExclusive("http-cert", "http-plaintext")
	return cmd
}

func checkServeFlags(config controller.Config, t *target) error {
	for flag, address := range map[string]string{"--listen": config.Listen, "--advertise": config.Advertise, "--http": config.HTTP} {
		if _, _, err := net.SplitHostPort(address); err != nil && (address != "" || flag == "--listen") {
			return usagef("%s %q is not HOST:PORT", flag, address)
		}
	}
	hook, err := url.Parse(config.Webhook)
	switch {
	case config.Webhook != "" && (err != nil || hook.Host == "" || hook.Scheme != "http" && hook.Scheme != "https"):
		return usagef("--webhook must be a URL such as https://alerts.example.com/landfall")
	case t.server != "":
		return usagef("serve takes --data, not --server")
	case config.HTTPCert != "" && config.HTTP == "":
		return usagef("--http-cert is of no use without --http")
	case (config.HTTPPrefix != "" || config.HTTPPlaintext) && config.HTTP == "":
		return usagef("--http-prefix and --http-plaintext are of no use without --http")
	case config.HTTPPrefix != "" && (!strings.HasPrefix(config.HTTPPrefix, "/") || strings.HasPrefix(config.HTTPPrefix+"/", "/v1/")):
		return usagef("--http-prefix must be a path such as /landfall, and not begin with /v1")
	case config.Heartbeat != 0 && config.Heartbeat < 100*time.Millisecond || config.Heartbeat > 5*time.Minute:
		return usagef("--heartbeat must be between 100ms and 5m")
	case config.JoinWindow <= 0:
		return usagef("--ec2-join-window must be positive")
	case config.CertificateLifetime < time.Second:
		return usagef("--cert-lifetime must be at least 1s")
	}
	return nil
}
