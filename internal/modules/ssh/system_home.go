package ssh

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// giveSystemHome makes the home of a system account that has keys, since useradd
// makes none. A directory that came with the image keeps its owner.
func giveSystemHome(p *module.Planner, m *module.Machine, name string, user module.Account) error {
	if !slices.ContainsFunc(p.Accounts(), func(entry userdata.User) bool {
		return entry.Name == name && entry.System && !entry.NoCreateHome && len(entry.SSHAuthorizedKeys) > 0
	}) {
		return nil
	}
	home, err := m.Locate(user.Home)
	if err != nil {
		return err
	}
	defer home.Close()
	info, err := home.Root.Lstat(home.Name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return m.MakeDir(user.Home, 0o755, &user.Owner)
	case err == nil && info.IsDir() && module.IsOurs(info) && madeByWriteFiles(p, home, user.Home):
		return home.Root.Lchown(home.Name, user.UID, user.GID)
	}
	return nil
}

// madeByWriteFiles reports whether dir holds files of write_files, and nothing else.
func madeByWriteFiles(p *module.Planner, place *module.Place, dir string) bool {
	leadsToOne := func(name string) bool {
		return slices.ContainsFunc(p.WriteFiles, func(file userdata.WriteFile) bool { return module.IsUnder(file.Path, name) })
	}
	entries := 0
	err := fs.WalkDir(place.Root.FS(), place.Name, func(name string, _ fs.DirEntry, err error) error {
		if entries++; !leadsToOne(path.Join(dir, strings.TrimPrefix(name, place.Name))) {
			return fs.ErrExist
		}
		return err
	})
	return err == nil && entries > 1
}
