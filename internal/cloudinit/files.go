// Package cloudinit owns what other software expects of cloud-init: its status
// files, its commands, and the records by which either takes over from the other.
package cloudinit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/internal/version"
)

const (
	cloudDir       = "/var/lib/cloud"
	instanceLink   = cloudDir + "/instance"
	bootFinished   = instanceLink + "/boot-finished"
	userDataFile   = instanceLink + "/user-data.txt"
	vendorFile     = instanceLink + "/vendor-data.txt"
	instanceIDFile = cloudDir + "/data/instance-id"
	lastStatus     = cloudDir + "/data/status.json"
	runDir         = "/run/cloud-init"
	statusFile     = runDir + "/status.json"
	resultFile     = runDir + "/result.json"
	disabledFile   = runDir + "/disabled"
	enabledFile    = runDir + "/enabled"
	mainLog        = "/var/log/cloud-init.log"
	publicData     = runDir + "/instance-data.json"
	sensitiveData  = runDir + "/instance-data-sensitive.json"
	outputLog      = "/var/log/cloud-init-output.log"
)

// Version is the release of cloud-init whose behaviour is matched, marked as ours.
func Version() string { return "25.1.4-landfall-" + version.String() }

// root is the directory that the machine's paths are under.
type root string

const thisMachine root = "/"

// Started reports whether Start has been called in this boot.
func Started() bool { return thisMachine.exists(statusFile) }

// Start marks the boot as running. The daemon calls it first of all, so that
// nobody takes the last boot's status files for this one's. Within a boot it does so once.
func Start() error { return thisMachine.start() }

// Begin publishes the instance, and whether cloud-config is off. It may be called again
// in the same boot.
func Begin(instance userdata.Instance, config *userdata.Config, off Switch) error {
	return thisMachine.begin(instance, config, off)
}

// Finish marks cloud-config as over, with the errors that any user may read. It
// needs no Begin before it, and may be called again when the errors change.
func Finish(errs []string) error { return thisMachine.finish(errs) }

func (r root) path(name string) string { return filepath.Join(string(r), name) }

func (r root) exists(name string) bool {
	_, err := os.Stat(r.path(name))
	return err == nil
}

// write leaves a file alone that is right already, which spares a later boot the flushes.
func (r root) write(name string, data []byte, mode fs.FileMode) error {
	if old, err := os.ReadFile(r.path(name)); err == nil && bytes.Equal(old, data) {
		return nil
	}
	return durable.WriteFile(r.path(name), data, mode)
}

func (r root) writeJSON(name string, value any, mode fs.FileMode) error {
	data, err := marshal(value, " ")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", name, err)
	}
	return r.write(name, data, mode)
}

func marshal(value any, indent string) ([]byte, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	err := encoder.Encode(value)
	return data.Bytes(), err
}

