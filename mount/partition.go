package mount

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/mount/internal/blockdev"
	"github.com/landfall-agent/landfall/mount/internal/probe"
)

// PartitionOptions describes a partition table to make.
type PartitionOptions struct {
	// Type is "gpt" or "dos".
	Type string
	// Shares are the partitions. With none, the disk is left blank, without a table.
	Shares  []Share
	Consent Consent
}

// Share is a partition as a part of its disk. The last takes all that is left.
type Share struct {
	Percent int
	// Type is an MBR code such as "82", sgdisk's "8200" or a GUID. The default is Linux data.
	Type string
}

// Partition writes a table on a disk that is blank, or that Consent gives up. A
// table of either type with this many partitions is always kept, and so is one with
// more if a single partition is asked for. Its results are those of Format.
func Partition(ctx context.Context, id string, options PartitionOptions) (content Content, made bool, err error) {
	l, err := lockID(ctx, id)
	if err != nil {
		return Content{}, false, err
	}
	defer l.unlock()
	if l.Disk != nil {
		return Content{}, false, failure(FormatFailed, "cannot partition %s: it is itself a partition", l.Path)
	}
	found, err := examine(l.Device)
	if err != nil {
		return Content{}, false, err
	}
	wanted := len(options.Shares)
	if wanted == 0 && found.Content == probe.Blank {
		return contentOf(found), false, nil
	}
	present := len(found.Table.Partitions)
	if present > 0 && found.Doubt == 0 && (present == wanted || wanted == 1) {
		options.Consent.Overwrite = false
	}
	if l.isFactoryFresh(found, options.Consent) {
		options.Consent.Overwrite = true
	}
	if verdict := decide(found, options.Consent); verdict == refuse {
		return contentOf(found), false, refusal(l.Path, found)
	} else if verdict != keep {
		if made, err = l.writeTable(ctx, found, options); err != nil {
			return contentOf(found), made, err
		}
		if found, err = examine(l.Device); err != nil {
			return Content{}, made, err
		}
	}
	if found.Content == probe.Partitioned {
		if err = l.dropIntent(l.Device); err == nil {
			l.awaitPartitions(ctx, found.Table)
			_, err = l.partitions(found.Table)
		}
	}
	return contentOf(found), made, err
}

// awaitPartitions is for a container, whose host lets it at a new partition only once
// it has seen that. What fails here is left for partitions to report.
func (l *locked) awaitPartitions(ctx context.Context, table probe.Table) {
	giveUp := time.Now().Add(lockWait)
	for _, p := range table.Partitions {
		if p.Extended {
			continue
		}
		_ = retry.Poll(ctx, 20*time.Millisecond, time.Until(giveUp), func() bool {
			_, err := l.ShowPartition(l.file, extent(l.Device, table, p))
			return !errors.Is(err, unix.EPERM)
		})
	}
}

func (l *locked) writeTable(ctx context.Context, found probe.Result, options PartitionOptions) (bool, error) {
	if len(options.Shares) == 0 {
		return l.rewrite(ctx, l.Device, found, options.Consent, nil, func(string) error { return nil })
	}
	extents, entries, err := layOut(options, l.Size, l.SectorSize())
	if err == nil {
		err = needTool("sfdisk")
	}
	if err != nil {
		return false, failure(FormatFailed, "cannot partition %s: %v", l.Path, err)
	}
	return l.rewrite(ctx, l.Device, found, options.Consent, extents, func(uuid string) error {
		script := "label: " + options.Type + "\n"
		if options.Type == "gpt" {
			script += "label-id: " + uuid + "\n"
		}
		return l.sfdisk(script + entries)
	})
}

// sfdisk edits the table and nothing else: it neither wipes, nor tells the kernel.
func (l *locked) sfdisk(script string, args ...string) error {
	argv := append([]string{"sfdisk", "--quiet", "--no-reread", "--no-tell-kernel", "--wipe=never", "--wipe-partitions=never"}, args...)
	return l.run(script, append(argv, l.Whole().Path)...)
}

const mebibyte = 1 << 20

// usableEnd returns where partitions must end: on a whole MiB, short of GPT's
// backup and of the largest sector number that MBR can hold.
func usableEnd(tableType string, size, sectorSize int64) int64 {
	if tableType == "gpt" {
		return (size - 16<<10 - sectorSize) &^ (mebibyte - 1)
	}
	return min(size, (1<<32-1)*sectorSize) &^ (mebibyte - 1)
}

// layOut places the partitions, and spells them for sfdisk.
func layOut(options PartitionOptions, size, sectorSize int64) (extents []blockdev.Extent, entries string, err error) {
	switch {
	case options.Type != "gpt" && options.Type != "dos":
		return nil, "", fmt.Errorf("%q is not a type of partition table", options.Type)
	case options.Type == "dos" && len(options.Shares) > 4:
		return nil, "", fmt.Errorf("an MBR holds 4 partitions, not %d; use GPT", len(options.Shares))
	}
	start, end := int64(mebibyte), usableEnd(options.Type, size, sectorSize)
	var script strings.Builder
	for i, share := range options.Shares {
		length := (size / 100 * int64(share.Percent)) &^ (mebibyte - 1)
		if i == len(options.Shares)-1 {
			length = end - start
		}
		if length <= 0 || start+length > end {
			return nil, "", fmt.Errorf("there is no room for partition %d", i+1)
		}
		kind, err := partitionType(options.Type, share.Type)
		if err != nil {
			return nil, "", err
		}
		extents = append(extents, blockdev.Extent{Number: i + 1, Start: start, Size: length})
		fmt.Fprintf(&script, "start=%d, size=%d, type=%s\n", start/sectorSize, length/sectorSize, kind)
		start += length
	}
	return extents, script.String(), nil
}

func partitionType(tableType, written string) (string, error) {
	code := strings.ToLower(written)
	if code == "" {
		code = "83"
	}
	if len(code) == 4 {
		code = strings.TrimSuffix(code, "00")
	}
	isHex := strings.Trim(code, "0123456789abcdef-") == ""
	if isHex && (tableType == "dos" && len(code) <= 2 || tableType == "gpt" && len(code) == 36) {
		return code, nil
	}
	const basicData = "ebd0a0a2-b9e5-4433-87c0-68b6b72699c7"
	guid := map[string]string{
		"7": basicData, "07": basicData, "b": basicData, "0b": basicData, "c": basicData, "0c": basicData,
		"82":   "0657fd6d-a4ab-43c4-84e5-0933c84b4f4f",
		"83":   "0fc63daf-8483-4772-8e79-3d69d8477de4",
		"8302": "933ac7e1-2eb4-4f13-b844-0e14e2aef915",
		"8309": "ca7d7ccb-63ed-4c53-861c-1742536059cc",
		"8e":   "e6d6d379-f507-44c2-a23c-238f2a3df928",
		"ef":   "c12a7328-f81f-11d2-ba4b-00a0c93ec93b",
		"ef02": "21686148-6449-6e6f-744e-656564454649",
		"fd":   "a19d880f-05fc-4d3b-a006-743f0f84911e",
	}[code]
	if tableType != "gpt" || guid == "" {
		return "", fmt.Errorf("partition type %q is not known; give two hex digits for MBR, or a GUID for GPT", written)
	}
	return guid, nil
}
