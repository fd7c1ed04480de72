package cloudinit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/status"
)

// Files in an instance's folder. The boothook of "agent wrap" names the marks too.
const (
	// pendingMark says that cloud-init has only ever seen wrapped user-data, so that
	// whatever modules it ran applied none of it.
	pendingMark = "/sem/landfall_pending"
	// removedMark keeps wrapped user-data from installing Landfall again.
	removedMark = "/sem/landfall_removed"
	failureFile = "/cloud-init-failure.json"
)

// handedBackFile names the instance whose marks Landfall wrote, at a removal. They claim
// every module, so only the journal beside this file says what was really done.
const handedBackFile = host.StateDir + "/handed-back"

const failureVersion = 1

// failure is how cloud-init's last boot went wrong.
type failure struct {
	Version    int      `json:"version"`
	Errors     []string `json:"errors"`
	Unfinished bool     `json:"unfinished"`
}

// AlreadyProvisioned reports whether cloud-init itself set this instance up.
func AlreadyProvisioned(instanceID string) bool { return thisMachine.alreadyProvisioned(instanceID) }

// MadeHostKeys reports whether cloud-init has given this instance its SSH host keys,
// which it does even where it could not install Landfall for wrapped user-data.
func MadeHostKeys(instanceID string) bool {
	return thisMachine.hasCloudInitsMark(instanceDir(instanceID) + "/sem/config_ssh")
}

// InheritedFailure returns a warning if cloud-init's last boot of this instance had
// failed, at every boot until its record is removed. Call it after Start.
func InheritedFailure(instanceID string) (status.Warning, bool) {
	return thisMachine.inheritedFailure(instanceID)
}

// DiscardBoot removes the status of a cloud-init that was stopped in mid-boot, which
// the daemon would take for its own.
func DiscardBoot() error {
	return errors.Join(os.RemoveAll(runDir), thisMachine.remove(lastStatus))
}

func (r root) alreadyProvisioned(instanceID string) bool {
	// cloud-init writes one of these marks as it starts each module.
	marks, _ := os.ReadDir(r.path(instanceDir(instanceID) + "/sem"))
	return slices.ContainsFunc(marks, func(mark fs.DirEntry) bool {
		return strings.HasPrefix(mark.Name(), "config_") && mark.Type().IsRegular()
	}) &&
		!r.exists(instanceDir(instanceID)+pendingMark) && (!r.exists(handedBackFile) || r.readID(handedBackFile) != instanceID)
}

func (r root) readID(file string) string {
	text, _ := os.ReadFile(r.path(file))
	return strings.TrimSpace(string(text))
}

// keepFailure copies cloud-init's errors out of the files that Landfall is about to
// replace. Once there is a journal, those files are Landfall's.
func (r root) keepFailure() error {
	if r.exists(host.JournalDir) {
		return nil
	}
	id := r.readID(instanceIDFile)
	if !r.alreadyProvisioned(id) || r.exists(instanceDir(id)+removedMark) || r.exists(instanceDir(id)+failureFile) {
		return nil
	}
	last, err := r.readProgress(lastStatus)
	if err != nil || last.Local.Start == nil && last.Init.Start == nil {
		return err
	}
	// With a status in /run, that boot is this one, and cloud-init may yet finish.
	found := failure{Version: failureVersion, Unfinished: last.Final.Finished == nil && !r.exists(statusFile)}
	for _, s := range last.stages() {
		found.Errors = append(found.Errors, s.Errors...)
	}
	if len(found.Errors) == 0 && !found.Unfinished {
		return nil
	}
	return durable.Save(r.path(instanceDir(id)+failureFile), failureVersion, found, 0o600)
}

func (r root) inheritedFailure(instanceID string) (status.Warning, bool) {
	file := instanceDir(instanceID) + failureFile
	found, err := durable.Load[failure](r.path(file), failureVersion)
	if errors.Is(err, fs.ErrNotExist) {
		return status.Warning{}, false
	}
	what := "had failed"
	if modules := failedModules(found.Errors); len(modules) > 0 {
		what += " in " + strings.Join(modules, ", ")
	} else if found.Unfinished && len(found.Errors) == 0 {
		what = "had not finished"
	}
	return status.Warning{Code: "cloud_init_failed", Message: fmt.Sprintf(
		`cloud-init %s before Landfall took over, and its work is not done again; see /var/log/cloud-init.log, run what is missing with "agent retry STEP", and remove %s`,
		what, file)}, true
}

// failedModules gives names alone: an exception may quote a command with a secret in it.
func failedModules(errs []string) (modules []string) {
	moduleError := regexp.MustCompile(`^\('([\w-]{1,64})', `) // how cloud-init prints a module and its exception
	for _, text := range errs {
		if match := moduleError.FindStringSubmatch(text); match != nil && !slices.Contains(modules, match[1]) {
			modules = append(modules, match[1])
		}
	}
	return modules
}
