package cloudinit

import (
	"bytes"
	"os"
	"path"
)

// Edited reports whether an instance last had other user-data. Call it before Begin.
func Edited(instanceID string, userData []byte) bool {
	last, err := os.ReadFile(path.Join(instanceDir(instanceID), path.Base(userDataFile)))
	return err == nil && !bytes.Equal(last, userData)
}
