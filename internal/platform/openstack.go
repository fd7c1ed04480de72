package platform

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"time"

	"github.com/landfall-agent/landfall/internal/network"
)

func openStack() source {
	return source{name: "openstack", detect: onOpenStack, read: readOpenStack}
}

func onOpenStack(m *machine) bool {
	nova := []string{"OpenStack Nova", "OpenStack Compute"}
	tags := append([]string{"OpenTelekomCloud", "SAP CCloud VM", "HUAWEICLOUD", "Samsung Cloud Platform"}, nova...)
	return slices.Contains(nova, m.dmi("product_name")) || slices.Contains(tags, m.dmi("chassis_asset_tag"))
}

func readOpenStack(ctx context.Context, s *session) (*result, error) {
	c := s.connect(ctx, service{base: linkLocal, alternates: []string{linkLocal6}})
	r, err := s.readOpenStackTree(func(name string) ([]byte, error) { return c.get(ctx, "/"+name) })
	if err != nil {
		return nil, err
	}
	if s.turnedOff("apply_network_config") {
		r.network, r.networkErr = nil, nil
	}
	// Only templates use this tree, and a cloud need not serve it, so it must not hold the boot.
	if c.giveUp.IsZero() {
		c.giveUp = time.Now().Add(defaultMaxWait)
	}
	meta, err := (&ec2Crawler{client: c}).crawl(ctx, "/latest/meta-data/")
	if err != nil && !isMissing(err) {
		s.warn("platform_unreadable", "openstack: %v; ds.ec2_metadata is not up to date", err)
		if last := s.lastOf(r.Instance.ID); last != nil {
			meta = asTree(last.Meta[ec2MetadataKey])
		}
	}
	r.setEC2Metadata(meta)
	return r, ctx.Err()
}

// ec2MetadataKey is where templates find OpenStack's imitation of EC2's metadata.
const ec2MetadataKey = "ec2_metadata"

func (r *result) setEC2Metadata(meta tree) {
	if len(meta) > 0 {
		r.Instance.Meta[ec2MetadataKey] = meta
	}
}

// readOpenStackTree reads the files that a config drive and the metadata service share.
func (s *session) readOpenStackTree(read folder) (*result, error) {
	dir := "openstack/2018-08-27/"
	text, err := read(dir + "meta_data.json")
	if isMissing(err) {
		dir = "openstack/latest/"
		text, err = read(dir + "meta_data.json")
	}
	if isMissing(err) {
		return nil, errors.New("there is no " + dir + "meta_data.json")
	}
	if err != nil {
		return nil, err
	}
	meta, err := decodeTree("meta_data.json", text)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for _, name := range []string{"user_data", "vendor_data.json", "vendor_data2.json", "network_data.json"} {
		if files[name], err = read(dir + name); err != nil && !isMissing(err) {
			return nil, err
		}
	}

	r := &result{}
	r.Instance.ID, r.Instance.Zone = meta.text("uuid"), meta.text("availability_zone")
	r.Instance.Hostname = cmp.Or(meta.text("hostname"), meta.text("local_hostname"))
	r.Instance.SSHKeys = meta.lines("public_keys")
	r.UserData = files["user_data"]
	for _, name := range []string{"vendor_data.json", "vendor_data2.json"} {
		value, err := decodeValue(name, files[name])
		if err != nil {
			return nil, err
		}
		r.addVendorData(value)
	}
	meta.take("admin_pass")
	meta.take("random_seed")
	r.setMeta(meta)
	r.Instance.Meta["network_json"], _ = decodeValue("", files["network_data.json"])

	r.network, r.networkErr = network.Parse("network_data.json", files["network_data.json"])
	if legacy := meta.text("network_config", "content_path"); legacy != "" && r.network == nil && r.networkErr == nil {
		name := path.Join("openstack", legacy)
		if text, err = read(name); err != nil {
			return nil, err
		}
		r.network, r.networkErr = network.ParseInterfaces(name, text)
	}
	if len(meta.trees("files")) > 0 {
		s.warn("platform_unsupported", "the files that the platform injects are not written: use write_files")
	}
	return r, nil
}
