package volumes

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/mount"
)

const (
	// keyLimit is cryptsetup's own.
	keyLimit       = 8 << 20
	keyCommandTime = 30 * time.Second
	// commandNotFound is a shell's exit status, and keyProgram stands for what it did not find.
	commandNotFound = 127
	keyProgram      = "the program of key_command"
)

// stack returns what lies under a volume's filesystem, with no leave to make any of it.
// The local disks are those that are there now.
func (m *Manager) stack(v Volume) (mount.Stack, error) {
	s := mount.Stack{Name: layerName(v.Name), Path: v.Path, Devices: v.Devices, Consent: m.consent()}
	if v.Encrypt != nil {
		s.Key = func(ctx context.Context) (string, error) { return readKey(ctx, *v.Encrypt) }
	}
	switch {
	case v.isEphemeral():
		if s.Scratch, s.Devices = true, m.localDisks(); len(s.Devices) == 0 {
			return s, &mount.Error{Code: mount.NotFound, Message: "this machine has no local disks; choose a machine type that has, or list the disks by id"}
		}
	case len(v.Devices) == 0:
		s.Devices = []string{v.Device}
	}
	return s, nil
}

func (v Volume) isEphemeral() bool { return len(v.Devices) == 1 && v.Devices[0] == userdata.Ephemeral }

// isLayered reports whether a volume may have layers open although it was never mounted.
func (v Volume) isLayered() bool { return v.Encrypt != nil || len(v.Devices) > 0 }

// layerName returns a volume's name as device-mapper and md take it.
func layerName(name string) string {
	const prefix, longest = "landfall-", 18
	safe := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, name)
	if safe == name && len(name) <= longest {
		return prefix + name
	}
	return fmt.Sprintf("%s%.9s.%.4x", prefix, safe, sha256.Sum256([]byte(name)))
}

func keyMissing(format string, args ...any) error {
	return &mount.Error{Code: codeKeyMissing, Message: "waiting for its key: " + fmt.Sprintf(format, args...)}
}

// readKey returns a key byte for byte. No error quotes the key, the command or its output.
func readKey(ctx context.Context, from userdata.Encryption) (key string, err error) {
	switch {
	case from.KeyFile != "":
		key, err = readKeyFile(from.KeyFile)
	case !from.KeyCommand.IsZero():
		key, err = runKeyCommand(ctx, from.KeyCommand)
	default:
		err = keyMissing("its key_command is in the part of the configuration that cannot be used")
	}
	if len(key) > keyLimit {
		return "", &mount.Error{Code: mount.KeyRejected, Message: fmt.Sprintf("its key is over %d MiB, which is more than cryptsetup reads", keyLimit>>20)}
	}
	return key, err
}

func readKeyFile(path string) (string, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return "", keyMissing("%s does not exist yet", path)
	} else if err != nil {
		return "", keyMissing("%v", err)
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", &mount.Error{Code: mount.KeyRejected, Message: path + " is not a regular file; use key_command to read from a pipe or a device"}
	}
	key, err := io.ReadAll(io.LimitReader(file, keyLimit+1))
	if err != nil {
		return "", keyMissing("%v", err)
	}
	return string(key), nil
}

func runKeyCommand(ctx context.Context, command userdata.Command) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, keyCommandTime)
	defer cancel()
	// The command may hold the key itself, so a script is not an argument.
	script, err := host.MemoryFile("key_command", command.Script)
	if err != nil {
		return "", err
	}
	defer script.Close()
	argv := command.Argv
	if len(argv) == 0 {
		argv = []string{"sh", "-e", "/proc/self/fd/3"}
	}
	key, err := host.Tool{Argv: argv, Files: []*os.File{script}}.Output(ctx)
	switch exit, exited := errors.AsType[*exec.ExitError](err); {
	case err == nil:
		return key, nil
	case ctx.Err() != nil:
		return "", keyMissing("key_command did not end within %s", keyCommandTime)
	case exited && exit.ExitCode() == commandNotFound, !exited:
		return "", &mount.Error{Code: codeKeyMissing, Program: keyProgram,
			Message: "waiting for its key: key_command cannot be started; check that its program is installed"}
	default:
		return "", keyMissing("key_command ended with %s; run it by hand to see why, since its output is never shown", exit.ProcessState)
	}
}
