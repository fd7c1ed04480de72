// Package controller owns the running of a controller: its data directory, its
// listeners, and how a command on the same machine reaches it. The packages under
// it do the work.
package controller

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
)

// Config configures a controller.
type Config struct {
	registry.Options
	DataDir string
	// Database is the URL of PostgreSQL. Without it the records are in DataDir.
	Database string
	// Listen is the host:port for tunnels.
	Listen string
	// HTTP is the host:port for the API, if any. Without a certificate it must be loopback.
	HTTP              string
	HTTPCert, HTTPKey string
	// Started, if set, is called once the controller serves. http is empty if it has no API.
	Started func(tunnels, http string)
}

// Serve runs a controller until ctx ends.
func Serve(ctx context.Context, config Config) error {
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	var web net.Listener
	var webAddress string
	if config.HTTP != "" {
		var err error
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
	reg, err := registry.New(ctx, db, config.Options)
	if err != nil {
		return err
	}

	handler := api.Handler(reg)
	servers, ctx := errgroup.WithContext(ctx)
	servers.Go(func() error {
		return reg.Serve(ctx, tunnels, func() {
			servers.Go(func() error { return serveHTTP(ctx, local, handler, config.Log) })
			if web != nil {
				servers.Go(func() error { return serveHTTP(ctx, web, handler, config.Log) })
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

func listenHTTP(config Config) (net.Listener, error) {
	host, port, err := net.SplitHostPort(config.HTTP)
	if err != nil {
		return nil, fmt.Errorf("--http is not HOST:PORT: %w", err)
	}
	if config.HTTPCert != "" {
		pair := &keyPair{certFile: config.HTTPCert, keyFile: config.HTTPKey}
		if _, err := pair.current(nil); err != nil {
			return nil, fmt.Errorf("cannot load the certificate for --http: %w", err)
		}
		return tls.Listen("tcp", config.HTTP, &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: pair.current})
	}
	address, err := net.ResolveTCPAddr("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil {
		return nil, fmt.Errorf("--http: %w", err)
	}
	if !address.IP.IsLoopback() {
		return nil, fmt.Errorf("--http %s would carry tokens over the network in the clear; give --http-cert and --http-key, or listen on loopback", config.HTTP)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for --http: %w", err)
	}
	return listener, nil
}

// serveHTTP serves until ctx ends, which also ends every request.
func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnContext:       identifyLocalUser,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
