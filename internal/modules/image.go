package modules

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/accounts"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/packages"
	"github.com/landfall-agent/landfall/internal/userdata"
)

const (
	imageFile    = host.StateDir + "/image/baked.json"
	imageVersion = 1
	usersStep    = "cloud-config/users_groups"
)

// Image is what bakes have done of cloud-config. The steps with per: image have a journal
// beside it. It holds digests in place of whatever may be secret.
type Image struct {
	Version  int      `json:"version"`
	Packages []string `json:"packages,omitempty"`
	// Sources has an entry for each module of repositoryModules that was baked.
	Sources  map[string]imageSource `json:"sources,omitempty"`
	Accounts []ImageAccount         `json:"accounts,omitempty"`
	// Owned lists the trees that hold files of those accounts.
	Owned []string `json:"owned,omitempty"`
}

type imageSource struct {
	Digest string `json:"digest"`
	// Files maps each file that it made to the digest of its content.
	Files map[string]string `json:"files,omitempty"`
}

// readImage takes a record that it cannot use for none, so that the boot does all the work.
func readImage(env Env) (image Image) {
	if json.Unmarshal([]byte(env.ReadFile(imageFile)), &image) != nil || image.Version != imageVersion {
		return Image{}
	}
	return image
}

// UpdateImage changes the record of the root filesystem that the agent runs in.
func UpdateImage(change func(*Image)) error {
	image := readImage(Env{Root: os.DirFS("/")})
	if image.Version = imageVersion; image.Sources == nil {
		image.Sources = map[string]imageSource{}
	}
	change(&image)
	if err := os.MkdirAll(filepath.Dir(imageFile), 0o700); err != nil {
		return err
	}
	return durable.Save(imageFile, imageVersion, image, 0o600)
}

// changed returns a planner whose configuration is a changed copy of p's.
func changed(p *module.Planner, change func(*userdata.Config)) *module.Planner {
	planner, config := *p, *p.Config
	change(&config)
	planner.Config = &config
	return &planner
}

func (image Image) lacking(wanted userdata.Packages) userdata.Packages {
	return slices.DeleteFunc(slices.Clone(wanted), func(pkg userdata.Package) bool { return slices.Contains(image.Packages, module.Fingerprint(pkg)) })
}

func (image Image) hasSource(p *module.Planner, m module.Module) bool {
	return len(jobsOf(m, p)) == 0 || image.Sources[m.Name].Digest == sourceDigest(p, m)
}

// hasLists reports whether the image's package lists are those of p's repositories.
func (image Image) hasLists(p *module.Planner) bool { return image.hasSource(p, packages.Apt) }

// lessBaked takes out of a module's steps whatever the image has. Their digests stay as
// they are, so that the same user-data is the same work on any image.
func lessBaked(p *module.Planner, s stretch, m module.Module, steps []Step) []Step {
	if len(steps) == 0 || m.Name != packages.Packages.Name && m.Name != accounts.Users.Name && !isSource(m) {
		return steps
	}
	image := readImage(p.Env)
	_, sourceBaked := image.Sources[m.Name]
	switch {
	case m.Name == packages.Packages.Name:
		if lacking := image.lacking(p.Packages); len(lacking) < len(p.Packages) {
			return reduced(steps, moduleSteps(changed(p, func(c *userdata.Config) {
				c.Packages, c.PackageUpdate = lacking, c.PackageUpdate || !image.hasLists(p)
			}), s, m))
		}
	case sourceBaked && image.hasSource(p, m):
		_, private := splitSources(p)
		return reduced(steps, moduleSteps(private, s, m))
	case sourceBaked:
		run := steps[0].Run
		steps[0].Run = func(ctx context.Context, task *bootstrap.Task) error {
			if err := dropSource(m); err != nil {
				return err
			}
			return run(ctx, task)
		}
	case steps[0].Name == usersStep && len(image.Accounts) > 0:
		run := steps[0].Run
		steps[0].Run = func(ctx context.Context, task *bootstrap.Task) error {
			return errors.Join(run(ctx, task), adoptAccounts(ctx, p.Env))
		}
	}
	return steps
}

// reduced gives each step the work of its namesake in rest. One without is baked.
func reduced(steps, rest []Step) []Step {
	for i := range steps {
		step := &steps[i]
		j := slices.IndexFunc(rest, func(other Step) bool { return other.Name == step.Name })
		if j < 0 {
			step.Baked = true
			continue
		}
		if step.Run = rest[j].Run; step.Summary != rest[j].Summary {
			step.Summary = rest[j].Summary + "; the image has the rest"
		}
	}
	return slices.DeleteFunc(steps, func(step Step) bool { return step.Baked && step.Name == packages.DownloadStep })
}

// dropSource takes away the files of a source that has been edited since the bake, unless
// someone has changed them. The modules only add, so the old would stay beside the new.
func dropSource(m module.Module) error {
	for path, digest := range readImage(Env{Root: os.DirFS("/")}).Sources[m.Name].Files {
		if text, err := os.ReadFile(path); err != nil || module.Digest(string(text)) != digest {
			continue
		}
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return UpdateImage(func(image *Image) { delete(image.Sources, m.Name) })
}
