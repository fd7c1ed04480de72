package ssh

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/landfall-agent/landfall/internal/cloudinit"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/sshfile"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// HostKeyFile returns the path of a private host key.
func HostKeyFile(kind string) string { return "/etc/ssh/ssh_host_" + kind + "_key" }

// UsualHostKeys returns the kinds of host key that can be made.
func UsualHostKeys() []string { return []string{"rsa", "ecdsa", "ed25519"} }

func hasHostKey(m *module.Machine, kind string) bool {
	info, err := os.Stat(m.Path(HostKeyFile(kind)))
	return err == nil && info.Size() > 0
}

// MissingHostKeys is the job for a machine without settings that can be used.
func MissingHostKeys(p *module.Planner) module.Job {
	return module.Job{Per: userdata.PerBoot, Summary: "make the host keys that are missing", Run: func(ctx context.Context, m *module.Machine) error {
		return addHostKeys(ctx, p, m, UsualHostKeys()...)
	}}
}

// addHostKeys makes those of kinds that are missing.
func addHostKeys(ctx context.Context, p *module.Planner, m *module.Machine, kinds ...string) error {
	if err := generateHostKeys(ctx, m, kinds); err != nil || len(m.Created) == 0 {
		return err
	}
	return restartSSHD(ctx, p, m)
}

func setUpHostKeys(ctx context.Context, p *module.Planner, m *module.Machine) error {
	if !wantsRSA(p) && m.Env.RSASearch != nil {
		m.Env.RSASearch.Cancel()
	}
	if p.SSHDeleteKeys && !cloudinit.MadeHostKeys(m.Env.Instance.ID) {
		if err := deleteImagesKeys(m); err != nil {
			return err
		}
	}
	var err error
	if p.HostKeys != (userdata.HostKeys{}) {
		err = installHostKeys(ctx, p, m)
	} else {
		err = generateHostKeys(ctx, m, p.SSHGenKeyTypes)
	}
	return errors.Join(err, restartSSHD(ctx, p, m))
}

// deleteImagesKeys acts only once for an instance: running the step again must not
// change the keys that clients have come to know.
func deleteImagesKeys(m *module.Machine) error {
	const deed = "host-keys-instance"
	instance := m.Env.Instance.ID + "\n"
	doneOn, lost := m.Deed(deed)
	if doneOn == instance {
		return nil
	}
	files, _ := filepath.Glob(m.Path("/etc/ssh/ssh_host_*key*")) // the pattern is sound
	if lost && len(files) > 0 {
		m.Warnf("host_keys_kept", "the host keys stay, because the damaged journal does not say whether they are this instance's own")
		return nil
	}
	for _, file := range files {
		if err := os.Remove(file); err != nil {
			return err
		}
	}
	return m.RecordDeed(deed, instance)
}

func installHostKeys(ctx context.Context, p *module.Planner, m *module.Machine) error {
	given := p.HostKeys
	var errs []error
	for _, key := range []struct{ kind, private, public, certificate string }{
		{"rsa", given.RSAPrivate, given.RSAPublic, given.RSACertificate},
		{"ecdsa", given.ECDSAPrivate, given.ECDSAPublic, given.ECDSACertificate},
		{"ed25519", given.ED25519Private, given.ED25519Public, given.ED25519Certificate},
	} {
		file := HostKeyFile(key.kind)
		if key.private != "" {
			// sshd refuses a private key without its last newline.
			errs = append(errs, m.WriteFile(file, module.Terminated(key.private), 0o600))
		}
		if key.private != "" && key.public == "" {
			public, err := m.Capture(ctx, "", "ssh-keygen", "-y", "-P", "", "-f", m.Path(file))
			if err != nil {
				errs = append(errs, fmt.Errorf("ssh_keys.%s_private is not a usable key: %w", key.kind, err))
			}
			key.public = public
		}
		if key.public != "" {
			errs = append(errs, m.WriteFile(file+".pub", key.public, 0o644))
		}
		if key.certificate != "" {
			errs = append(errs, m.WriteFile(file+"-cert.pub", key.certificate, 0o644), EditSSHD(ctx, p, m, CloudDropIn, func(text string) string {
				return sshfile.AddOption(text, "HostCertificate", file+"-cert.pub")
			}))
		}
	}
	return errors.Join(errs...)
}

