package modules

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/graph"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/packages"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Lender lets a bake have what its image must not keep.
type Lender interface {
	// Lend calls do, and at the end of the bake takes back what that wrote at or under paths.
	Lend(paths []string, do func() error) error
	// LendAccounts is Lend for the users and groups that do makes.
	LendAccounts(do func() error) error
	// Watch calls do, and returns the content of each file that it has made under paths.
	Watch(paths []string, do func() error) (map[string]string, error)
}

// Bake is the part of a boot whose results hold for the image.
type Bake struct {
	*graph.Graph
	// Steps has a step for each node, or none if the image has everything.
	Steps []Step
	// Notes say what is not done, and why.
	Notes []string
}

// BakeInput is what a bake is planned from.
type BakeInput struct {
	// Config loses its passwords. Elsewhere is the same user-data as another instance
	// would read it, which shows what its templates make of the instance.
	Config, Elsewhere *userdata.Config
	// Env has no volumes.
	Env    Env
	Lender Lender
	// Has reports whether the image has a step with per: image.
	Has func(bootstrap.Step) bool
}

type bakePlanner struct {
	BakeInput
	p, elsewhere *module.Planner
	image        Image
	// steps is the work by name, and lent those of its steps that only serve the others.
	steps map[string]Step
	lent  map[string]bool
	notes []string
}

// PlanBake returns what a bake does of a configuration, in the order that a boot has.
func PlanBake(in BakeInput) (*Bake, error) {
	withoutPasswords(in.Config, in.Env)
	in.Config.WriteFiles = slices.DeleteFunc(slices.Clone(in.Config.WriteFiles), func(f userdata.WriteFile) bool {
		return slices.ContainsFunc([]string{"/proc", "/sys", "/dev"}, func(dir string) bool { return module.IsUnder(f.Path, dir) })
	})
	b := &bakePlanner{
		BakeInput: in, p: newPlanner(in.Config, in.Env), elsewhere: newPlanner(in.Elsewhere, in.Env),
		image: readImage(in.Env), steps: map[string]Step{}, lent: map[string]bool{},
	}
	boot := PlanBoot(in.Config, in.Env, Ready)
	b.addImageSteps(boot)
	stepsDue := len(b.steps) > 0
	sources := b.addSources()
	b.addPackages(stepsDue)
	if len(b.steps) == len(b.lent) {
		return &Bake{Notes: b.notes}, nil
	}
	b.addLoans(boot)

	bake := &Bake{Notes: b.notes}
	nodes := boot.Only(func(i int) bool { return boot.Nodes[i].Kind == StepNode && b.steps[boot.Nodes[i].Name].Run != nil })
	for i, node := range nodes {
		step := b.steps[node.Name]
		if step.Own {
			// Or what it writes beside a repository's files would be taken for theirs.
			nodes[i].After = slices.Concat(node.After, sources)
		}
		bake.Steps = append(bake.Steps, step)
	}
	var err error
	bake.Graph, err = graph.New(nodes)
	return bake, err
}

func (b *bakePlanner) note(format string, args ...any) {
	b.notes = append(b.notes, fmt.Sprintf(format, args...))
}

// add takes up a built-in step. The image's record is what says that it is done.
func (b *bakePlanner) add(step Step, lent bool) {
	step.Per, step.Baked = bootstrap.PerBoot, false
	if lent {
		step.Summary += ", for the bake only"
		b.lent[step.Name] = true
	}
	b.steps[step.Name] = step
}

// withoutPasswords leaves the accounts nothing to log in with, and those that the image has as they are.
func withoutPasswords(config *userdata.Config, env Env) {
	users := config.Accounts()
	for i := range users {
		users[i].Passwd, users[i].HashedPasswd, users[i].PlainTextPasswd, users[i].LockPasswd = "", "", "", false
	}
	for i, group := range config.Groups {
		config.Groups[i].Members = slices.DeleteFunc(group.Members, func(name string) bool { return module.HasLocalUser(env.Root, name) })
	}
}

