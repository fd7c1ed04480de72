package volumes

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/secrets"
	"github.com/landfall-agent/landfall/internal/status"
)

// keyServer is a controller that has one secret, unless that is empty.
type keyServer struct {
	*fakeMachine
	value string
}

func (k *keyServer) options(text string) Options {
	o := k.fakeMachine.options(text)
	o.Secrets = secrets.Supply{Remote: func(ctx context.Context, name string, forVolume bool, waiting func(string)) (value []byte, err error) {
		if name != "home-key" || !forVolume {
			k.t.Errorf("asked for %s, for a volume: %v", name, forVolume)
		}
		for err == nil {
			if k.with(func() { value = []byte(k.value) }); len(value) > 0 {
				break
			}
			waiting("no controller is connected")
			err = retry.Sleep(ctx, 100*time.Millisecond)
		}
		return value, err
	}}
	return o
}

func TestTheControllersKeyIsWaitedForWithoutHoldingTheBoot(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		k, disk := &keyServer{fakeMachine: f}, blank()
		f.disks["vault"] = disk
		const config = "landfall: {controller: {addresses: ['c:1'], token: t}, volumes: [{name: vault, device: vault, path: ROOT/vault, format: ext4, encrypt: {secret: home-key}}]}"
		boot := f.boot(k.options(config))
		f.wantVolume("vault", status.Waiting, codeKeyMissing, "secret home-key from the controller: no controller is connected")
		f.after(func() { k.value = "\n" })
		f.wantVolume("vault", status.Failed, "key_rejected", "is blank")
		f.wantLog("format")
		f.after(func() { k.value = "sesame\n" })
		f.wantVolume("vault", status.Mounted, "")
		boot.stop()
		check(t, boot.Unmount(t.Context(), false))
		if disk.key != "sesame\n" || strings.Contains(f.read("/state/state.json"), "sesame") {
			t.Errorf("the key is %q, and the state %s", disk.key, f.read("/state/state.json"))
		}

		k.value = "wrong"
		broken := k.options("{}")
		broken.ConfigValid = false
		f.boot(broken)
		f.after(func() {})
		f.wantVolume("vault", status.Failed, "key_rejected")
		f.after(func() { k.value = "sesame\n" })
		f.after(func() {})
		f.wantVolume("vault", status.Mounted, "")
	})
}

func TestScriptsWaitOnlyBrieflyForTheKeyOfAnOptionalVolume(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		k := &keyServer{fakeMachine: f}
		f.disks["vault"] = ext4("v")
		boot := f.start(k.options("landfall: {controller: {addresses: ['c:1'], token: t}, volumes: [{name: vault, device: vault, path: ROOT/vault, optional: true, encrypt: {secret: home-key}}]}"), func(*system) {})
		check(t, boot.Settle(t.Context()))
		if !boot.IsUnderway("vault") {
			t.Error("scripts would write under the mount point")
		}
		if time.Sleep(keyGrace + time.Second); boot.IsUnderway("vault") {
			t.Error("the boot is still held")
		}
		f.wantWarnings(codeOptional)
		f.after(func() { k.value = "sesame" })
		f.wantVolume("vault", status.Mounted, "")
		f.wantWarnings()
	})
}

func TestCloudConfigGoesAheadOfAVolumeWhoseKeyItWrites(t *testing.T) {
	for more, ahead := range map[string]bool{
		"runcmd: [fetch >ROOT/key]":                     true,
		"write_files: [{path: ROOT/key, defer: true}]":  true,
		"write_files: [{path: ROOT/key}]\nruncmd: [ls]": false,
	} {
		simulate(t, func(t *testing.T, f *fakeMachine) {
			f.disks["vault"] = ext4("v")
			boot := f.boot(f.options(more + "\nlandfall: {secrets: [{name: k, file: ROOT/key}], volumes: [{name: vault, device: vault, path: ROOT/vault, encrypt: {secret: k}}]}"))
			f.wantVolume("vault", status.Waiting, codeKeyMissing, "secret k from ", "the file does not exist yet")
			if boot.NeedsCloudConfig("vault") != ahead {
				t.Errorf("with %s, cloud-config goes ahead: %v", more, !ahead)
			}
			f.write("/key", "sesame\n")
			f.after(func() {})
			f.wantVolume("vault", status.Mounted, "")
		})
	}
}

func TestAStepThatWouldSupplyARequiredVolumesKeyIsNamed(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fakeMachine) {
		f.disks["vault"] = ext4("v")
		f.boot(f.options("landfall: {secrets: [{name: k, file: ROOT/key}], steps: [{name: fetch, run: get >ROOT/key}], volumes: [{name: vault, device: vault, path: ROOT/vault, encrypt: {secret: k}}]}"))
		f.wantVolume("vault", status.Waiting, codeKeyMissing, "if step fetch is to supply that, move its work to runcmd")
	})
}
