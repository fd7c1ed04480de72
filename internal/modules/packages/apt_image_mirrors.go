package packages

import (
	"context"
	"regexp"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// followsImageMirrors reports whether each new instance is pointed at the image's package_mirrors, as
// on Ubuntu. Its derivatives have release names of their own, and a machine without a platform is no instance.
func followsImageMirrors(p *module.Planner) bool {
	return p.Distro.ID == "ubuntu" && len(p.SystemInfo.PackageMirrors) > 0 && p.Env.Instance.ID != ""
}

// searchMirrors returns the first of package_mirrors' templates whose host has an address.
func searchMirrors(ctx context.Context, templates []string, instance userdata.Instance) string {
	for _, candidate := range mirrorCandidates(templates, instance) {
		if resolves(ctx, candidate) {
			return candidate
		}
	}
	return ""
}

// mirrorCandidates fills in the templates, and leaves out those that name what the platform does not give.
func mirrorCandidates(templates []string, instance userdata.Instance) (candidates []string) {
	values := map[string]string{"availability_zone": instance.Zone, "region": instance.Region}
	if instance.Platform == "ec2" && regexp.MustCompile(`^[a-z]{2}(-[a-z]+)+-\d[a-z]$`).MatchString(instance.Zone) {
		values["ec2_region"] = instance.Zone[:len(instance.Zone)-1]
	}
	notInHostName := regexp.MustCompile(`[^A-Za-z0-9.-]`)
	for _, text := range templates {
		for name, value := range values {
			if value = strings.Trim(notInHostName.ReplaceAllString(value, "-"), "-."); value != "" {
				text = strings.ReplaceAll(text, "%("+name+")s", value)
			}
		}
		if !strings.Contains(text, "%(") {
			candidates = append(candidates, text)
		}
	}
	return candidates
}
