package modules

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/sshfile"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Spare keys let the owner of a home log in while its volume is missing. They go
// once it is mounted, so that taking a key out of authorized_keys revokes it.
const (
	spareKeysDir = "/etc/ssh/landfall_keys"
	// sshd takes the first value that it reads.
	spareDropIn = sshfile.DropInDir + "/00-landfall-keys.conf"
)

func planSpareKeys(p *planner) []job {
	var grants []grant
	if !p.Omitted["users_groups"] {
		grants = p.usersGrants()
	}
	if !p.Omitted["ssh"] {
		grants = append(grants, p.defaultGrants()...)
	}
	grants = slices.DeleteFunc(grants, func(g grant) bool { return len(g.Keys) == 0 || p.env.volumeOf(g.Home).Name == "" })
	var withdrawals []job
	for _, volume := range p.env.Volumes {
		if onVolume := p.grantsOn(volume.Name, grants); len(onVolume) > 0 {
			withdrawals = append(withdrawals, job{
				volume: volume.Name, per: userdata.PerBoot, summary: "withdraw the spare keys",
				run: func(_ context.Context, m *machine) error { return m.withdrawSpareKeys(onVolume) },
			})
		}
	}
	if len(withdrawals) == 0 {
		return nil
	}
	run := func(ctx context.Context, m *machine) error { return p.offerSpareKeys(ctx, m, grants) }
	return append([]job{{per: userdata.PerBoot, summary: "accept the owners' keys until their homes are mounted", input: grants, run: run}}, withdrawals...)
}

func (p *planner) offerSpareKeys(ctx context.Context, m *machine, grants []grant) error {
	texts := map[string]string{}
	for _, g := range grants {
		// In a first boot, logins open a moment before the keys reach the home.
		if !m.env.Mounted(m.env.volumeOf(g.Home).Name) || m.recall("keys-at-home-"+g.User) != m.env.Instance.ID {
			keys, _ := g.parsed() // the step that writes to the home reports the rest
			texts[g.User] = sshfile.AddKeys(texts[g.User], keys)
		}
	}
	for user, text := range texts {
		if err := m.ensure(spareKeysDir+"/"+user, text, 0o644); err != nil {
			return err
		}
	}

	patterns := m.sshdConfig().Value("AuthorizedKeysFile")
	if patterns == nil {
		patterns = []string{".ssh/authorized_keys", ".ssh/authorized_keys2"}
	}
	if slices.Contains(patterns, "none") || slices.Contains(patterns, spareKeysDir+"/%u") {
		return nil
	}
	return p.editSSHD(ctx, m, spareDropIn, func(text string) string {
		return sshfile.SetOption(text, "AuthorizedKeysFile", strings.Join(patterns, " ")+" "+spareKeysDir+"/%u")
	})
}

func (m *machine) withdrawSpareKeys(grants []grant) error {
	var errs []error
	for _, g := range grants {
		errs = append(errs, m.remove(spareKeysDir+"/"+g.User))
		if note := "keys-at-home-" + g.User; m.recall(note) != m.env.Instance.ID {
			errs = append(errs, m.remember(note, m.env.Instance.ID))
		}
	}
	return errors.Join(errs...)
}
