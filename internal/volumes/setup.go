package volumes

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/mount"
)

// setup is an entry of disk_setup or fs_setup, or a swap entry of mounts.
type setup struct {
	// key names the entry in warnings.
	key, id, label string
	overwrite      bool
	// destructive is set if it may format or partition, and file if id is not a device.
	destructive, file bool
	// skipped is set if this boot must not carry it out.
	skipped bool
	// apply returns a note if it kept something other than what was asked for.
	apply func(ctx context.Context, consent mount.Consent) (note string, err error)

	// The rest is under Manager.mutex.
	done bool
	// met is set once its disk has been seen, which ends its chance to overwrite.
	met bool
	// tried is set after the first try, and settled once the boot need not wait for another.
	tried, settled bool
	note           string
	err            error
	retryAt        time.Time
}

func (m *Manager) partitioning(disk userdata.DiskSetup) *setup {
	id := deviceID(m.options.Config, disk.Device)
	options := mount.PartitionOptions{Type: "dos"}
	if disk.TableType == "gpt" {
		options.Type = "gpt"
	}
	for _, p := range disk.Layout.Partitions {
		options.Shares = append(options.Shares, mount.Share{Percent: p.Percent, Type: p.Type})
	}
	apply := func(ctx context.Context, consent mount.Consent) (string, error) {
		options.Consent = consent
		content, made, err := m.system.partition(ctx, id, options)
		if err != nil || made || content.Kind == mount.Blank || content.Type == options.Type && !disk.Layout.Remove {
			return "", err
		}
		return fmt.Sprintf("%s holds %s, which was kept", id, content.Type), nil
	}
	return &setup{key: "disk_setup of " + id, id: id, overwrite: disk.Overwrite, destructive: true, apply: apply}
}

func (m *Manager) formatting(fs userdata.FSSetup) *setup {
	id := deviceID(m.options.Config, fs.Device)
	_, _, dotted := cutNumber(fs.Device)
	if !dotted && isNumber(fs.Partition) {
		id = partitionID(id, fs.Partition)
	}
	options := mount.FormatOptions{
		Type: fs.Filesystem, Label: fs.Label, Args: fs.ExtraOpts,
		AnyPartition: !dotted && fs.Partition != "none" && !isNumber(fs.Partition),
	}
	if fs.Partition != "auto" { // with which cloud-init ignores it
		options.Replace = fs.ReplaceFS
	}
	if !fs.Cmd.IsZero() {
		options.Command = func(device string) []string { return customMkfs(fs, device) }
	}
	apply := func(ctx context.Context, consent mount.Consent) (string, error) {
		options.Consent = consent
		content, made, err := m.system.format(ctx, id, options)
		if err != nil || made {
			return "", err
		}
		if consent.Overwrite {
			return fmt.Sprintf("%s holds %s, and was kept: as in cloud-init, overwrite: true needs partition: none or a number", id, content.Type), nil
		}
		if content.Type == cmp.Or(fs.Filesystem, content.Type) && content.Label == cmp.Or(fs.Label, content.Label) {
			return "", nil
		}
		return fmt.Sprintf("%s holds %s with the label %q, not %s with %q, and was kept", id, content.Type, content.Label, fs.Filesystem, fs.Label), nil
	}
	return &setup{key: "fs_setup of " + id, id: id, label: fs.Label, overwrite: fs.Overwrite, destructive: true, apply: apply}
}

func customMkfs(fs userdata.FSSetup, device string) []string {
	argv := slices.Clone(fs.Cmd.Argv)
	if len(argv) == 0 {
		argv = []string{"sh", "-c", fs.Cmd.Script}
	}
	fill := strings.NewReplacer("%(device)s", device, "%(label)s", fs.Label, "%(filesystem)s", fs.Filesystem, "%%", "%")
	for i := range argv {
		argv[i] = fill.Replace(argv[i])
	}
	return argv
}

func (m *Manager) swapping(swap userdata.Mount) *setup {
	id := deviceID(m.options.Config, swap.Device)
	apply := func(ctx context.Context, _ mount.Consent) (string, error) {
		path, source := id, id
		if onDisk(swap) {
			device, err := m.system.find(id)
			if err != nil {
				return "", err
			}
			content, _ := m.system.identify(device.Path)
			path, source = device.Path, fstabSource(id, device.Path, content.UUID)
		}
		m.list(entry{source: source, target: "none", kind: "swap", options: swap.Options})
		if active, _ := os.ReadFile(m.system.path("/proc/swaps")); slices.Contains(swap.Options, "noauto") || strings.Contains(string(active), "\n"+path+" ") {
			return "", nil
		}
		if err := m.system.run(ctx, "swapon", source); err != nil {
			return err.Error(), nil //nolint:nilerr // a machine works without its swap
		}
		return "", nil
	}
	return &setup{key: "swap on " + id, id: id, file: !onDisk(swap), apply: apply}
}
