package seal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/landfall-agent/landfall/internal/cloudinit"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// runHooks goes on past a hook that fails, as cloud-init does.
func runHooks(ctx context.Context, root *os.Root) (ran []string, err error) {
	for _, hook := range cloudinit.CleanHooks(root.FS()) {
		command := exec.CommandContext(ctx, hook)
		command.Dir, command.WaitDelay = "/", time.Second
		if root.Name() != "/" {
			// A hook takes the machine for its own, so it must not find this one's name, network or processes.
			command.SysProcAttr = &syscall.SysProcAttr{
				Chroot:     root.Name(),
				Cloneflags: syscall.CLONE_NEWUTS | syscall.CLONE_NEWNET | syscall.CLONE_NEWPID | syscall.CLONE_NEWIPC,
				// This one also keeps its mounts from spreading.
				Unshareflags: syscall.CLONE_NEWNS,
			}
		}
		if output, failure := command.CombinedOutput(); failure != nil && !errors.Is(failure, exec.ErrWaitDelay) {
			err = errors.Join(err, fmt.Errorf("the hook %s failed; fix or remove it: %w: %.400s", hook, failure, strings.Join(strings.Fields(string(output)), " ")))
		} else {
			ran = append(ran, hook)
		}
	}
	return ran, err
}

// seedBlockers describes the image's settings that make every clone ignore its user-data.
func seedBlockers(ctx context.Context, root fs.FS) (kept []string) {
	if off := cloudinit.DisabledIn(root); off != "" {
		kept = append(kept, off.Describe()+", so no clone will apply its cloud-config; remove it unless you want that")
	}
	image, _ := userdata.ReadImage(root) // the daemon warns of what cannot be read
	settings, _ := userdata.Load(ctx, userdata.Input{Image: image})
	if slices.Equal(settings.DatasourceList, []string{"None"}) && settings.Landfall.Platform == "" {
		kept = append(kept, "datasource_list: [None] in /etc/cloud, so no clone will look for a seed or a platform; remove it unless you want that")
	}
	return kept
}
