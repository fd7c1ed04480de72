package userdata

import (
	"slices"
	"strings"
)

// sharedWarnings returns the warnings that cloud-init is sure to give as well.
func sharedWarnings(r *report) []string {
	var shared []string
	for _, e := range r.entries {
		top, _, _ := strings.Cut(e.Key, ".")
		unchecked := slices.Contains([]string{"landfall", "system_info", "ssh", "vendor_data2"}, top)
		same := e.Code == codeUnknownKey && !unchecked || e.Code == codeUnknownFormat || e.Code == codeTemplate
		if same && e.Severity == Warning && e.origin == fromUser {
			shared = append(shared, e.Text())
		}
	}
	return shared
}
