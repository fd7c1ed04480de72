package platform

import (
	"context"
	"fmt"
)

const (
	configDriveName  = "configdrive"
	configDriveLabel = "config-2"
)

func configDrive() source { return source{name: configDriveName, read: readConfigDrive} }

func readConfigDrive(_ context.Context, s *session) (*result, error) {
	var r *result
	read := func(files folder) (err error) {
		r, err = s.readOpenStackTree(files)
		return err
	}
	for _, dir := range []string{"/config-drive", "/var/lib/cloud/seed/config_drive"} {
		if !s.machine.has(dir + "/openstack") {
			continue
		}
		if err := read(s.machine.folder(dir)); err != nil {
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
