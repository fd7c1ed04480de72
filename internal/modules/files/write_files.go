// Package files owns the modules that write the user's files, and cloud-init's templates.
package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Early writes the files that wait for nothing.
var Early = module.Module{
	Name:  "write_files",
	List:  module.InitList,
	Keys:  "write_files",
	Check: checkFileOwners,
	Plan:  planWriteFiles,
}

// Owned writes the files that wait for an account or a volume.
var Owned = module.Module{Name: "write_files", Plan: planUsersFiles}

// LateOwners gives files to the accounts that packages have made.
var LateOwners = module.Module{Name: "write_files", Plan: planLateOwners}

// Deferred writes the files that have defer.
var Deferred = module.Module{Name: "write_files_deferred", List: module.FinalList, Plan: planDeferredFiles}

// prerequisite is what a file has to wait for.
type prerequisite int

const (
	nothing prerequisite = iota
	itsAccount
	itsVolume
	thePackages
)

func prerequisiteOf(p *module.Planner, f File) prerequisite {
	switch {
	case f.Defer:
		return thePackages
	case p.Env.VolumeOf(f.Path).Name != "":
		return itsVolume
	}
	user, group := f.owners()
	inHome := slices.ContainsFunc(p.Accounts(), func(account userdata.User) bool {
		return account.Name != "root" && !account.System && !account.NoCreateHome && module.IsUnder(f.Path, account.Home)
	})
	if inHome || p.Makes(user) || p.Makes(group) {
		return itsAccount
	}
	return nothing
}

func filesAwaiting(p *module.Planner, awaited prerequisite) []File {
	return slices.DeleteFunc(Merged(p.WriteFiles), func(f File) bool { return prerequisiteOf(p, f) != awaited })
}

func planWriteFiles(p *module.Planner) []module.Job {
	return filesJob(p, module.Job{}, filesAwaiting(p, nothing))
}

// planUsersFiles writes what had to wait for an account or a volume.
func planUsersFiles(p *module.Planner) []module.Job {
	jobs := filesJob(p, module.Job{Part: "users"}, filesAwaiting(p, itsAccount))
	onVolume := map[string][]File{}
	for _, f := range filesAwaiting(p, itsVolume) {
		name := p.Env.VolumeOf(f.Path).Name
		onVolume[name] = append(onVolume[name], f)
	}
	for _, volume := range p.Env.Volumes {
		jobs = append(jobs, filesJob(p, module.Job{Volume: volume.Name}, onVolume[volume.Name])...)
	}
	return jobs
}

func planDeferredFiles(p *module.Planner) []module.Job {
	return filesJob(p, module.Job{}, filesAwaiting(p, thePackages))
}

func filesJob(p *module.Planner, j module.Job, files []File) []module.Job {
	if len(files) == 0 {
		return nil
	}
	j.Summary, j.Input = "write "+module.Listed(pathsOf(files)), files
	j.Run = func(ctx context.Context, m *module.Machine) error {
		var errs []error
		for _, f := range files {
			errs = append(errs, writeFile(ctx, p, m, f))
		}
		return errors.Join(errs...)
	}
	return []module.Job{j}
}

func pathsOf(files []File) []string {
	return module.Mapped(files, func(f File) string { return f.Path })
}

func writeFile(ctx context.Context, p *module.Planner, m *module.Machine, f File) error {
	volume := m.Env.VolumeOf(f.Path)
	if volume.Name != "" && !m.Env.Mounted(volume.Name) {
		m.Warnf("file_volume_missing", "%s is not written, because volume %s is not mounted", f.Path, volume.Name)
		return nil
	}
	content, err := contentOf(ctx, m, f)
	if err != nil {
		return err
	}
	place, err := m.Locate(f.Path)
	if err != nil {
		return err
	}
	defer place.Close()

	owner, ownerErr := ownerFor(ctx, m, f, place)
	if ownerErr != nil && mayGetOwnerLater(p, f) {
		m.Logf("%s is root's for now: %v", f.Path, ownerErr)
		ownerErr = nil
	}
	switch {
	case volume.Name != "":
		err = writeOnVolume(m, place, volume.Path, f, content, owner, skeletonOf(p, f.Path))
	case f.Append && !place.IsKernels():
		err = AppendOnce(m, place, f, content, owner)
	default:
		err = place.Write(content, f.mode(), owner)
	}
	return errors.Join(err, ownerErr)
}

