package bake

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/host/fetch"
	"github.com/landfall-agent/landfall/internal/image/seal"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// standIn is what templates are told of the instance. Its words are odd enough to be
// found again, should a step carry them into the image.
var standIn = userdata.Instance{Platform: "nocloud", ID: "instance-of-the-bake", Hostname: "host-of-the-bake", Region: "region-of-the-bake", Zone: "zone-of-the-bake"}

// Machine bakes and seals the root filesystem that this program runs in.
func Machine(ctx context.Context, options Options) error {
	syscall.Umask(0o022)
	if err := options.installLandfall(ctx); err != nil {
		return err
	}
	config, elsewhere, err := options.load(ctx)
	if err != nil {
		return err
	}
	// Only one runner may use the journal.
	if err := seal.StopDaemon(ctx); err != nil {
		return err
	}
	began, err := beginning()
	if err != nil {
		return err
	}
	loans := &loans{say: options.say, began: began}
	env := modules.Env{Instance: standIn, Root: os.DirFS("/"), Mounted: func(string) bool { return false }}
	plan, err := modules.PlanBake(modules.BakeInput{
		Config: config, Elsewhere: elsewhere, Lender: loans, Env: env,
		Has: func(step bootstrap.Step) bool {
			has, _ := bootstrap.ImageHas(host.StateDir, step) // the runner says so if the journal cannot be read
			return has
		},
	})
	if err != nil {
		return err
	}
	for _, note := range plan.Notes {
		options.say("%s", note)
	}
	if names := unbakedScripts(modules.Plan(config, env)); len(names) > 0 {
		options.say("these do not have \"per: image\", and are left to the boot: %s", strings.Join(names, ", "))
	}
	if len(plan.Steps) == 0 {
		options.say("there is nothing new to bake")
	} else if err := lendSystemctl(loans); err != nil {
		return err
	} else if err := errors.Join(options.run(ctx, plan), loans.takeBack(context.WithoutCancel(ctx))); err != nil {
		return err
	}
	if err := options.timed("checking what has changed", func() error { return options.inspect(ctx, config, began) }); err != nil {
		return err
	}
	return options.seal(ctx)
}

// unbakedScripts names the user's own work that a bake does not do, which a baked step may be missing.
func unbakedScripts(steps []modules.Step) (names []string) {
	for _, step := range steps {
		if (step.Own || step.Script) && step.Per != bootstrap.PerImage {
			names = append(names, step.Name)
		}
	}
	return names
}

// Without a running systemd, "systemctl start" does nothing, but "enable --now" fails.
const offlineSystemctl = `#!/bin/sh
for word; do shift; [ "$word" = --now ] || set -- "$@" "$word"; done
exec /bin/systemctl "$@"
`

func lendSystemctl(l *loans) error {
	const path = "/usr/local/sbin/systemctl"
	if _, contained := Contained(); !contained || exists(path) {
		return nil
	}
	return l.Lend([]string{path}, func() error { return durable.WriteFile(path, []byte(offlineSystemctl), 0o755) })
}

// beginning returns when the work began, on the clock of files. On a builder whose bake has
// failed, that is the first try: what that one left has yet to be checked. Sealing ends it.
func beginning() (time.Time, error) {
	const mark = host.StateDir + "/bake-began"
	if !exists(mark) {
		if err := errors.Join(os.MkdirAll(host.StateDir, 0o700), os.WriteFile(mark, nil, 0o600)); err != nil {
			return time.Time{}, err
		}
	}
	info, err := os.Stat(mark)
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}