func (b *bakePlanner) addImageSteps(boot *Boot) {
	texts := map[string]string{}
	for _, step := range Plan(b.Elsewhere, b.Env) {
		texts[step.Name] = step.Text
	}
	left := map[string]string{}
	for _, step := range boot.Steps() {
		switch name := strings.TrimPrefix(step.Name, "cloud-config/"); {
		case step.Per != bootstrap.PerImage || step.Name == PackagesStep || isSource(module.Module{Name: name}):
		case !step.Own && !step.Script && name != "locale" && name != "timezone":
			left[step.Name] = "it belongs to an instance"
		case boot.hasSecrets(step.Name):
			left[step.Name] = "it has secrets, which an image must not hold"
		case texts[step.Name] != step.Text:
			left[step.Name] = "a template fills it in for each instance"
		case b.Has(step.Step):
			b.note("%s: the image has done it", step.Name)
		default:
			b.steps[step.Name] = step
		}
	}
	order := userdata.Order(b.Config.Landfall.Steps)
	for more := true; more; {
		more = false
		for i, entry := range b.Config.Landfall.Steps {
			j := slices.IndexFunc(order[i].Steps, func(name string) bool { return left[name] != "" })
			if _, due := b.steps[entry.Name]; due && j >= 0 {
				left[entry.Name], more = "it follows "+order[i].Steps[j], true
				delete(b.steps, entry.Name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(left)) {
		b.note("%s is left to the boot: %s", name, left[name])
	}
}

func stretchOf(m module.Module) stretch {
	return table[slices.IndexFunc(table, func(s stretch) bool {
		return slices.ContainsFunc(s.modules, func(row module.Module) bool { return row.Name == m.Name })
	})]
}

// runAll runs steps as parts of another.
func runAll(ctx context.Context, task *bootstrap.Task, steps []Step) error {
	for _, step := range steps {
		if err := step.Run(ctx, task); err != nil {
			return err
		}
	}
	return nil
}

// addSources returns the names of the steps.
func (b *bakePlanner) addSources() (names []string) {
	public, private := splitSources(b.p)
	for _, m := range repositoryModules {
		s := stretchOf(m)
		whole, lent, kept := moduleSteps(b.p, s, m), moduleSteps(private, s, m), moduleSteps(public, s, m)
		if len(whole) == 0 {
			continue
		}
		step, digest, baked := whole[0], sourceDigest(b.p, m), b.image.hasSource(b.p, m)
		if digest != sourceDigest(b.elsewhere, m) {
			b.note("%s is left to the boot: a template fills it in for each instance", step.Name)
			continue
		} else if baked && len(lent) == 0 {
			b.note("%s: the image has done it", step.Name)
			continue
		}
		step.Run = func(ctx context.Context, task *bootstrap.Task) error {
			if !baked {
				if err := dropSource(m); err != nil {
					return err
				}
			}
			// What is lent comes first, for its proxies.
			if err := b.Lender.Lend(append(sourceDirs(b.p), debconfPasswordsFile), func() error { return runAll(ctx, task, lent) }); err != nil || baked {
				return err
			}
			made, err := b.Lender.Watch(sourceDirs(b.p), func() error { return runAll(ctx, task, kept) })
			if err != nil {
				return err
			}
			for path, text := range made {
				made[path] = module.Digest(text)
			}
			return UpdateImage(func(image *Image) { image.Sources[m.Name] = imageSource{Digest: digest, Files: made} })
		}
		b.add(step, baked)
		names = append(names, step.Name)
	}
	return names
}

func (b *bakePlanner) addPackages(stepsDue bool) {
	lacking := b.image.lacking(b.Config.Packages)
	if had := len(b.Config.Packages) - len(lacking); had > 0 {
		b.note("%s: the image has %s", PackagesStep, module.Counted(had, "package of the list", "packages of the list"))
	}
	wanted := slices.DeleteFunc(slices.Clone(lacking), func(pkg userdata.Package) bool {
		return pkg.Manager == "snap" || !slices.Contains(b.Elsewhere.Packages, pkg)
	})
	if left := len(lacking) - len(wanted); left > 0 {
		b.note("%s left to the boot, as a snap or filled in by a template", module.Counted(left, "package is", "packages are"))
	}
	if b.Config.UbuntuPro != nil || b.Config.RHSubscription != nil {
		b.note("the subscription is left to the boot: it belongs to an instance")
	}
	p := changed(b.p, func(c *userdata.Config) {
		// Steps may count on the lists being there.
		c.PackageUpdate = stepsDue && (c.PackageUpdate || c.PackageUpgrade) || !b.image.hasLists(b.p) && b.steps["cloud-config/"+packages.Apt.Name].Run != nil
		c.Packages, c.PackageUpgrade, c.RebootIfRequired = wanted, false, false
	})
	for _, step := range moduleSteps(p, stretchOf(packages.Packages), packages.Packages) {
		if step.Name != PackagesStep {
			continue
		}
		install := step.Run
		step.Run = func(ctx context.Context, task *bootstrap.Task) error {
			if err := install(ctx, task); err != nil {
				return err
			}
			return UpdateImage(func(image *Image) {
				image.Packages = append(image.Packages, module.Mapped(wanted, func(pkg userdata.Package) string { return module.Fingerprint(pkg) })...)
			})
		}
		b.add(step, false)
	}
}

// addLoans adds the accounts and the files, which the packages and the steps may need.
func (b *bakePlanner) addLoans(boot *Boot) {
	for _, step := range boot.Steps() {
		run := step.Run
		switch {
		case step.Name == usersStep:
			step.Run = func(ctx context.Context, task *bootstrap.Task) error {
				return b.Lender.LendAccounts(func() error { return run(ctx, task) })
			}
		case strings.HasPrefix(step.Name, "cloud-config/write_files"):
			step.Run = func(ctx context.Context, task *bootstrap.Task) error {
				var paths []string
				for _, file := range b.Config.WriteFiles {
					if place, err := module.LiveMachine(b.Env).Locate(file.Path); err == nil { // or else the step fails too
						paths = append(paths, place.Path(place.Name))
						place.Close()
					}
				}
				return b.Lender.Lend(paths, func() error { return run(ctx, task) })
			}
		default:
			continue
		}
		b.add(step, true)
	}
}