func generateHostKeys(ctx context.Context, m *module.Machine, kinds []string) error {
	if !m.Exists("/etc/ssh") {
		return nil // sshd's package makes its own, if it ever comes
	}
	fips := isFIPS(m)
	var errs []error
	for _, kind := range kinds {
		switch {
		case hasHostKey(m, kind), fips && kind == "ed25519":
		case !slices.Contains(UsualHostKeys(), kind):
			m.Warnf("host_key_type", "no host key of type %s is made: ssh_genkeytypes takes rsa, ecdsa and ed25519", kind)
		default:
			errs = append(errs, generateHostKey(ctx, m, kind, fips))
		}
	}
	return errors.Join(errs...)
}

func isFIPS(m *module.Machine) bool {
	return module.FirstWord(m.ReadFile("/proc/sys/crypto/fips_enabled")) == "1"
}

func generateHostKey(ctx context.Context, m *module.Machine, kind string, fips bool) error {
	key, err := newHostKey(ctx, m, kind, fips)
	if err != nil {
		return err
	}
	// The private half last: a key counts as made when that exists.
	if err := m.WriteFile(HostKeyFile(kind)+".pub", key.Public, 0o644); err != nil {
		return err
	}
	return m.WriteFile(HostKeyFile(kind), key.Private, 0o600)
}

func newHostKey(ctx context.Context, m *module.Machine, kind string, fips bool) (module.KeyPair, error) {
	if kind == "rsa" && m.Env.RSASearch != nil {
		if key, found := m.Env.RSASearch.Take(ctx); found {
			key.Public = strings.TrimSpace(key.Public) + " " + keyComment() + "\n"
			return key, nil
		}
	}
	if fips || kind == "rsa" {
		// Only the system's own module is certified, and it finds primes faster.
		return keygen(ctx, m, host.Tool{Argv: []string{"ssh-keygen", "-t", kind}, Log: m}, "/etc/ssh/.landfall-new-"+kind)
	}
	public, private, err := newCurveKey(kind)
	return module.KeyPair{Public: public, Private: private}, err
}

// keygen returns the key that a call of ssh-keygen makes by way of the file draft.
func keygen(ctx context.Context, m *module.Machine, tool host.Tool, draft string) (module.KeyPair, error) {
	removeDraft := func() error { return errors.Join(m.Remove(draft), m.Remove(draft+".pub")) }
	if err := removeDraft(); err != nil {
		return module.KeyPair{}, err
	}
	tool.Argv, tool.Terse = append(tool.Argv, "-q", "-N", "", "-f", m.Path(draft)), true
	_, err := m.Output(ctx, tool)
	key := module.KeyPair{Public: m.ReadFile(draft + ".pub"), Private: m.ReadFile(draft)}
	return key, errors.Join(err, removeDraft())
}

func keyComment() string {
	hostname, _ := os.Hostname() // a comment can do without
	return strings.Join(strings.Fields("root@"+hostname), "-")
}

// newCurveKey saves the boot a process.
func newCurveKey(kind string) (public, private string, err error) {
	var key crypto.Signer
	if kind == "ecdsa" {
		key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	} else {
		_, key, err = ed25519.GenerateKey(rand.Reader)
	}
	if err != nil {
		return "", "", err
	}
	comment := keyComment()
	block, err := ssh.MarshalPrivateKey(key, comment)
	if err != nil {
		return "", "", err
	}
	half, err := ssh.NewPublicKey(key.Public())
	if err != nil {
		return "", "", err
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(half))) + " " + comment + "\n", string(pem.EncodeToMemory(block)), nil
}
