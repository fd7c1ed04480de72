// Package controller owns the running of a controller: its data directory, its
// listeners, and how a command on the same machine reaches it. The packages under
// it do the work.
package controller

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/controller/vouch"
)

// Config configures a controller.
type Config struct {
	registry.Options
	DataDir string
	// Database is the URL of PostgreSQL. Without it the records are in DataDir.
	Database string
	// Trust is what the clouds' proofs are checked against.
	Trust vouch.Trust
	// Listen is the host:port for tunnels.
	Listen string
	// HTTP is the host:port for the API, if any. Without a certificate it must be loopback.
	HTTP              string
	HTTPCert, HTTPKey string
	// HTTPPlaintext lifts that rule, for a network on which only an ingress reaches it.
	HTTPPlaintext bool
	// HTTPPrefix is a path that a proxy leaves in front of the controller's own.
	HTTPPrefix string
	// Started, if set, is called once the controller serves. http is empty if it has no API.
	Started func(tunnels, http string)
}

// Serve runs a controller until ctx ends.
func Serve(ctx context.Context, config Config) error {
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	verifier, err := vouch.New(config.Trust)
	if err != nil {
		return err
	}
	config.Verifier = verifier
	var web net.Listener
	var webAddress string
	if config.HTTP != "" {
		if web, err = listenHTTP(config); err != nil {
			return err
		}
		defer web.Close()
		webAddress = web.Addr().String()
	}
	dir, err := openDataDir(config.DataDir, true)
	if err != nil {
		return err
	}
	defer dir.Close()
	lock, err := dir.lock(ctx, serveLock, time.Second)
	if err != nil {
		return err
	}
	defer lock.Close()
	db, err := dir.openStore(ctx, config.Database)
	if err != nil {
		return err
	}
	defer db.Close()
	dir.warnIfReadable(config.Log)

	local, err := dir.listen()
	if err != nil {
		return err
	}
	defer local.Close()
	// Heartbeats do the work of TCP's keep-alives, and sooner.
	tunnels, err := (&net.ListenConfig{KeepAlive: -1}).Listen(ctx, "tcp", config.Listen)
	if err != nil {
		return fmt.Errorf("cannot listen for tunnels: %w", err)
	}
	defer tunnels.Close()
	config.Advertise = cmp.Or(config.Advertise, ownAddress(tunnels.Addr().(*net.TCPAddr), config.Database))
	reg, err := registry.New(ctx, db, dir.withSecretKey(config.Options, config))
	if err != nil {
		return err
	}

	handler := api.Handler(reg)
	servers, ctx := errgroup.WithContext(ctx)
	servers.Go(func() error {
		return reg.Serve(ctx, tunnels, func() {
			servers.Go(func() error { return serveHTTP(ctx, local, handler, config.Log) })
			if web != nil {
				servers.Go(func() error { return serveHTTP(ctx, web, underPrefix(config.HTTPPrefix, handler), config.Log) })
			}
			config.Log.Info("serving", "listen", tunnels.Addr().String(), "advertise", config.Advertise, "http", webAddress, "data", dir.path)
			if config.Started != nil {
				config.Started(tunnels.Addr().String(), webAddress)
			}
		})
	})
	return servers.Wait()
}

// ownAddress works out where others can reach a listener. A replica that listens
// everywhere gives the address by which it reaches the database, as its peers do too.
func ownAddress(listener *net.TCPAddr, databaseURL string) string {
	if !listener.IP.IsUnspecified() {
		return listener.String()
	}
	if databaseURL == "" {
		return ""
	}
	host, _ := os.Hostname()
	if database, err := pgx.ParseConfig(databaseURL); err == nil {
		// Dialling UDP picks a route and sends nothing.
		if conn, err := net.DialTimeout("udp", net.JoinHostPort(database.Host, fmt.Sprint(database.Port)), time.Second); err == nil {
			if own := conn.LocalAddr().(*net.UDPAddr); !own.IP.IsLoopback() {
				host = own.IP.String()
			}
			_ = conn.Close()
		}
	}
	return net.JoinHostPort(host, fmt.Sprint(listener.Port))
}
