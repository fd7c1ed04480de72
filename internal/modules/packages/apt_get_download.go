package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/userdata"
)

const (
	// aptHelper fetches as apt-get does: with its proxies, credentials, certificates and
	// unprivileged user. apt-get itself opens one connection to each host.
	aptHelper   = "/usr/lib/apt/apt-helper"
	connections = 8
)

// impatient is for work that the installation would do again.
var impatient = []string{"--option=Acquire::Retries=0", "--option=Acquire::http::Timeout=10", "--option=Acquire::https::Timeout=10"}

func (a apt) downloadAhead(ctx context.Context, upgrade bool, packages []userdata.Package) error {
	if _, err := a.settings(ctx); err != nil {
		return err
	}
	if holder := lockHolder(a.Machine, aptLocks); holder != "" {
		return errors.New("apt is in use by " + holder)
	}
	a.Progress("apt-get update")
	err := a.updateOnce(func() error {
		return a.Spawn(ctx, bootstrap.Command{Argv: slices.Concat([]string{"apt-get", "--quiet", strictUpdate}, impatient, []string{"update"})})
	})
	if err != nil {
		return fmt.Errorf("apt-get update: %w", err)
	}
	return a.download(ctx, upgrade, packages)
}

// download puts debs into apt's cache, where apt-get takes any file of the right name and size.
func (a apt) download(ctx context.Context, upgrade bool, packages []userdata.Package) error {
	args := append([]string{"install"}, packageArgs(packages, "=")...)
	if upgrade {
		args[0] = "dist-upgrade"
	}
	job := module.Fingerprint([]any{a.listsState(), args})
	if !upgrade && len(packages) == 0 || !a.Exists(aptHelper) || a.ReadFile(downloadedFile) == job {
		return nil
	}
	settings, err := a.settings(ctx)
	if err != nil {
		return err
	}
	if cmp.Or(settings["HTTP_LIMIT"], settings["HTTPS_LIMIT"], "0") != "0" || settings["QUEUE"] == "access" {
		return errors.New("apt's settings limit its downloads")
	}
	listing, err := a.Capture(ctx, "", slices.Concat([]string{"apt-get", "--assume-yes", "-qq", "--print-uris", "--option=Acquire::ForceHash=SHA256"}, args)...)
	if err != nil {
		return err
	}
	if debs := parseDebs(listing); len(debs) > 0 {
		if err = a.makeCache(settings); err == nil {
			err = a.fetchAll(ctx, a.Path(settings["ARCHIVES"]), debs)
		}
	}
	if ctx.Err() == nil {
		a.remember(downloadedFile, job) // what failed here is not worth a second try in this way
	}
	return err
}

// settings fails if apt's directories are not fit for a download.
func (a apt) settings(ctx context.Context) (map[string]string, error) {
	text, err := a.Capture(ctx, "", "apt-config", "shell",
		"LISTS", "Dir::State::lists/d", "CACHE", "Dir::Cache/d", "ARCHIVES", "Dir::Cache::archives/d",
		"HTTP_LIMIT", "Acquire::http::Dl-Limit", "HTTPS_LIMIT", "Acquire::https::Dl-Limit", "QUEUE", "Acquire::Queue-Mode")
	settings := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		settings[name] = strings.Trim(value, "'")
	}
	switch {
	case err != nil:
		return nil, err
	case !filepath.IsAbs(settings["ARCHIVES"]):
		return nil, errors.New("apt has no cache")
	case awaitsVolume(a.Machine, "/etc/apt", "/var/lib/dpkg", settings["LISTS"], settings["CACHE"], settings["ARCHIVES"]):
		return nil, errors.New("apt keeps files on a volume that is not mounted")
	}
	return settings, nil
}

// makeCache makes what cloud images have had removed, as apt-get would.
func (a apt) makeCache(settings map[string]string) error {
	partial := filepath.Join(settings["ARCHIVES"], "partial")
	if a.Exists(partial) {
		return nil
	}
	return mkdirLike(a.Path(partial), a.Path(filepath.Join(settings["LISTS"], "partial")))
}

