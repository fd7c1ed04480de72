// Package busy owns the other work of a process, for a test that must pass beside it.
package busy

import (
	"os/exec"
	"sync"
	"testing"
)

// StartingPrograms starts programs without a pause until the test ends, as the steps of a boot may.
func StartingPrograms(t *testing.T) {
	var starters sync.WaitGroup
	t.Cleanup(starters.Wait)
	for range 8 {
		starters.Go(func() {
			for t.Context().Err() == nil {
				if err := exec.Command("/bin/true").Run(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
}
