package userdata

import (
	"errors"
	"slices"

	"github.com/landfall-agent/landfall/internal/graph"
	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// The names that after takes besides those of steps. AfterPackages is a lock too.
const (
	AfterPackages    = "packages"
	AfterCloudConfig = "cloud-config"
)

// Prerequisites is what an entry of landfall.steps follows.
type Prerequisites struct {
	Steps                 []string
	Packages, CloudConfig bool
}

// Names returns the prerequisites as after would name them.
func (p Prerequisites) Names() (names []string) {
	if p.CloudConfig {
		names = append(names, AfterCloudConfig)
	} else if p.Packages {
		names = append(names, AfterPackages)
	}
	return append(names, p.Steps...)
}

// Order returns what each of steps follows directly. Names that no step has are left out.
func Order(steps []Step) []Prerequisites {
	exists := map[string]bool{}
	for _, step := range steps {
		exists[step.Name] = true
	}
	all := make([]Prerequisites, len(steps))
	// above is the steps so far, without those that one of the others follows anyway.
	var above []string
	for i, step := range steps {
		if step.After == nil {
			all[i] = Prerequisites{Steps: slices.Clone(above), CloudConfig: true}
		} else {
			all[i] = Prerequisites{Packages: slices.Contains(*step.After, AfterPackages), CloudConfig: slices.Contains(*step.After, AfterCloudConfig)}
			for _, name := range *step.After {
				// A step may be named packages too. Others then follow both.
				if exists[name] && (name != step.Name || !isPhase(name)) {
					all[i].Steps = append(all[i].Steps, name)
				}
			}
		}
		if !step.Background && step.After == nil {
			above = []string{step.Name}
		} else if !step.Background {
			above = append(above, step.Name)
		}
	}
	return all
}

func isPhase(name string) bool { return name == AfterPackages || name == AfterCloudConfig }

func (s *Step) finish(d *decoder) {
	s.Job.finish(d)
	if s.Lock != "" {
		d.checkName(&s.Lock)
	}
	if s.Per == PerImage && s.Volume != "" {
		d.refuse(d.places[&s.Volume], yamltree.CodeBadValue, "a step with per: image has no volume; remove this key, or use per: volume")
	}
}

// checkCircles reports steps that wait for each other.
func checkCircles(d *decoder, steps []Step) {
	var nodes []graph.Node
	for i, follows := range Order(steps) {
		nodes = append(nodes, graph.Node{Name: steps[i].Name, Needs: follows.Steps})
	}
	_, err := graph.New(nodes)
	circle, found := errors.AsType[*graph.CircleError](err)
	if !found {
		return
	}
	var at yamltree.Place
	hint := ""
	for _, step := range slices.Backward(steps) {
		if !slices.Contains(circle.Names, step.Name) {
			continue
		}
		if step.After == nil {
			hint = "; " + step.Name + " has no after, and so follows every step above it"
		} else if j := slices.IndexFunc(*step.After, func(name string) bool { return slices.Contains(circle.Names, name) }); j >= 0 {
			at = d.places[&(*step.After)[j]]
		}
	}
	d.refuse(at, yamltree.CodeBadValue, "makes a circle: %s%s", yamltree.Brief(circle.Error()), hint)
}

// checkAfter reports what the added steps name and cannot follow.
func checkAfter(d *decoder, added, all []Step) {
	names, per := []string{AfterPackages, AfterCloudConfig}, map[string]string{}
	for _, step := range all {
		names, per[step.Name] = append(names, step.Name), step.Per
	}
	for _, step := range added {
		if step.After == nil {
			continue
		}
		for j, name := range *step.After {
			at := d.places[&(*step.After)[j]]
			switch frequency, exists := per[name]; {
			case isPhase(name):
			case !exists:
				d.refuse(at, yamltree.CodeUnknownName, "no step is named %s; after takes the names of landfall.steps, packages and cloud-config%s", yamltree.Brief(name), yamltree.DidYouMean(name, names))
			case step.Per == PerImage && frequency != PerImage:
				d.refuse(at, yamltree.CodeBadValue, "a step with per: image cannot follow %s, which a bake does not run; give both per: image, or neither", name)
			}
		}
	}
}
