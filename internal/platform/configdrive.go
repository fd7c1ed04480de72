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
		if r, err = s.readOpenStackTree(files); err != nil {
			return err
		}
		const name = "ec2/latest/meta-data.json"
		var meta tree
		text, unread := files(name)
		if unread == nil {
			meta, unread = decodeTree(name, text)
		}
		if unread != nil && !isMissing(unread) {
			s.warn("metadata_invalid", "ds.ec2_metadata is left out: %v", unread)
		}
		r.setEC2Metadata(meta)
		return nil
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