func (o Options) installLandfall(ctx context.Context) error {
	if _, err := host.Output(ctx, "sh", "-c", ":"); errors.Is(err, syscall.ENOEXEC) {
		return errors.New("the image is for another kind of CPU; bake it on a machine of that kind")
	}
	if o.Package != "" {
		content, err := os.ReadFile(o.Package)
		var argv []string
		switch {
		case err != nil:
			return err
		case bytes.HasPrefix(content, []byte("!<arch>")):
			argv = []string{"dpkg", "--force-confold", "--install", "--", o.Package}
		case bytes.HasPrefix(content, []byte("\xed\xab\xee\xdb")):
			argv = []string{"rpm", "--upgrade", "--replacepkgs", "--nosignature", "--", o.Package}
		default:
			return errors.New("--package is neither a deb nor an rpm")
		}
		if err := o.timed("installing the package", func() error { return host.Run(ctx, argv...) }); err != nil {
			return fmt.Errorf("cannot install --package: %w", err)
		}
	}
	if !slices.ContainsFunc([]string{"/usr/lib", "/lib", "/usr/local/lib", "/etc"}, func(dir string) bool { return exists(dir + "/systemd/system/landfall.service") }) {
		return errors.New("the image does not have Landfall; give its deb or rpm with --package")
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// load reads the user-data as two different instances would.
func (o Options) load(ctx context.Context) (config, elsewhere *userdata.Config, err error) {
	client, fetched := &fetch.Client{Limit: userdata.MaxSize}, map[string][]byte{}
	defer client.Close()
	input := userdata.Input{Name: o.Name, UserData: o.UserData, Instance: standIn, Preview: true}
	input.Fetch = func(ctx context.Context, address string, once bool) (_ []byte, err error) {
		if once {
			return nil, fmt.Errorf("%w, because an #include-once URL may work only once", userdata.ErrNotFetched)
		} else if fetched[address] == nil {
			fetched[address], err = client.Get(ctx, address)
		}
		return fetched[address], err
	}
	if input.Image, err = userdata.ReadImage(os.DirFS("/")); err != nil {
		o.say("warning: %v", err)
	}
	input.Image.CommandLine = "" // that of the builder, or of its host
	config, findings := userdata.Load(ctx, input)
	for _, finding := range findings {
		o.say("%s", finding)
	}
	if findings.HasErrors() {
		return nil, nil, errors.New("the user-data has errors")
	}
	input.Instance = userdata.Instance{Platform: "ec2", ID: "other-id", Hostname: "other", Region: "other-region", Zone: "other-zone"}
	// In a preview all of the platform's own metadata reads the same.
	for _, input.Preview = range []bool{false, true} {
		if elsewhere, findings = userdata.Load(ctx, input); !findings.HasErrors() {
			return config, elsewhere, nil
		}
	}
	return config, config, nil
}

func (o Options) seal(ctx context.Context) error {
	var report seal.Report
	err := o.timed("sealing", func() (err error) {
		report, err = seal.Machine(ctx, seal.Options{AllKeys: o.AllKeys})
		return err
	})
	for _, what := range report.Kept {
		o.say("kept %s", what)
	}
	if err != nil {
		return fmt.Errorf("not sealed: %w", err)
	}
	if _, contained := Contained(); contained {
		return o.relabel(ctx)
	}
	// A snapshot then lacks what the seal has removed.
	if err := host.Run(ctx, "fstrim", "/"); err != nil {
		o.say("warning: the disk's free blocks may hold the builder's own keys and user-data: %v", err)
	}
	return nil
}

// relabel gives the new files their SELinux labels, since no kernel with the image's policy has.
func (o Options) relabel(ctx context.Context) error {
	settings, _ := os.ReadFile("/etc/selinux/config") // most images have none
	policy := regexp.MustCompile(`(?m)^SELINUXTYPE=(\w+)`).FindSubmatch(settings)
	if policy == nil || !regexp.MustCompile(`(?m)^SELINUX=(enforcing|permissive)`).Match(settings) {
		return nil
	}
	argv := []string{"setfiles", "-m", "-e", "/proc", "-e", "/sys", "-e", "/dev", "-e", "/run", "/etc/selinux/" + string(policy[1]) + "/contexts/files/file_contexts", "/"}
	if err := o.timed("setting SELinux labels", func() error { return host.Run(ctx, argv...) }); err != nil {
		o.say("warning: the first boot will set the labels, and reboot: %v", err)
		return os.WriteFile("/.autorelabel", nil, 0o644)
	}
	return nil
}
