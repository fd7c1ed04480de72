package controller

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/user"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const localURL = "http://controller"

// identifyLocalUser lets in, over the socket, root and the controller's own account.
func identifyLocalUser(ctx context.Context, conn net.Conn) context.Context {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return ctx
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return ctx
	}
	var peer *unix.Ucred
	_ = raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err != nil || peer == nil || (peer.Uid != 0 && int(peer.Uid) != os.Geteuid()) {
		return ctx
	}
	return api.WithLocalUser(ctx, describeUser(int(peer.Uid), int(peer.Pid)))
}

// describeUser names an account and, where sudo stands between, who logged in.
func describeUser(uid, pid int) string {
	name := func(id string) string {
		if account, err := user.LookupId(id); err == nil {
			return account.Username
		}
		return "uid " + id
	}
	const unset = "4294967295"
	own := strconv.Itoa(uid)
	login, err := os.ReadFile(fmt.Sprintf("/proc/%d/loginuid", pid))
	if err != nil || string(login) == own || string(login) == unset {
		return name(own)
	}
	return name(string(login)) + " as " + name(own)
}

func dialLocal(ctx context.Context, path string) (net.Conn, error) {
	var conn net.Conn
	dir, err := openDataDir(path, false)
	if err == nil {
		defer dir.Close()
		conn, err = new(net.Dialer).DialContext(ctx, "unix", dir.socketPath())
	}
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return nil, tunnel.Problemf(api.CodeNoController, "no controller is running on %s; start `landfall-controller serve`, or give --data or --server", path)
	case errors.Is(err, fs.ErrPermission):
		return nil, tunnel.Problemf(tunnel.CodeNotAllowed, "only root and the controller's own account may use %s; try sudo, or --server with an API token", path)
	}
	return conn, err
}

// Stopped reports whether it is certain that no controller serves a data directory.
func Stopped(ctx context.Context, path string) bool {
	conn, err := dialLocal(ctx, path)
	if err == nil {
		_ = conn.Close()
	}
	return tunnel.CodeOf(err) == api.CodeNoController
}

// LocalClient returns a client of the controller that serves a data directory.
func LocalClient(path string) *api.Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return dialLocal(ctx, path) }
	return &api.Client{URL: localURL, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
}

// Offline runs use with a client that works on the database itself, for what
// needs no running controller. Unless create is set, the directory must have had one.
func Offline(ctx context.Context, config Config, create bool, use func(*api.Client) error) error {
	create = create || config.Database != ""
	dir, err := openDataDir(config.DataDir, create)
	if errors.Is(err, fs.ErrNotExist) {
		return errNeverServed(config.DataDir)
	}
	if err != nil {
		return err
	}
	defer dir.Close()
	if !create && !dir.has(databaseFile) && !dir.has(replicaMark) {
		return errNeverServed(config.DataDir)
	}
	db, err := dir.openStore(ctx, config.Database)
	if err != nil {
		return err
	}
	defer db.Close()
	// There is no server's log for the audit lines to go to.
	audit, err := dir.touch(offlineLog)
	if err != nil {
		return err
	}
	defer audit.Close()
	reg, err := registry.New(ctx, db, dir.withSecretKey(registry.Options{Log: slog.New(slog.NewTextHandler(audit, nil))}, config))
	if err != nil {
		return err
	}
	return use(&api.Client{URL: localURL, Transport: inProcess{api.Handler(reg)}})
}

func errNeverServed(path string) error {
	return tunnel.Problemf(api.CodeNoController, "there is no controller in %s; start `landfall-controller serve`, or give --data or --server", path)
}

// inProcess answers requests from a handler, as the user who runs this process.
type inProcess struct{ handler http.Handler }

func (p inProcess) RoundTrip(request *http.Request) (*http.Response, error) {
	response := httptest.NewRecorder()
	p.handler.ServeHTTP(response, request.WithContext(api.WithLocalUser(request.Context(), describeUser(os.Geteuid(), os.Getpid()))))
	return response.Result(), nil
}