// AppendOnce notes what it is about to add, so that another attempt can tell its
// own work from the same text having been there before.
func AppendOnce(m *module.Machine, place *module.Place, f File, content string, owner *durable.Owner) error {
	old, _, err := place.Read()
	if err != nil {
		return err
	}
	note := "appended-" + module.Digest(f.Path + "\x00" + content)[:32]
	var before int
	noted, lost := m.Deed(note)
	// Where the note may be lost, text that is there counts as appended.
	if _, err := fmt.Sscan(noted, &before); (err == nil || lost) && strings.Count(old, content) > before {
		return place.Write(old, f.mode(), owner)
	}
	if err := m.RecordDeed(note, fmt.Sprintln(strings.Count(old, content))); err != nil {
		return err
	}
	return place.Write(old+content, f.mode(), owner)
}

// ownerFor returns who is to own f, or nil for root with an error. What f does
// not give stays as the existing file has it.
func ownerFor(ctx context.Context, m *module.Machine, f File, place *module.Place) (*durable.Owner, error) {
	var owner durable.Owner
	if info, err := place.Root.Lstat(place.Name); err == nil {
		owner = module.OwnerOf(info)
	}
	var userErr, groupErr error
	user, group := f.owners()
	if user != "" {
		owner.UID, userErr = m.UIDOf(ctx, user)
	}
	if group != "" {
		owner.GID, groupErr = m.GIDOf(ctx, group)
	}
	if err := cmp.Or(userErr, groupErr); err != nil {
		return nil, fmt.Errorf("%s cannot be given to its owner: %w; add it to users or groups", f.Path, err)
	}
	return &owner, nil
}

// mayGetOwnerLater reports whether f's owner may be one that a package makes.
func mayGetOwnerLater(p *module.Planner, f File) bool {
	user, group := f.owners()
	foreign := func(name string) bool { return name != "" && name != "root" && !p.Makes(name) }
	return !f.Defer && len(p.Packages) > 0 && (foreign(user) || foreign(group))
}

func planLateOwners(p *module.Planner) []module.Job {
	files := slices.DeleteFunc(Merged(p.WriteFiles), func(f File) bool { return !mayGetOwnerLater(p, f) })
	if len(files) == 0 {
		return nil
	}
	run := func(ctx context.Context, m *module.Machine) error {
		var errs []error
		for _, f := range files {
			errs = append(errs, giveToOwner(ctx, m, f))
		}
		return errors.Join(errs...)
	}
	return []module.Job{{Part: "owners", Summary: "set the owner of " + module.Listed(pathsOf(files)), Input: files, Run: run}}
}

func giveToOwner(ctx context.Context, m *module.Machine, f File) error {
	place, err := m.Locate(f.Path)
	if err != nil {
		return err
	}
	defer place.Close()
	content, info, err := place.Read()
	if err != nil || info == nil {
		return err
	}
	owner, err := ownerFor(ctx, m, f, place)
	if err != nil || *owner == module.OwnerOf(info) || !module.IsOurs(info) {
		return err
	}
	return place.Write(content, f.mode(), owner)
}

// skeletonOf returns the file of /etc/skel that a new home has at path, if any.
func skeletonOf(p *module.Planner, path string) string {
	for _, user := range p.Accounts() {
		if module.IsUnder(path, user.Home) {
			return "/etc/skel" + strings.TrimPrefix(path, user.Home)
		}
	}
	return ""
}

func checkFileOwners(c *module.Checker) {
	for i := range c.WriteFiles {
		owner := &c.WriteFiles[i].Owner
		switch user, group := (File{Owner: *owner}).owners(); {
		case user != "" && !c.MayBeUser(user):
			c.UnknownName(owner, "nothing here creates the user %s; %s", user, module.CreateIt)
		case group != "" && !c.MayBeGroup(group):
			c.UnknownName(owner, "nothing here creates the group %s; %s", group, module.CreateIt)
		}
	}
}
