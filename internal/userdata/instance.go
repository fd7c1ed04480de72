package userdata

import (
	"cmp"
	"encoding/json"
	"maps"
	"runtime"
	"strings"
	"unicode"
)

// Instance is what the platform says about the machine.
type Instance struct {
	Platform string
	ID       string
	Hostname string
	Region   string
	Zone     string
	SSHKeys  []string
	// Meta is the "ds" of templates: Meta["meta_data"] is the platform's own tree.
	Meta map[string]any
}

// InstanceData returns the content of cloud-init's instance-data.json, as
// encoding/json reads it with UseNumber.
func InstanceData(instance Instance, distro Distro) map[string]any {
	platform, cloudName := instance.Platform, instance.Platform
	switch platform {
	case "ec2":
		cloudName = "aws"
	case "nocloud":
		cloudName = "unknown"
	case "configdrive":
		platform, cloudName = "openstack", "unknown"
	}
	// The name becomes part of a file's.
	ds := asJSON(instance.Meta)
	meta, _ := ds["meta_data"].(map[string]any)
	if name, _ := meta["cloud-name"].(string); name != "" && len(name) <= 64 && !strings.ContainsFunc(name, func(r rune) bool { return r == '/' || unicode.IsControl(r) }) {
		cloudName = strings.ToLower(name)
	}
	cloudID := cloudName
	if cloudName == "unknown" {
		cloudID = platform
	}
	machine := cmp.Or(map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH], runtime.GOARCH)
	hostname, _, _ := strings.Cut(instance.Hostname, ".")
	v1 := map[string]any{
		"instance_id": instance.ID, "local_hostname": hostname,
		"region": orNull(instance.Region), "availability_zone": orNull(instance.Zone),
		"cloud_name": cloudName, "cloud_id": cloudID, "platform": platform, "subplatform": "unknown",
		"distro": distro.ID, "distro_version": distro.Version, "distro_release": distro.Codename, "variant": distro.variant(),
		"machine": machine, "kernel_release": distro.Kernel, "system_platform": "Linux-" + distro.Kernel + "-" + machine,
		"public_ssh_keys": append([]string{}, instance.SSHKeys...),
	}
	for _, key := range []string{"instance_id", "local_hostname", "availability_zone", "cloud_name"} {
		v1[strings.ReplaceAll(key, "_", "-")] = v1[key]
	}
	if ds["meta_data"] == nil {
		ds["meta_data"] = map[string]any{"instance-id": instance.ID, "local-hostname": instance.Hostname}
	}
	return map[string]any{"v1": asJSON(v1), "ds": ds}
}

func orNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}

func (d Distro) variant() string {
	switch {
	case d.Is("ubuntu"):
		return "ubuntu"
	case d.Is("suse"):
		return "suse"
	}
	return d.ID
}

// asJSON copies a tree into JSON's few types, leaving out what JSON cannot hold.
func asJSON(tree map[string]any) map[string]any {
	plain := map[string]any{}
	for key, value := range tree {
		data, err := json.Marshal(value)
		if err != nil {
			continue
		}
		decoder := json.NewDecoder(strings.NewReader(string(data)))
		decoder.UseNumber()
		var copied any
		if decoder.Decode(&copied) == nil {
			plain[key] = copied
		}
	}
	return plain
}

// TemplateNames returns instance data as templates see it: the keys of v1 are
// at the top too, and a key with dashes or dots has a twin with underscores.
func TemplateNames(data map[string]any) map[string]any {
	names := withAliases(data)
	if v1, ok := names["v1"].(map[string]any); ok {
		maps.Copy(names, v1)
	}
	return names
}

// Alias is the spelling of a key of instance data that can follow a dot.
func Alias(key string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("-./:", r) {
			return '_'
		}
		return r
	}, key)
}

func withAliases(tree map[string]any) map[string]any {
	result := make(map[string]any, len(tree))
	for key, value := range tree {
		if child, ok := value.(map[string]any); ok {
			value = withAliases(child)
		}
		result[key] = value
		if _, taken := tree[Alias(key)]; !taken {
			result[Alias(key)] = value
		}
	}
	return result
}