func (r root) remove(name string) error {
	if err := os.Remove(r.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (r root) link(name, target string) error {
	if old, _ := os.Readlink(r.path(name)); old == r.path(target) {
		return nil
	}
	// A script that wrote under the link while it was missing has left a directory.
	if err := os.RemoveAll(r.path(name)); err != nil {
		return err
	}
	return os.Symlink(r.path(target), r.path(name))
}

func instanceDir(id string) string {
	name := strings.ReplaceAll(id, "/", "_")
	if strings.Trim(name, ".") == "" {
		name = "iid-datasource-none"
	}
	return cloudDir + "/instances/" + name
}

func now() *float64 {
	seconds := float64(host.Uptime().Milliseconds()/10) / 100
	return &seconds
}

func (r root) start() error {
	err := r.keepFailure()
	if r.exists(statusFile) {
		return err
	}
	p := newProgress()
	p.Stage, p.Local.Start = new("init-local"), now()
	return errors.Join(err, r.remove(bootFinished), r.writeJSON(statusFile, versioned{p}, 0o644))
}

func (r root) begin(instance userdata.Instance, config *userdata.Config, off Switch) error {
	errs := []error{r.start(), r.setSwitch(off), r.publishData(instance, config.Distro), r.publishInstance(instance, config)}
	p, err := r.readProgress(statusFile)
	if err != nil {
		return errors.Join(append(errs, err)...)
	}
	p.Datasource = new(Datasource(instance.Platform))
	clear(p.Init.Recoverable)
	if len(config.SharedWarnings) > 0 {
		p.Init.Recoverable["WARNING"] = config.SharedWarnings
	}
	if !r.exists(resultFile) {
		p.Stage, p.Local.Finished, p.Init.Start = new("init"), cmp.Or(p.Local.Finished, now()), cmp.Or(p.Init.Start, now())
		// The link may now lead to an instance that this disk has been before.
		errs = append(errs, r.remove(bootFinished))
	}
	return errors.Join(append(errs, r.writeJSON(statusFile, versioned{p}, 0o644))...)
}

func (r root) publishInstance(instance userdata.Instance, config *userdata.Config) error {
	for _, dir := range []string{instanceDir(instance.ID), cloudDir + "/scripts/per-boot", cloudDir + "/scripts/per-instance", cloudDir + "/scripts/per-once"} {
		if err := os.MkdirAll(r.path(dir), 0o755); err != nil {
			return err
		}
	}
	if err := r.link(instanceLink, instanceDir(instance.ID)); err != nil {
		return err
	}
	errs := []error{r.write(instanceIDFile, []byte(instance.ID+"\n"), 0o644), r.write(userDataFile, config.UserData, 0o600)}
	if len(config.RawVendorData) > 0 {
		errs = append(errs, r.write(vendorFile, config.RawVendorData, 0o600))
	}
	return errors.Join(errs...)
}

func (r root) publishData(instance userdata.Instance, distro userdata.Distro) error {
	data := userdata.InstanceData(instance, distro)
	cloudID := fmt.Sprint(userdata.TemplateNames(data)["cloud_id"])
	return errors.Join(
		r.writeJSON(sensitiveData, data, 0o600),
		r.writeJSON(publicData, redact(data), 0o644),
		r.write(runDir+"/cloud-id-"+cloudID, []byte(cloudID+"\n"), 0o644),
		r.link(runDir+"/cloud-id", runDir+"/cloud-id-"+cloudID),
	)
}

func (r root) finish(failures []string) error {
	p, err := r.readProgress(statusFile)
	if err != nil {
		p = newProgress()
	}
	p.Stage, p.Final.Errors = nil, append([]string{}, failures...)
	for _, s := range p.stages() {
		s.Start, s.Finished = cmp.Or(s.Start, now()), cmp.Or(s.Finished, now())
	}
	result := map[string]any{"v1": map[string]any{"datasource": p.Datasource, "errors": p.Final.Errors}}
	var errs []error
	if r.exists(instanceLink) && !r.exists(bootFinished) {
		line := fmt.Sprintf("%.2f - %s - v. %s\n", *now(), time.Now().UTC().Format(time.RFC1123Z), Version())
		errs = append(errs, r.write(bootFinished, []byte(line), 0o644), r.touchOutputLog(), r.logEnd(p))
	}
	// Those in /run are files and not cloud-init's links, so that they appear
	// with the disk full. The result comes last: it is what ends a wait.
	return errors.Join(append(errs,
		r.writeJSON(lastStatus, versioned{p}, 0o644), r.writeJSON(cloudDir+"/data/result.json", result, 0o644),
		r.writeJSON(statusFile, versioned{p}, 0o644), r.writeJSON(resultFile, result, 0o644),
	)...)
}

// logEnd gives cloud-init's log the lines that people look for there.
func (r root) logEnd(p *progress) error {
	if r.exists(disabledFile) {
		return nil
	}
	var text []byte
	line := func(level, message string) {
		text = fmt.Appendf(text, "%s - landfall[%s]: %s\n", time.Now().UTC().Format("2006-01-02 15:04:05,000"), level, message)
	}
	line("DEBUG", "'agent status' and 'agent logs' have each step and its output")
	for _, failure := range p.Final.Errors {
		line("ERROR", failure)
	}
	line("DEBUG", fmt.Sprintf("Cloud-init v. %s finished at %s. Datasource %s.  Up %.2f seconds",
		Version(), time.Now().UTC().Format(time.RFC1123Z), *cmp.Or(p.Datasource, new(Datasource(""))), *now()))
	log, err := durable.OpenAppend(r.path(mainLog), 0o640)
	if err != nil {
		return err
	}
	_, err = log.Write(text)
	return errors.Join(err, log.Close())
}

func (r root) touchOutputLog() error {
	if r.exists(outputLog) {
		return nil
	}
	return r.write(outputLog, nil, 0o640)
}

// Datasource is cloud-init's name for a platform, such as DataSourceNoCloud.
func Datasource(platform string) string {
	for _, name := range []string{"NoCloud", "ConfigDrive", "OpenStack", "DigitalOcean", "GCE", "LXD", "VMware"} {
		if strings.EqualFold(name, platform) {
			return "DataSource" + name
		}
	}
	platform = cmp.Or(platform, "none")
	return "DataSource" + strings.ToUpper(platform[:1]) + platform[1:]
}
