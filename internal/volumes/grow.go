package volumes

import (
	"context"
	"os"

	"github.com/landfall-agent/landfall/mount"
)

// grow makes a mounted volume fill its disk.
func (m *Manager) grow(ctx context.Context, path string) {
	if m.options.Config.Growpart.Mode != "off" {
		_, err := mount.GrowPartition(ctx, path)
		m.warnGrowth(ctx, err)
	}
	_, err := mount.GrowFilesystem(path)
	m.warnGrowth(ctx, err)
}

// growRoot does what growpart and resize_rootfs ask for.
func (m *Manager) growRoot(ctx context.Context) {
	cfg := m.options.Config
	_, err := os.Stat("/etc/growroot-disabled")
	if disabled := err == nil && !cfg.Growpart.IgnoreGrowrootDisabled; cfg.Growpart.Mode != "off" && !disabled {
		for _, path := range cfg.Growpart.Devices {
			_, err := mount.GrowPartition(ctx, path)
			m.warnGrowth(ctx, err)
		}
	}
	if cfg.ResizeRootfs != "false" {
		_, err := mount.GrowFilesystem("/")
		m.warnGrowth(ctx, err)
	}
}

func (m *Manager) warnGrowth(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		m.warn(codeGrow, "%v", err)
	}
}
