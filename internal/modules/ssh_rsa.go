package modules

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/userdata"
)

// Finding an RSA key takes longer than all else in a boot. So sshd starts with the
// other host keys, this one is made in the background, and only a program that opens
// its files meanwhile waits for it.

// rsaNote is rsaDue for a key that is yet to be made, as opposed to one that someone
// has removed. Once the key's own step has run, it is the instance's id.
const rsaNote, rsaDue = "rsa-key", "due\n"

// rsaCanWait reports whether the key is wanted, and is not the only one.
func (p *planner) rsaCanWait() bool {
	kinds := p.SSHGenKeyTypes
	return p.HostKeys == (userdata.HostKeys{}) && slices.Contains(kinds, "rsa") &&
		(slices.Contains(kinds, "ecdsa") || slices.Contains(kinds, "ed25519"))
}

// makeFirstHostKeys makes the keys that sshd starts with.
func (p *planner) makeFirstHostKeys(ctx context.Context, m *machine) error {
	config := m.sshdConfig()
	// With either setting, or in FIPS mode, sshd may have no use for the others.
	needed := config.Value("HostKey") != nil || config.Value("HostKeyAlgorithms") != nil || m.isFIPS()
	tooLate := m.note(rsaNote) == m.env.Instance.ID // in a retry
	if !p.rsaCanWait() || needed || tooLate || !m.exists("/etc/ssh") || m.hasHostKey("rsa") {
		return m.generateHostKeys(ctx, p.SSHGenKeyTypes)
	}
	others := slices.DeleteFunc(slices.Clone(p.SSHGenKeyTypes), func(kind string) bool { return kind == "rsa" })
	return errors.Join(m.generateHostKeys(ctx, others), m.saveNote(rsaNote, rsaDue))
}

func planRSAKey(p *planner) []job {
	if !p.rsaCanWait() {
		return nil
	}
	files := new(leasedKey)
	run := func(ctx context.Context, m *machine) error {
		if m.note(rsaNote) == rsaDue {
			files.reserve(m)
			missed, err := files.fill(ctx, m, p.sshdUnit())
			if err == nil && missed {
				err = p.reloadSSHD(ctx, m)
			}
			if err != nil {
				return err
			}
		}
		return m.saveNote(rsaNote, m.env.Instance.ID)
	}
	prepare := func(ctx context.Context, m *machine) {
		if m.note(rsaNote) == rsaDue {
			// In the rpm it may still be starting. The lease would hold it, and the boot with it.
			p.awaitSSHD(ctx, m)
			files.reserve(m)
		}
	}
	return []job{{part: "rsa", summary: "make the RSA host key", background: true, prepare: prepare, run: run}}
}

// leasedKey is the RSA key's two files while they are empty. Each has a lease, so
// that the kernel holds back whoever opens it; the lease ends with this process.
type leasedKey struct {
	mu              sync.Mutex
	public, private *os.File
}

// reserve leaves no file where it can get no lease. The key then appears once it is made.
func (k *leasedKey) reserve(m *machine) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.private != nil || m.hasHostKey("rsa") {
		return
	}
	file := m.path(hostKeyFile("rsa"))
	k.public, k.private = createLeased(file+".pub", 0o644), createLeased(file, 0o600)
	if k.public == nil || k.private == nil {
		k.release(false)
	}
}

func createLeased(path string, mode os.FileMode) *os.File {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_NOFOLLOW, mode)
	if err != nil {
		return nil
	}
	if _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK); err != nil || file.Chmod(mode) != nil {
		file.Close()
		_ = os.Remove(path)
		return nil
	}
	return file
}

// fill makes the key, and reports whether sshd may have started without it. It writes
// in place, since those who wait have these very files open. So a script that has
// removed or replaced them meanwhile has the last word.
func (k *leasedKey) fill(ctx context.Context, m *machine, sshd string) (missed bool, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.private == nil {
		return true, m.generateHostKeys(ctx, []string{"rsa"})
	}
	defer func() { k.release(err == nil) }()
	// Labelled first, so that the key is never in a file that the policy takes for another.
	m.created = append(m.created, k.public.Name(), k.private.Name())
	if err := m.relabel(ctx); err != nil {
		return false, err
	}
	public, private, err := m.keygen(ctx, "rsa", true)
	if err != nil {
		return false, err
	}
	// One that is starting, or has yet to, cannot get past the lease.
	state, _ := m.Unit(ctx, sshd)
	missed = state.Active != "activating" && state.Active != "inactive"
	if err := writeAndSync(k.public, public); err != nil {
		return false, err
	}
	return missed, writeAndSync(k.private, private)
}

func writeAndSync(file *os.File, text string) error {
	_, err := file.WriteString(text)
	return errors.Join(err, file.Sync())
}

func (k *leasedKey) release(keep bool) {
	for _, file := range []*os.File{k.public, k.private} {
		if file == nil {
			continue
		}
		if !keep && isStillThere(file) {
			_ = os.Remove(file.Name()) // an empty key counts as missing anyway
		}
		// Not left to Close: a child that is being started shares the descriptor.
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
		file.Close()
	}
	k.public, k.private = nil, nil
}

func isStillThere(file *os.File) bool {
	ours, _ := file.Stat()
	named, err := os.Lstat(file.Name())
	return err == nil && os.SameFile(ours, named)
}
