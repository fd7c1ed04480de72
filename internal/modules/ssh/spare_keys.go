package ssh

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/sshfile"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// SpareKeys lets owners log in while their homes are missing.
var SpareKeys = module.Module{Name: "spare_ssh_keys", Plan: planSpareKeys}

// Spare keys let the owner of a home log in while its volume is missing. They go
// once it is mounted, so that taking a key out of authorized_keys revokes it.
const (
	spareKeysDir = "/etc/ssh/landfall_keys"
	// sshd takes the first value that it reads.
	spareDropIn   = sshfile.DropInDir + "/00-landfall-keys.conf"
	savedKeysFile = "spare-keys.json"
)

func planSpareKeys(p *module.Planner) []module.Job {
	var grants []grant
	if !p.Omitted["users_groups"] {
		grants = usersGrants(p)
	}
	if !p.Omitted["ssh"] {
		grants = append(grants, defaultGrants(p)...)
	}
	grants = slices.DeleteFunc(grants, func(g grant) bool { return len(g.Keys) == 0 || p.Env.VolumeOf(g.Home).Name == "" })
	var withdrawals []module.Job
	for _, volume := range p.Env.Volumes {
		if onVolume := grantsOn(p, volume.Name, grants); len(onVolume) > 0 {
			withdrawals = append(withdrawals, module.Job{
				Volume: volume.Name, Per: userdata.PerBoot, Summary: "withdraw the spare keys",
				Run: func(_ context.Context, m *module.Machine) error { return withdrawSpareKeys(m, onVolume) },
			})
		}
	}
	if len(grants) == 0 && !p.Env.Has(spareKeysDir) {
		return nil
	}
	if len(grants) == 0 {
		return []module.Job{{Per: userdata.PerBoot, Summary: "remove the spare keys of earlier user-data", Run: removeSpareKeys}}
	}
	run := func(ctx context.Context, m *module.Machine) error { return offerSpareKeys(ctx, p, m, grants) }
	return append([]module.Job{{Per: userdata.PerBoot, Summary: "accept the owners' keys until their homes are mounted", Input: grants, Run: run}}, withdrawals...)
}

// savedKeys are the spare keys for when there is no step to work them out: after
// the boot, or in one whose user-data cannot be used.
type savedKeys struct {
	Instance string                `json:"instance"`
	Users    map[string]savedOwner `json:"users"`
}

type savedOwner struct {
	Volume string `json:"volume"` // its path
	Keys   string `json:"keys"`
}

// PlanSavedKeys offers the last known keys, in a boot that has no settings to go by.
func PlanSavedKeys(p *module.Planner) []module.Job {
	if !p.Env.Has(path.Join(module.StateDir, savedKeysFile)) {
		return nil
	}
	return []module.Job{{Part: "saved", Per: userdata.PerBoot, Summary: "accept the last known keys of owners whose homes are missing", Run: SyncSpareKeys}}
}

// SyncSpareKeys offers the last known keys of exactly those owners whose volume is missing.
func SyncSpareKeys(_ context.Context, m *module.Machine) error {
	text := m.Saved(savedKeysFile)
	if text == "" {
		return nil
	}
	var saved savedKeys
	if err := json.Unmarshal([]byte(text), &saved); err != nil {
		return fmt.Errorf("the saved SSH keys are damaged, until the next boot with sound user-data: %w", err)
	}
	return setSpareKeys(m, saved, func(_ string, owner savedOwner) bool {
		if id := m.Env.Instance.ID; id != "" && id != saved.Instance {
			return false
		}
		if volume := m.Env.VolumeOf(owner.Volume); volume.Path == owner.Volume {
			return !m.Env.Mounted(volume.Name)
		}
		mounted, _ := mountinfo.Mounted(m.Path(owner.Volume)) // an error says that there is no such path
		return !mounted
	})
}

// setSpareKeys leaves in spareKeysDir the keys that are needed, and no others.
func setSpareKeys(m *module.Machine, saved savedKeys, needed func(user string, owner savedOwner) bool) error {
	var errs []error
	offered := map[string]bool{}
	for user, owner := range saved.Users {
		if offered[user] = needed(user, owner); offered[user] {
			errs = append(errs, m.Ensure(path.Join(spareKeysDir, user), owner.Keys, 0o644))
		}
	}
	files, _ := os.ReadDir(m.Path(spareKeysDir)) // it is made with its first file
	for _, file := range files {
		if !offered[file.Name()] {
			errs = append(errs, m.Remove(path.Join(spareKeysDir, file.Name())))
		}
	}
	return errors.Join(errs...)
}

func removeSpareKeys(_ context.Context, m *module.Machine) error {
	if err := errors.Join(m.Discard(savedKeysFile), m.Remove(spareDropIn)); err != nil {
		return err
	}
	return os.RemoveAll(m.Path(spareKeysDir))
}

func offerSpareKeys(ctx context.Context, p *module.Planner, m *module.Machine, grants []grant) error {
	saved := savedKeys{Instance: m.Env.Instance.ID, Users: map[string]savedOwner{}}
	for _, g := range grants {
		keys, _ := g.parsed() // the step that writes to the home reports the rest
		saved.Users[g.User] = savedOwner{m.Env.VolumeOf(g.Home).Path, sshfile.AddKeys(saved.Users[g.User].Keys, keys)}
	}
	err := setSpareKeys(m, saved, func(user string, owner savedOwner) bool {
		// In a first boot, logins open a moment before the keys reach the home.
		reachedOn, _ := m.Deed(keysAtHome(user))
		return !m.Env.Mounted(m.Env.VolumeOf(owner.Volume).Name) || reachedOn != saved.Instance
	})
	if err != nil {
		return err
	}
	text, err := json.Marshal(saved)
	if err != nil {
		return err
	}
	if err := m.Save(savedKeysFile, string(text)); err != nil {
		return err
	}

	patterns := sshdConfig(m).Value("AuthorizedKeysFile")
	if patterns == nil {
		patterns = []string{".ssh/authorized_keys", ".ssh/authorized_keys2"}
	}
	if slices.Contains(patterns, "none") || slices.Contains(patterns, spareKeysDir+"/%u") {
		return nil
	}
	return EditSSHD(ctx, p, m, spareDropIn, func(text string) string {
		return sshfile.SetOption(text, "AuthorizedKeysFile", strings.Join(patterns, " ")+" "+spareKeysDir+"/%u")
	})
}

func withdrawSpareKeys(m *module.Machine, grants []grant) error {
	var errs []error
	for _, g := range grants {
		errs = append(errs, m.Remove(path.Join(spareKeysDir, g.User)), m.RecordDeed(keysAtHome(g.User), m.Env.Instance.ID))
	}
	return errors.Join(errs...)
}

// keysAtHome names the deed of putting a user's keys in their home.
func keysAtHome(user string) string { return "keys-at-home-" + user }
