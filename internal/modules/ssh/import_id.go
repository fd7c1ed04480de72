package ssh

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules/module"
)

// ImportID imports keys from accounts elsewhere.
var ImportID = module.Module{Name: "ssh_import_id", List: module.ConfigList, Keys: "ssh_import_id", Plan: planSSHImportID}

// keyImport names the accounts elsewhere whose keys a user gets.
type keyImport struct {
	User string
	IDs  []string
}

// Layout is part of the stored digests, and never changes.
func (k *keyImport) Layout() []module.Field {
	return []module.Field{
		{Label: "User", Pointer: &k.User},
		{Label: "IDs", Pointer: &k.IDs},
	}
}

func planSSHImportID(p *module.Planner) []module.Job {
	var imports []keyImport
	for _, user := range p.Accounts() {
		ids := user.SSHImportID
		if user.Default {
			ids = slices.Compact(slices.Concat(p.SSHImportID, ids))
		}
		if len(ids) > 0 {
			imports = append(imports, keyImport{user.Name, ids})
		}
	}
	if len(imports) == 0 {
		return nil
	}
	run := func(ctx context.Context, m *module.Machine) error {
		if !m.HasTool("ssh-import-id") {
			m.Warnf("ssh_import_id_missing", "ssh_import_id is not applied, because ssh-import-id is not installed: add it to the image")
			return nil
		}
		var errs []error
		for _, one := range imports {
			errs = append(errs, m.WithRetries(ctx, fmt.Sprintf("ssh-import-id for %s", one.User), func(int) error {
				return m.Spawn(ctx, bootstrap.Command{Argv: append([]string{"ssh-import-id"}, one.IDs...), User: one.User})
			}))
		}
		return errors.Join(errs...)
	}
	users := module.Mapped(imports, func(one keyImport) string { return one.User })
	return []module.Job{{Summary: "import keys for " + module.Listed(users), Input: imports, Run: run}}
}
