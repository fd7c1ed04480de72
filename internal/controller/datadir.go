package controller

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/retry"
)

// The files of a data directory.
const (
	databaseFile  = "controller.db"
	socketFile    = "controller.sock"
	serveLock     = "serve.lock"
	openLock      = "open.lock"
	offlineLog    = "offline.log"
	secretKeyFile = "secrets.key"
	// replicaMark keeps a command from making a second CA in a replica's directory.
	replicaMark = "uses-postgresql"
)

// dataDir is an open data directory.
type dataDir struct {
	path string
	root *os.Root
	dir  *os.File
}

func openDataDir(path string, create bool) (*dataDir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if create {
		if err := os.MkdirAll(path, 0o700); err != nil {
			return nil, fmt.Errorf("cannot make the data directory: %w", err)
		}
	}
	root, err := os.OpenRoot(path)
	if err != nil {
		return nil, fmt.Errorf("cannot use the data directory: %w", err)
	}
	dir, err := root.Open(".")
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return &dataDir{path: path, root: root, dir: dir}, nil
}

func (d *dataDir) Close() error { return errors.Join(d.dir.Close(), d.root.Close()) }

func (d *dataDir) has(name string) bool {
	_, err := d.root.Lstat(name)
	return err == nil
}

// socketPath is short however deep the directory is, as a socket's path must be.
func (d *dataDir) socketPath() string {
	return fmt.Sprintf("/proc/self/fd/%d/%s", d.dir.Fd(), socketFile)
}

// touch opens a private file. If root makes it, it goes to the directory's owner,
// so that a command run with sudo does not lock the service out.
func (d *dataDir) touch(name string) (*os.File, error) {
	file, err := d.root.OpenFile(name, os.O_RDWR|os.O_APPEND|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return d.root.OpenFile(name, os.O_RDWR|os.O_APPEND, 0)
	}
	if err != nil || os.Geteuid() != 0 {
		return file, err
	}
	info, err := d.dir.Stat()
	if err == nil {
		owner := info.Sys().(*syscall.Stat_t)
		err = file.Chown(int(owner.Uid), int(owner.Gid))
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (d *dataDir) create(name string) error {
	if d.has(name) {
		// Not even opened: closing it would drop this process's SQLite locks.
		return nil
	}
	file, err := d.touch(name)
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", d.path, err)
	}
	return file.Close()
}

// lock holds a lock until the file is closed.
func (d *dataDir) lock(ctx context.Context, name string, timeout time.Duration) (*os.File, error) {
	file, err := d.touch(name)
	if err != nil {
		return nil, fmt.Errorf("cannot write in %s: %w", d.path, err)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		if retry.Sleep(ctx, 20*time.Millisecond) != nil {
			_ = file.Close()
			return nil, fmt.Errorf("another landfall-controller is using %s; each needs a data directory of its own", d.path)
		}
	}
	return file, nil
}

// openStore opens PostgreSQL if there is a URL, and otherwise the directory's SQLite.
func (d *dataDir) openStore(ctx context.Context, databaseURL string) (*store.Store, error) {
	if databaseURL != "" {
		if d.has(databaseFile) {
			return nil, fmt.Errorf("%s holds a CA and nodes of its own in %s, which --database would not use; give the replica another data directory", d.path, databaseFile)
		}
		// Marked first, since a command may come while the database is being opened.
		marked := d.has(replicaMark)
		if err := d.create(replicaMark); err != nil {
			return nil, err
		}
		db, err := store.OpenPostgres(ctx, databaseURL)
		if err != nil && !marked {
			_ = d.root.Remove(replicaMark)
		}
		return db, err
	}
	if d.has(replicaMark) {
		return nil, fmt.Errorf("%s belongs to a replica, whose records are in PostgreSQL; give --database or set LANDFALL_DATABASE", d.path)
	}
	lock, err := d.lock(ctx, openLock, time.Minute)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	// Made here because it holds the CA's key, and SQLite would let others read it.
	if err := d.create(databaseFile); err != nil {
		return nil, err
	}
	return store.OpenSQLite(ctx, filepath.Join(d.path, databaseFile))
}

// warnIfReadable looks at SQLite's files, which hold the CA's key. A copy by hand easily loses their mode.
func (d *dataDir) warnIfReadable(log *slog.Logger) {
	for _, name := range []string{databaseFile, databaseFile + "-wal"} {
		if info, err := d.root.Stat(name); err == nil && info.Mode().Perm()&0o077 != 0 {
			path := filepath.Join(d.path, name)
			log.Warn("others can read the database, which holds the CA's key; run `chmod 600 "+path+"`, and `landfall-controller ca rotate` if they may have",
				"mode", fmt.Sprintf("%04o", info.Mode().Perm()))
		}
	}
}

// listen opens the socket that --data reaches. The caller holds serveLock.
func (d *dataDir) listen() (net.Listener, error) {
	if err := d.root.Remove(socketFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := net.Listen("unix", d.socketPath())
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", filepath.Join(d.path, socketFile), err)
	}
	if err := d.root.Chmod(socketFile, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}
