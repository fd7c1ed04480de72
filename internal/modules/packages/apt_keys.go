package packages

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

const aptTrustedDir = "/etc/apt/trusted.gpg.d"

// addAptKey writes a key to file, which it returns. Without a key it does nothing.
func addAptKey(ctx context.Context, p *module.Planner, m *module.Machine, key userdata.AptKey, file string) (string, error) {
	var packets string
	var err error
	switch {
	case key.Key != "":
		packets, err = dearmor(key.Key)
	case key.KeyID != "":
		packets, err = receiveKey(ctx, p, m, key)
	default:
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return file, m.Ensure(file, packets, 0o644)
}

// dearmor is `gpg --dearmor`, which small images do not have.
func dearmor(text string) (string, error) {
	var packets, block strings.Builder
	inside := false
	for line := range strings.Lines(text) {
		switch line = strings.TrimSpace(line); {
		case strings.HasPrefix(line, "-----BEGIN PGP"):
			inside = true
		case strings.HasPrefix(line, "-----END PGP"):
			data, err := base64.StdEncoding.DecodeString(block.String())
			if err != nil {
				return "", fmt.Errorf("the key is damaged: %w", err)
			}
			packets.Write(data)
			block.Reset()
			inside = false
		case !inside, strings.Contains(line, ":"), len(line) == 5 && line[0] == '=':
			// Text around the block, a header, or the checksum.
		default:
			block.WriteString(line)
		}
	}
	if packets.Len() == 0 {
		return "", errors.New("the key is not a whole PGP PUBLIC KEY BLOCK: write it after `key: |`")
	}
	return packets.String(), nil
}

// receiveKey leaves it to gpg, which checks that the key is the one asked for.
func receiveKey(ctx context.Context, p *module.Planner, m *module.Machine, key userdata.AptKey) (string, error) {
	if err := Require(ctx, p, m, "gpg", "gnupg"); err != nil {
		return "", err
	}
	home, err := os.MkdirTemp("", "landfall-gpg-")
	if err != nil {
		return "", err
	}
	defer func() {
		_ = m.Run(context.WithoutCancel(ctx), "gpgconf", "--homedir", home, "--kill", "all") // its helpers also end when home goes
		_ = os.RemoveAll(home)
	}()

	server := cmp.Or(key.KeyServer, "keyserver.ubuntu.com")
	id := strings.ReplaceAll(key.KeyID, " ", "")
	ctx, cancel := context.WithTimeout(ctx, module.BuiltInTimeout)
	defer cancel()
	err = m.WithRetries(ctx, "fetching key "+id, func(int) error {
		_, err := m.Capture(ctx, "", "gpg", "--homedir", home, "--batch", "--quiet", "--keyserver", server, "--recv-keys", "--", id)
		return err
	})
	if err != nil {
		return "", err
	}
	packets, err := m.Capture(ctx, "", "gpg", "--homedir", home, "--batch", "--export", "--", id)
	if err == nil && packets == "" {
		err = fmt.Errorf("the key server has no usable key %s: give it in full as `key`", id)
	}
	return packets, err
}
