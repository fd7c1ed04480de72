package uplink

import (
	"slices"
	"testing"
)

func TestOnlyANewAddressIsWritten(t *testing.T) {
	dir := t.TempDir()
	var known knownControllers
	for _, step := range []struct {
		ca, worked              string
		announced, held, onDisk []string
	}{
		{"ca", "a", []string{"a", "b"}, []string{"a", "a", "b"}, []string{"a", "a", "b"}},
		{"ca", "b", []string{"b"}, []string{"b", "a", "b"}, []string{"a", "a", "b"}},
		{"ca", "b", []string{"b", "c"}, []string{"b", "a", "b", "c"}, []string{"b", "a", "b", "c"}},
		{"other", "b", nil, []string{"b"}, []string{"b"}},
	} {
		if err := known.learn(dir, step.ca, step.worked, step.announced); err != nil {
			t.Fatal(err)
		}
		saved := readKnown(dir)
		if held, onDisk := known.addresses(step.ca), saved.addresses(step.ca); !slices.Equal(held, step.held) || !slices.Equal(onDisk, step.onDisk) {
			t.Errorf("after %+v it holds %v, and the file %v", step, held, onDisk)
		}
	}
}
