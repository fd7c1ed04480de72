package platform

import (
	"fmt"
	"os"
)

// Last returns the last good copy of the platform's data, or nil. It asks nobody.
func Last(stateDir string) (*Data, error) {
	last, err := loadSaved(stateDir)
	if last == nil || err != nil {
		return nil, err
	}
	return last.data(), nil
}

// LastInclude returns the last good copy of an #include.
func LastInclude(stateDir, address string) ([]byte, error) {
	body, err := os.ReadFile(newSession(Options{StateDir: stateDir}).includePath(address))
	if err != nil {
		return nil, fmt.Errorf("no boot has left a copy of it: %w", err)
	}
	return body, nil
}