// mkdirLike makes a directory for the user that downloads, who owns model.
func mkdirLike(dir, model string) error {
	var owner unix.Stat_t
	if err := unix.Stat(model, &owner); err != nil {
		return fmt.Errorf("%s: %w", model, err)
	}
	return errors.Join(os.MkdirAll(filepath.Dir(dir), 0o755), os.Mkdir(dir, 0o700), os.Chown(dir, int(owner.Uid), int(owner.Gid)))
}

type deb struct {
	uri, name, hash string
	size            int64
}

// remoteDeb leaves out a URI with a password, which every user could read in a command line.
var remoteDeb = regexp.MustCompile(`(?m)^'((?:[a-z0-9+]+://[^/@']+|mirror\+file:)/[^']*)' ([^/ ]+\.deb) (\d+) (SHA256:[0-9a-f]{64})$`)

// parseDebs reads the output of --print-uris.
func parseDebs(listing string) (debs []deb) {
	for _, match := range remoteDeb.FindAllStringSubmatch(listing, -1) {
		if size, err := strconv.ParseInt(match[3], 10, 64); err == nil {
			debs = append(debs, deb{uri: match[1], name: match[2], hash: match[4], size: size})
		}
	}
	return debs
}

// spread deals debs out so that all connections end at about the same time.
func spread(debs []deb) [][]deb {
	// A request takes about as long as this many bytes.
	const requestCost = 256 << 10
	lanes := make([][]deb, min(connections, len(debs)))
	loads := make([]int64, len(lanes))
	for _, d := range slices.SortedStableFunc(slices.Values(debs), func(a, b deb) int { return cmp.Compare(b.size, a.size) }) {
		i := slices.Index(loads, slices.Min(loads))
		lanes[i], loads[i] = append(lanes[i], d), loads[i]+d.size+requestCost
	}
	return lanes
}

func (a apt) fetchAll(ctx context.Context, archives string, debs []deb) error {
	var total int64
	for _, d := range debs {
		total += d.size
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(filepath.Join(archives, "partial"), &disk); err != nil {
		return fmt.Errorf("apt's cache: %w", err)
	} else if uint64(total) > disk.Bavail*uint64(disk.Bsize)/2 {
		return errors.New("there is little room in apt's cache")
	}
	what := fmt.Sprintf("%s (%.1f MB)", module.Counted(len(debs), "package", "packages"), float64(total)/1e6)
	a.Progress("downloading " + what)
	began, lanes := time.Now(), spread(debs)
	errs := make([]error, len(lanes))
	var fetching sync.WaitGroup
	for i, lane := range lanes {
		fetching.Go(func() { errs[i] = a.fetch(ctx, archives, lane) })
	}
	fetching.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	a.Logf("downloaded %s in %.1f s", what, time.Since(began).Seconds())
	return nil
}

// fetch keeps the debs only if apt has found every hash right.
func (a apt) fetch(ctx context.Context, archives string, debs []deb) error {
	// The name is not apt-get's own, since this holds none of its locks.
	draft := func(d deb) string { return filepath.Join(archives, "partial", d.name+".landfall") }
	// apt copies a list of mirrors to auxfiles, where helpers would spoil each other's copy.
	lists, err := os.MkdirTemp(a.Path("/run"), "landfall-apt-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(lists)
	if err := errors.Join(os.Chmod(lists, 0o755), mkdirLike(filepath.Join(lists, "auxfiles"), filepath.Join(archives, "partial"))); err != nil {
		return err
	}
	argv := slices.Concat([]string{aptHelper, "-qq", "--option=Dir::State::lists=" + lists}, impatient, []string{"download-file"})
	for _, d := range debs {
		argv = append(argv, d.uri, draft(d), d.hash)
	}
	ctx, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	// apt-helper is told no size, and a mirror must not be able to fill the disk.
	watching.Go(func() {
		for retry.Sleep(ctx, time.Second) == nil {
			for _, d := range debs {
				if info, err := os.Stat(draft(d)); err == nil && info.Size() > d.size {
					stop()
				}
			}
		}
	})
	_, err = a.Output(ctx, host.Tool{Argv: argv, Terse: true})
	stop()
	watching.Wait()
	for _, d := range debs {
		if err == nil {
			err = os.Rename(draft(d), filepath.Join(archives, d.name))
		}
		// "apt-get clean" removes any that stay.
		_, _ = os.Remove(draft(d)), os.Remove(draft(d)+".FAILED")
	}
	return err
}
