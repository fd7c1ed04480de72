package userdata

import (
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// sharedWarnings returns the warnings that cloud-init is sure to give as well.
func sharedWarnings(r *yamltree.Report) []string {
	var shared []string
	for _, e := range r.Entries {
		top, _, _ := strings.Cut(e.Key, ".")
		unchecked := slices.Contains([]string{"landfall", "system_info", "ssh", "vendor_data2"}, top)
		same := e.Code == yamltree.CodeUnknownKey && !unchecked || e.Code == yamltree.CodeUnknownFormat || e.Code == yamltree.CodeTemplate
		if same && e.Severity == Warning && e.Origin == yamltree.FromUser {
			shared = append(shared, e.Text())
		}
	}
	return shared
}
