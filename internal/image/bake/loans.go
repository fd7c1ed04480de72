package bake

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/module"
)

// loans is what the bake has been given only for its duration.
type loans struct {
	say   func(format string, args ...any)
	began time.Time

	mu       sync.Mutex
	files    []loan
	accounts *accountLoan
}

type loan struct {
	path         string
	before, lent fileState
	// open keeps hold of its blocks, whatever a step does to its name.
	open *os.File
}

// differences calls do, and returns what that has changed, each directory before what is in it.
func differences(paths []string, do func() error) (changed []loan, err error) {
	before, err := snapshot(paths)
	if err != nil {
		return nil, err
	}
	failure := do()
	after, err := snapshot(paths)
	all := maps.Clone(before)
	maps.Copy(all, after)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		if before[path] != after[path] {
			changed = append(changed, loan{path: path, before: before[path], lent: after[path]})
		}
	}
	return changed, errors.Join(failure, err)
}

func (l *loans) Lend(paths []string, do func() error) error {
	changed, err := differences(paths, do)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, file := range changed {
		if file.lent.exists && file.lent.mode.IsRegular() {
			file.open, _ = os.Open(file.path) // a step may have removed it already
		}
		l.files = append(l.files, file)
	}
	return err
}

func (*loans) Watch(paths []string, do func() error) (map[string]string, error) {
	changed, err := differences(paths, do)
	made := map[string]string{}
	for _, file := range changed {
		if !file.before.exists && file.lent.mode.IsRegular() {
			made[file.path] = file.lent.text
		}
	}
	return made, err
}

// takeBack needs every step to have ended.
func (l *loans) takeBack(ctx context.Context) error {
	var errs []error
	for _, file := range slices.Backward(l.files) {
		if err := l.restore(ctx, file); err != nil {
			errs = append(errs, fmt.Errorf("cannot take %s out of the image again: %w", file.path, err))
		}
		if file.open != nil {
			errs = append(errs, wipe(file.open))
		}
	}
	if l.accounts != nil {
		if err := l.accounts.takeBack(ctx, l.began); err != nil {
			errs = append(errs, fmt.Errorf("cannot take the accounts out of the image again: %w", err))
		}
	}
	return errors.Join(errs...)
}

// settle returns what a lent file is to become. unpacked says that it is a package's by now.
// lost says that a step has changed it in a way that a boot will not have.
func (f loan) settle(now fileState, unpacked bool) (wanted fileState, lost bool) {
	added, appended := strings.CutPrefix(f.lent.text, f.before.text)
	switch {
	case !now.exists || !f.lent.exists || now.text == f.lent.text:
		return f.before, false
	case unpacked:
		return now, false
	case appended && added != "" && strings.Contains(now.text, added):
		// Others have added to it too. Two of apt's sources may share a file.
		now.text = strings.Replace(now.text, added, "", 1)
		return now, !f.before.exists && !strings.HasPrefix(f.path, "/etc/apt/")
	}
	return f.before, true
}

func (l *loans) restore(ctx context.Context, file loan) error {
	if file.lent.mode.IsDir() {
		if !file.before.exists {
			_ = os.Remove(file.path) // unless the packages or the steps have filled it
		}
		return nil
	}
	now, err := stateOf(file.path)
	if err != nil || now.mode.IsDir() {
		return err
	}
	info, err := os.Lstat(file.path)
	wanted, lost := file.settle(now, err == nil && info.ModTime().Before(l.began))
	if lost && !module.IsUnder(file.path, "/var/cache") {
		l.say("warning: %s was changed during the bake, and each machine will write it anew without that change; make the change in the user-data", file.path)
	}
	if wanted == now {
		return nil
	}
	if now.exists {
		if err := shred(file.path); err != nil {
			return err
		}
	}
	// A package that found the file there has put its own version beside it.
	for _, suffix := range []string{".dpkg-dist", ".ucf-dist", ".rpmnew"} {
		if wanted == file.before && !wanted.exists && exists(file.path+suffix) {
			return os.Rename(file.path+suffix, file.path)
		}
	}
	switch {
	case !wanted.exists:
		return nil
	case wanted.mode&fs.ModeSymlink != 0:
		return os.Symlink(wanted.text, file.path)
	}
	if err := durable.WriteFile(file.path, []byte(wanted.text), 0o600); err != nil {
		return err
	}
	return errors.Join(os.Chown(file.path, wanted.uid, wanted.gid), os.Chmod(file.path, wanted.mode), host.RestoreLabels(ctx, file.path))
}
