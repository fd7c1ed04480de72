package platform

import (
	"context"
	"fmt"
	"io/fs"
	"os"
)

const (
	configDriveName  = "configdrive"
	configDriveLabel = "config-2"
)

func configDrive() source { return source{name: configDriveName, read: readConfigDrive} }

func readConfigDrive(_ context.Context, s *session) (*result, error) {
	var r *result
	read := func(folder fs.FS) (err error) {
		r, err = s.readOpenStackTree(func(name string) ([]byte, error) { return readFile(folder, name) })
		return err
	}
	for _, dir := range []string{"/config-drive", "/var/lib/cloud/seed/config_drive"} {
		if !s.machine.has(dir + "/openstack") {
			continue
		}
		if err := read(os.DirFS(s.machine.root + dir)); err != nil {
			return nil, fmt.Errorf("%s: %w", dir, err)
		}
		return r, nil
	}
	found, err := s.readDrives(configDriveLabel, read)
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, errAbsent
	}
	r.onDrive = true
	return r, nil
}
