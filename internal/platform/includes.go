package platform

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"
)

// includePatience is how long an #include that has no last good copy is tried.
const includePatience = 5 * time.Minute

func includesDir(stateDir string) string { return filepath.Join(stateDir, "includes-v1") }

// Includes returns what fetches the URL of an #include. It keeps the last good copy
// of each for as long as the instance lasts. That copy serves when the URL cannot be
// read, and always when once is set.
func Includes(opts Options) func(ctx context.Context, url string, once bool) ([]byte, error) {
	return newSession(opts).include
}

func (s *session) include(ctx context.Context, address string, once bool) ([]byte, error) {
	path := filepath.Join(includesDir(s.StateDir), fmt.Sprintf("%x", sha256.Sum256([]byte(address))))
	last, err := os.ReadFile(path)
	haveLast := err == nil
	if haveLast && once {
		return last, nil
	}
	limit := includePatience
	if haveLast {
		limit = patience
	}
	defer s.disconnect()
	body, err := s.fetchURL(ctx, s.newClient(ctx, service{public: true}, limit), address)
	switch {
	case err == nil:
		if err := writePrivate(path, body); err != nil {
			s.warn("platform_copy_unwritable", "a later boot cannot do without an #include: %v", err)
		}
		return body, nil
	case haveLast && ctx.Err() == nil:
		s.warn("include_unreadable", "%v; the copy from an earlier boot is used", err)
		return last, nil
	default:
		return nil, err
	}
}

// fetchURL reads a URL of the user's own, or an absolute path.
func (s *session) fetchURL(ctx context.Context, c *client, address string) ([]byte, error) {
	if filepath.IsAbs(address) {
		return s.machine.folder("/")(filepath.Clean(address)[1:])
	}
	u, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("it is not a valid URL")
	}
	switch u.Scheme {
	case "http", "https":
		return c.get(ctx, address)
	case "ftp", "ftps":
		return c.retry(ctx, c.describe(address), func(ctx context.Context) ([]byte, error) { return s.machine.fetchFTP(ctx, u) })
	case "file":
		return s.fetchURL(ctx, c, "/"+u.Path)
	default:
		return nil, errors.New("a URL must begin with http, https, ftp, ftps or file")
	}
}
