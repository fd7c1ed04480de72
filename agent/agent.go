// Package agent owns the daemon: the boot, the status, checks and the
// drain, with the local socket and its client.
package agent

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"syscall"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
	"github.com/landfall-agent/landfall/systemd"
)

// ErrSealed is returned by Run on a machine that has been sealed since it booted.
var ErrSealed = errors.New("this machine has been sealed; the agent runs again at the next boot")

// Options is what Run needs from its program.
type Options struct {
	// Supervisor is a command that calls bootstrap.Supervise with one further argument.
	Supervisor []string
	// RemoteSupervisor is "agent remote --supervise". Without it, the commands of a
	// controller's exec and shell are children of the daemon.
	RemoteSupervisor []string
	Log              *slog.Logger
}

// Run provisions the machine that it runs on, and then watches it until ctx ends.
// Steps and mounts outlive it, and the next Run takes them over.
func Run(ctx context.Context, options Options) error {
	lock, err := claimMachine()
	if err != nil {
		return err
	}
	defer lock.Close()
	listener, err := listen(SocketPath)
	if err != nil {
		return err
	}
	log, manager := cmp.Or(options.Log, slog.Default()), systemd.NewManager()
	m := linuxMachine{manager}
	d := newDaemon(ctx, m, manager, daemonFiles{host.RunDir + "/boot.json", host.StateDir + "/config.json", host.LogDir}, log)
	l := &loader{
		daemon: d, machine: m, systemd: manager, options: options, rsa: modules.NewRSASearch(),
		turn: make(chan struct{}, 1), networkChanged: make(chan struct{}, 1), remoteSecrets: uplink.NewSecrets(),
	}
	l.turn <- struct{}{}
	d.api.apply = l.apply
	d.spawn(l.rsa.Search)
	d.spawn(func(ctx context.Context) {
		if networkWrittenSoon(ctx, d.tracker) {
			_ = os.WriteFile(networkWrittenFile, nil, 0o600) // without it, the unit asks
		}
		if err := systemd.NotifyReady(); err != nil {
			log.Warn("cannot notify systemd", "error", err)
		}
	})
	d.spawn(func(ctx context.Context) { serve(ctx, listener, d.api.handle) })
	d.spawn(func(ctx context.Context) { announce(ctx, d.tracker, log) })
	d.spawn(func(ctx context.Context) { d.watchdog.feed(ctx, log) })
	d.run(l.load)
	return nil
}

// claimMachine makes sure that this is a machine to provision, and that no other
// daemon is at it.
func claimMachine() (*os.File, error) {
	if _, err := os.Stat("/run/systemd/system"); err != nil || os.Geteuid() != 0 {
		return nil, errors.New("the daemon runs only as root on a machine booted with systemd; to try user-data, use: agent try")
	}
	if _, err := os.Stat(host.SealedFile); err == nil {
		return nil, ErrSealed
	}
	if err := os.MkdirAll(host.RunDir, 0o755); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(host.RunDir+"/lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return nil, errors.Join(errors.New("the daemon is running already; see: agent status"), lock.Close())
	}
	// On a full disk these fail, and whatever needs them says so in the status.
	_ = os.MkdirAll(host.StateDir, 0o700)
	_ = os.MkdirAll(host.LogDir, 0o700)
	return lock, nil
}
