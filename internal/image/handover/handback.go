package handover

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/landfall-agent/landfall/internal/cloudinit"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/volumes"
)

// HandBack leaves a machine whose next boot works without Landfall. The daemon must
// have been stopped. It goes on past an error, and can be run again. The notes say what
// is left for the administrator to do.
func HandBack(ctx context.Context) (notes []string, err error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("this needs root")
	}
	notes, err = volumes.Release(host.VolumesDir)
	if cloudinit.Unfinished() {
		notes = append(notes, "cloud-config had not finished in this boot; Landfall does the rest if it is installed again, but cloud-init would not")
	}
	return notes, errors.Join(err, cloudinit.HandBack(), keepNetwork(ctx))
}

// keepNetwork enables networkd where the daemon has been starting it at each boot.
func keepNetwork(ctx context.Context) error {
	if rendered, _ := filepath.Glob("/etc/systemd/network/10-cloud-init-*.network"); len(rendered) == 0 {
		return nil
	}
	// It fails for any state but "enabled".
	if state, _ := host.Output(ctx, "systemctl", "is-enabled", "systemd-networkd.service"); state != "disabled\n" {
		return nil
	}
	if err := host.Run(ctx, "systemctl", "--no-reload", "enable", "systemd-networkd.service"); err != nil {
		return fmt.Errorf("cannot enable systemd-networkd, so the next boot would have no network: %w", err)
	}
	return nil
}
