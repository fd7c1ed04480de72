package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/bytesize"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/mount"
)

// disk is one element of `agent disks --json`.
type disk struct {
	Path    string     `json:"path"`
	IDs     []string   `json:"ids"`
	Size    int64      `json:"size"`
	Content mount.Kind `json:"content"`
	Type    string     `json:"type"`
	Label   string     `json:"label"`
	UUID    string     `json:"uuid"`
	Reason  string     `json:"reason,omitempty"`
	// Layer says how the device is made of those in On.
	Layer string   `json:"layer,omitempty"`
	On    []string `json:"on,omitempty"`
	Local bool     `json:"local,omitempty"`
}

func newDisksCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "disks [PATH...]",
		Short: "Show each disk's ids and what is on it",
		Long: "Show block devices or image files as the daemon sees them: the ids that a volume's\n" +
			"device may be, the content, and the layers of LUKS, LVM and RAID. Only a blank device is\n" +
			"ever formatted. This writes nothing.",
		Example: "  sudo agent disks\n  agent disks --json home.img",
		RunE: func(cmd *cobra.Command, paths []string) error {
			disks, err := examineDisks(paths)
			if asJSON {
				return errors.Join(err, printJSON(cmd.OutOrStdout(), disks))
			}
			if err != nil && len(disks) == 0 {
				return err
			}
			return errors.Join(err, printDisks(cmd.OutOrStdout(), disks))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON list")
	return cmd
}

// examineDisks fails for a path that it was given and cannot open. Of the
// machine's own devices, one that cannot be opened is listed as unknown.
func examineDisks(paths []string) ([]disk, error) {
	devices, err := mount.Devices()
	if len(paths) > 0 {
		devices, err = devicesAt(paths, devices), nil
	}
	disks := []disk{}
	for _, device := range devices {
		content, probeErr := mount.Probe(device.Path)
		if errors.Is(probeErr, fs.ErrPermission) && os.Geteuid() != 0 {
			probeErr = fmt.Errorf("%w; run this as root", probeErr)
		}
		if probeErr != nil && len(paths) > 0 {
			err = errors.Join(err, probeErr)
			continue
		}
		if probeErr != nil {
			content.Reason = probeErr.Error()
		}
		disks = append(disks, disk{
			Path: device.Path, IDs: append([]string{}, device.IDs...), Size: device.Size,
			Content: content.Kind, Type: content.Type, Label: content.Label, UUID: content.UUID, Reason: content.Reason,
			Layer: device.Layer, On: device.On, Local: device.Local,
		})
	}
	return disks, err
}

func devicesAt(paths []string, known []mount.Device) []mount.Device {
	devices := make([]mount.Device, len(paths))
	for i, path := range paths {
		if info, err := os.Stat(path); err == nil {
			devices[i].Size = info.Size()
			if j := slices.IndexFunc(known, func(d mount.Device) bool {
				node, err := os.Stat(d.Path)
				return err == nil && os.SameFile(node, info)
			}); j >= 0 {
				devices[i] = known[j]
			}
		}
		devices[i].Path = path
	}
	return devices
}

func (d disk) layer() string {
	switch {
	case d.Layer != "":
		return d.Layer + " on " + strings.Join(d.On, ",")
	case d.Local:
		return "ephemeral"
	default:
		return ""
	}
}

func printDisks(w io.Writer, disks []disk) error {
	if len(disks) == 0 {
		_, err := fmt.Fprintln(w, "this machine sees no disks")
		return err
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "PATH\tSIZE\tCONTENT\tTYPE\tLABEL\tUUID\tLAYER\tIDS")
	var reasons strings.Builder
	for _, d := range disks {
		cells := []string{d.Path, bytesize.Text(d.Size), string(d.Content), d.Type, d.Label, d.UUID, d.layer(), strings.Join(d.IDs, " ")}
		for i, cell := range cells {
			cells[i] = cmp.Or(status.Printable(cell), "-")
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
		if d.Reason != "" {
			reasons.WriteString("\n" + status.Printable(d.Path+": "+d.Reason))
		}
	}
	if reasons.Len() > 0 {
		_, _ = fmt.Fprintln(table, reasons.String())
	}
	return table.Flush()
}
