// Package bake owns `agent bake`: doing the image's part of user-data ahead of time, and
// leaving nothing of an instance behind.
//
// Machine does the work, in the root filesystem that this program runs in. Directory and
// Image start the program again in a container on a stage, and keep its changes only if it succeeds.
package bake

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/image/sandbox"
	"github.com/landfall-agent/landfall/internal/status"
)

const containedProgram = sandbox.FilesDir + "/agent"

// Options describes a bake.
type Options struct {
	// Name is what findings call UserData.
	Name     string
	UserData []byte
	// Package is the path of a deb or an rpm of Landfall to install first, if any.
	Package string
	// AllKeys is as for sealing.
	AllKeys bool
	// Progress is told what is being done.
	Progress io.Writer
}

func (o Options) say(format string, args ...any) {
	_, _ = fmt.Fprintln(o.Progress, status.Printable(fmt.Sprintf(format, args...)))
}

// timed says what is begun, and every few seconds that it goes on.
func (o Options) timed(what string, do func() error) error {
	o.say("%s", what)
	began, result := time.Now(), make(chan struct{})
	ticks, told := time.NewTicker(reminderEvery), make(chan struct{})
	defer ticks.Stop()
	go func() {
		defer close(told)
		for {
			select {
			case <-ticks.C:
				o.say("%s, for %s now", what, status.Span(time.Since(began)))
			case <-result:
				return
			}
		}
	}()
	defer func() { close(result); <-told }()
	return do()
}

// Contained reports whether this program was started by Directory or Image, and then
// returns the name of its user-data.
func Contained() (name string, contained bool) {
	if program, _ := os.Executable(); program != containedProgram {
		return "", false
	}
	text, _ := os.ReadFile(sandbox.FilesDir + "/name") // findings can do without
	return string(text), true
}

// Directory bakes a root filesystem that is not running. After a failure it is as it was.
func Directory(ctx context.Context, dir string, options Options) error {
	if _, err := os.Lstat(dir + "/etc/passwd"); err != nil {
		return fmt.Errorf("%s is not a root filesystem: it has no etc/passwd", dir)
	}
	stage, err := sandbox.StageDirectory(ctx, dir)
	if err != nil {
		return err
	}
	defer stage.Close()
	if err := options.bakeIn(ctx, stage); err != nil {
		return fmt.Errorf("%w; %s is as it was", err, dir)
	}
	// Half of the changes would be worse than all or none.
	if err := options.commit(context.WithoutCancel(ctx), stage); err != nil {
		return fmt.Errorf("%s has only a part of the changes; start again from a copy: %w", dir, err)
	}
	return nil
}

func (o Options) commit(ctx context.Context, stage *sandbox.Stage) error {
	return o.timed("writing the changes", func() error { return stage.Commit(ctx, host.StateDir+"/image") })
}

func (o Options) bakeIn(ctx context.Context, stage *sandbox.Stage) error {
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return fmt.Errorf("cannot read this program: %w", err)
	}
	container := sandbox.Options{
		HostNetwork: true, Console: o.Progress,
		Command: []string{containedProgram, "bake", sandbox.FilesDir + "/user-data", "--root=/", "--all-keys=" + strconv.FormatBool(o.AllKeys)},
		Files:   map[string][]byte{"agent": self, "user-data": o.UserData, "name": []byte(o.Name)},
		// systemctl then enables units, and passes over what needs a running systemd.
		Env: append(proxies(), "SYSTEMD_OFFLINE=1"),
	}
	if o.Package != "" {
		if container.Files["package"], err = os.ReadFile(o.Package); err != nil {
			return err
		}
		container.Command = append(container.Command, "--package="+sandbox.FilesDir+"/package")
	}
	err = sandbox.Run(ctx, stage.Root, container)
	if ctx.Err() != nil {
		return errInterrupted
	} else if exit, ended := errors.AsType[*exec.ExitError](err); ended && exit.Exited() {
		return errors.New("the bake has failed, for the reason above")
	}
	return err
}

var errInterrupted = errors.New("the bake was interrupted")

// proxies returns this process's settings for them, without which a host may reach nothing.
func proxies() (settings []string) {
	for _, name := range []string{"http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"} {
		if value := os.Getenv(name); value != "" {
			settings = append(settings, name+"="+value)
		}
	}
	return settings
}
