package mount_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/landfall-agent/landfall/mount"
)

// Keep a mount point unwritable, format its disk if that is blank, and mount it.
func Example() {
	const id, path = "vol-0123456789abcdef0", "/srv/data"
	ctx := context.Background()
	if _, err := mount.Guard(path); err != nil {
		log.Fatal(err)
	}
	_, _, err := mount.Format(ctx, id, mount.FormatOptions{Type: "ext4"})
	if failure, ok := errors.AsType[*mount.Error](err); ok && failure.Code == mount.NotFound {
		return // not attached yet: try again later
	} else if err != nil {
		log.Fatal(err)
	}
	mounted, err := mount.Mount(ctx, id, path, []string{"noatime"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(mounted.Device, mounted.Type)
}
