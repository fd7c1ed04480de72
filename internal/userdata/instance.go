package userdata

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

// InstanceData returns the tree that templates and `cloud-init query` see.
func InstanceData(instance Instance, distro Distro) map[string]any {
	return map[string]any{"v1": map[string]any{"instance_id": instance.ID, "distro": distro.ID}, "ds": instance.Meta}
}
