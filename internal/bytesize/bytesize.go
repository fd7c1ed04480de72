// Package bytesize owns how a number of bytes is shown to a person.
package bytesize

import (
	"fmt"
	"strings"
)

// Text returns a size in binary units, such as "20 GiB" or "1.5 MiB".
func Text(bytes int64) string {
	size, units := float64(bytes), []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for size >= 1024 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", size), ".0") + " " + units[0]
}
