package controller

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/controller/seal"
	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/durable"
)

// KeyFile is the file with the key that secrets are sealed with.
func (c Config) KeyFile() string {
	path := cmp.Or(c.SecretKeyFile, filepath.Join(c.DataDir, secretKeyFile))
	if absolute, err := filepath.Abs(path); err == nil {
		return absolute
	}
	return path
}

// withSecretKey tells a registry where the key is. Only a lone controller makes its own: a
// replica's directory may not outlive it, and the other replicas need the same.
func (d *dataDir) withSecretKey(options registry.Options, config Config) registry.Options {
	if options.SecretKeyFile = config.KeyFile(); config.SecretKeyFile == "" && config.Database == "" {
		options.MakeSecretKey = d.makeSecretKey
	}
	return options
}

// makeSecretKey is called inside a transaction, so no other process is doing the same.
func (d *dataDir) makeSecretKey() error {
	if d.has(secretKeyFile) {
		return fmt.Errorf("%s is a link to nothing", filepath.Join(d.path, secretKeyFile))
	}
	info, err := d.dir.Stat()
	if err != nil {
		return err
	}
	var owner *durable.Owner
	if stat := info.Sys().(*syscall.Stat_t); os.Geteuid() == 0 {
		owner = &durable.Owner{UID: int(stat.Uid), GID: int(stat.Gid)}
	}
	return durable.WriteIn(d.root, secretKeyFile, append(seal.Random(), '\n'), 0o600, owner)
}

// SecretInBackup opens one secret with no controller and no database.
func SecretInBackup(backup io.Reader, keyFile string, id store.SecretID) ([]byte, error) {
	secret, summary, err := store.FindInBackup(backup, id)
	if err != nil {
		return nil, err
	}
	if secret == nil {
		return nil, fmt.Errorf("it holds no %s; check the names, or use a backup made after that was set", id)
	}
	key, err := registry.SealingKey(keyFile, summary.SecretKeyID)
	if err != nil {
		return nil, err
	}
	return registry.OpenSecret(key, secret)
}
