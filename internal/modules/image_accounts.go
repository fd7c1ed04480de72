package modules

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/moby/sys/user"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/module"
)

// ImageAccount is what a bake's steps left for an account that the bake then removed.
type ImageAccount struct {
	// Name is a digest.
	Name string `json:"name"`
	UID  int    `json:"uid"`
	GID  int    `json:"gid"`
	// Groups and Shell are what the steps gave it.
	Groups []string `json:"groups,omitempty"`
	Shell  string   `json:"shell,omitempty"`
}

// adoptAccounts gives the accounts that have just been made what the image holds for
// them. Their numbers may be others than in the bake, and then their files follow.
func adoptAccounts(ctx context.Context, env Env) error {
	image, users := readImage(env), host.Users(env.Root)
	uids, gids := map[int]int{}, map[int]int{}
	var errs []error
	for i := range image.Accounts {
		baked := &image.Accounts[i]
		j := slices.IndexFunc(users, func(u user.User) bool { return module.Digest(u.Name) == baked.Name })
		if j < 0 {
			// Its files must not fall to whoever has got its number.
			if slices.ContainsFunc(users, func(u user.User) bool { return u.Uid == baked.UID }) {
				uids[baked.UID], gids[baked.GID], baked.UID, baked.GID = 0, 0, -1, -1
			}
			continue
		}
		now := users[j]
		if now.Uid != baked.UID || now.Gid != baked.GID {
			uids[baked.UID], gids[baked.GID], baked.UID, baked.GID = now.Uid, now.Gid, now.Uid, now.Gid
		}
		for _, group := range baked.Groups {
			errs = append(errs, host.Run(ctx, "usermod", "--append", "--groups", group, "--", now.Name))
		}
		if baked.Shell != "" && baked.Shell != now.Shell {
			errs = append(errs, host.Run(ctx, "usermod", "--shell", baked.Shell, "--", now.Name))
		}
	}
	if len(uids) == 0 {
		return errors.Join(errs...)
	}
	for _, tree := range image.Owned {
		if err := renumber(env, tree, uids, gids); err != nil {
			return fmt.Errorf("cannot give the image's files to their owners: %w", err)
		}
	}
	return errors.Join(append(errs, UpdateImage(func(stored *Image) { stored.Accounts = image.Accounts }))...)
}

// renumber leaves volumes alone. It works under an os.Root, as the trees are their users'.
func renumber(env Env, tree string, uids, gids map[int]int) error {
	root, err := os.OpenRoot(filepath.Dir(tree))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer root.Close()
	mapped := func(ids map[int]int, id int) int {
		if to, found := ids[id]; found {
			return to
		}
		return id
	}
	// By inode, since a second link would be renumbered twice.
	done := map[uint64]bool{}
	var visit func(name string) error
	visit = func(name string) error {
		info, err := root.Lstat(name)
		if errors.Is(err, fs.ErrNotExist) || env.VolumeOf(filepath.Join(root.Name(), name)).Name != "" {
			return nil
		} else if err != nil {
			return err
		}
		stat := info.Sys().(*syscall.Stat_t)
		if uid, gid := mapped(uids, int(stat.Uid)), mapped(gids, int(stat.Gid)); !done[stat.Ino] && (uid != int(stat.Uid) || gid != int(stat.Gid)) {
			if err := root.Lchown(name, uid, gid); err != nil {
				return err
			}
			done[stat.Ino] = !info.IsDir() && stat.Nlink > 1
		}
		if !info.IsDir() {
			return nil
		}
		entries, err := fs.ReadDir(root.FS(), name)
		for _, entry := range entries {
			err = errors.Join(err, visit(filepath.Join(name, entry.Name())))
		}
		return err
	}
	return visit(filepath.Base(tree))
}
