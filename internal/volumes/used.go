package volumes

import "os"

// MarkUsed keeps `overwrite: true` from acting again on an instance whose journal is about
// to be removed. Without an id, that holds for whichever instance boots next. No Manager
// may be running.
func MarkUsed(stateDir, instanceID string) error {
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return err
	}
	return loadState(stateDir).edit(func(s *stored) { s.Instance, s.Lost = instanceID, true })
}
