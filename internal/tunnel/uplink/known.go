package uplink

import (
	"path/filepath"
	"slices"

	"github.com/landfall-agent/landfall/internal/durable"
)

const (
	knownFile    = "controllers.json"
	maxWorked    = 4
	maxAnnounced = 16
)

// knownControllers is where to look when DNS fails.
type knownControllers struct {
	Version int `json:"version"`
	// CA says whose addresses these are.
	CA string `json:"ca"`
	// Worked has the latest first.
	Worked    []string `json:"worked"`
	Announced []string `json:"announced"`
}

// readKnown takes a file that it cannot use for an empty list.
func readKnown(dir string) knownControllers {
	known, _ := durable.Load[knownControllers](filepath.Join(dir, knownFile), stateVersion)
	return known
}

func (k *knownControllers) addresses(ca string) []string {
	if k.CA != ca {
		return nil
	}
	return slices.Concat(k.Worked, k.Announced)
}

// learn notes an address that worked. An empty announcement replaces nothing.
func (k *knownControllers) learn(dir, ca, worked string, announced []string) error {
	next := knownControllers{Version: stateVersion, CA: ca, Worked: []string{worked}}
	if k.CA == ca {
		next.Announced = k.Announced
		for _, address := range k.Worked {
			if address != worked && len(next.Worked) < maxWorked {
				next.Worked = append(next.Worked, address)
			}
		}
	}
	if len(announced) > 0 {
		next.Announced = announced[:min(len(announced), maxAnnounced)]
	}
	// Only a new address is worth a flush of the disk, which a whole fleet would do at once.
	had := k.addresses(ca)
	news := slices.ContainsFunc(next.addresses(ca), func(address string) bool { return !slices.Contains(had, address) })
	if *k = next; !news {
		return nil
	}
	return writeState(dir, knownFile, next)
}
