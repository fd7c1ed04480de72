// Package userdata owns the keys of user-data and of the image's settings: their types
// and rules. It decodes what package layers has merged into one Config, and changes nothing.
//
// The struct tags of Config drive decoding, the warnings for unknown keys and
// the JSON Schema, so a new key is one line:
//
//	key:"name,older"  the key and its older spellings
//	key:"*"           the entry's key, in a mapping that is read as an ordered list
//	key:"..."         every key that no other field takes
//	default:"YAML"    the value when the key is absent or null
//	enum:"a|b"        the values allowed
//	is:"required"     also "short" (a bare scalar sets this field), "commas" (text
//	                  is split at commas), "words" (at white space), "line" (no
//	                  control characters), "vital" (a near miss of the key is an
//	                  error), "image" (user-data cannot set it), "bare" (null means
//	                  all defaults), "optional" (a boolean in place of text means
//	                  none), "unsupported" (a warning, unless it is off or the default,
//	                  which ends with the doc) and "ignored"
//	doc:"text"        the description that editors show
package userdata

import "go.yaml.in/yaml/v3"

// Config is everything that a machine is asked to be. Defaults are filled in
// and every older spelling is read as the current one.
type Config struct {
	AccountKeys
	SystemKeys
	StorageKeys
	SoftwareKeys
	WorkKeys
	ImageKeys
	ToolKeys
	PlatformKeys
	ReportKeys
	UnsupportedImageKeys

	Landfall Landfall `key:"landfall" is:"vital" doc:"The landfall key holds what cloud-config cannot say. Its lists merge with those of the image's settings by 'name'."`

	_ struct{} `is:"ignored" key:"version,migrate,syslog_fix_perms,def_log_file"`
	// These are dealt with before decoding, while the layers are merged.
	_ struct{} `is:"ignored" key:"merge_how,merge_type,rsyslog_filename,rsyslog_dir,add_apt_repo_match"`
	_ struct{} `is:"ignored" key:"apt_sources,apt_preserve_sources_list,apt_custom_sources_list"`
	_ struct{} `is:"ignored" key:"apt_mirror,apt_mirror_search,apt_mirror_search_dns"`
	_ struct{} `is:"ignored" key:"apt_proxy,apt_http_proxy,apt_https_proxy,apt_ftp_proxy"`

	// Scripts are in the order given. Vendors' scripts come first.
	Scripts   []Script
	Boothooks []Script
	// Frequencies maps a cloud-init module, spelled with underscores, to the
	// frequency that a module list gives it: PerBoot, PerInstance or PerOnce.
	Frequencies map[string]string
	Distro      Distro
	// Configured is set when there is any user-data, or settings in /etc/landfall.
	Configured bool
	// Partial is set when some source of configuration was not wholly read or
	// applied. What is missing may have turned a format off, so nothing may be
	// formatted or partitioned. PartialCause says what was left out.
	Partial      bool
	PartialCause string
	// Mistakes are the errors whose keys were left out, and whose modules must fail.
	Mistakes []Mistake
	// UserData and RawVendorData are as they came, for `cloud-init query`.
	UserData, RawVendorData []byte
	// SharedWarnings are those that cloud-init would give too. Only they make
	// `cloud-init status` degraded.
	SharedWarnings []string

	accounts []User
	written
}

// Frequencies of steps, scripts and modules.
const (
	PerInstance = "instance"
	PerBoot     = "boot"
	PerChange   = "change"
	PerVolume   = "volume"
	PerOnce     = "once"
)

// ImageKeys are the keys that mostly come from /etc/cloud.
type ImageKeys struct {
	SystemInfo     SystemInfo     `key:"system_info" doc:"The image's default user and mirrors."`
	Network        *yaml.Node     `key:"network" is:"image" doc:"Network configuration. Read from the image's settings only."`
	Datasource     map[string]any `key:"datasource" is:"image" doc:"Settings of each platform. Read from the image's settings only."`
	DatasourceList []string       `key:"datasource_list" is:"image,commas" doc:"The platforms to consider. Read from the image's settings only."`
	// NoVMwareCustomization is read only to warn, on VMware, of an image that counts on it.
	NoVMwareCustomization *bool      `key:"disable_vmware_customization" is:"image" doc:"VMware's guest customization is never read."`
	VendorData            VendorData `key:"vendor_data" doc:"Whether and how the platform's vendor-data is applied."`
	VendorData2           VendorData `key:"vendor_data2" doc:"The same for OpenStack's dynamic vendor-data."`

	// The module lists as written. Use Config.Frequencies and Config.ListsModule.
	InitModules   []Module `key:"cloud_init_modules" doc:"Modules of the early stage, each with an optional frequency."`
	ConfigModules []Module `key:"cloud_config_modules" doc:"Modules of the middle stage, each with an optional frequency."`
	FinalModules  []Module `key:"cloud_final_modules" doc:"Modules of the last stage, such as [scripts-user, always]."`
}

// SystemInfo describes the image.
type SystemInfo struct {
	// DefaultUser is as written. Use Config.Accounts.
	DefaultUser    *User           `key:"default_user"`
	Distro         string          `key:"distro"`
	SSHServiceName string          `key:"ssh_svcname"`
	NTPClient      string          `key:"ntp_client"`
	PackageMirrors []PackageMirror `key:"package_mirrors"`
	Network        struct {
		Renderers []string `key:"renderers"`

		// These choose cloud-init's tools for a network that Landfall leaves to the image's service.
		_ struct{} `is:"ignored" key:"activators,dhcp_client_priority"`
	} `key:"network"`
	Paths struct {
		_ struct{} `is:"unsupported" key:"cloud_dir" default:"/var/lib/cloud" doc:"the usual folder is used"`
		_ struct{} `is:"unsupported" key:"templates_dir" default:"/etc/cloud/templates" doc:"the usual folder is used"`
		_ struct{} `is:"unsupported" key:"run_dir" default:"/run/cloud-init" doc:"the usual folder is used"`
		_ struct{} `is:"ignored" key:"docs_dir,upstart_dir"`
	} `key:"paths"`

	_ struct{} `is:"unsupported" key:"rsyslog_svcname" default:"rsyslog" doc:"use rsyslog.service_reload_command"`
	_ struct{} `is:"unsupported" key:"disable_fallback_netcfg" doc:"use network: {config: disabled}"`
	UnsupportedAptKeys
}

// PackageMirror names the distribution's mirrors for some architectures.
type PackageMirror struct {
	Arches   []string `key:"arches"`
	Failsafe struct {
		Primary  string `key:"primary"`
		Security string `key:"security"`
	} `key:"failsafe"`
	Search struct {
		Primary  []string `key:"primary"`
		Security []string `key:"security"`
	} `key:"search"`
}

// VendorData says how vendor-data is treated.
type VendorData struct {
	Enabled bool `key:"enabled" default:"true"`
	// Prefix goes before the path of each vendor script when it is run.
	Prefix []string `key:"prefix"`
}

// Module is an entry of a module list.
type Module struct {
	Name string
	// Per is empty where the module keeps its own frequency.
	Per string
}

// Command is a shell script or a program with its arguments, never both.
type Command struct {
	Script string
	Argv   []string
}

// IsZero reports whether there is nothing to run.
func (c Command) IsZero() bool { return c.Script == "" && len(c.Argv) == 0 }

// Settings is a mapping of free keys, in the order written.
type Settings []Setting

// Setting is one entry of Settings.
type Setting struct {
	Key string
	// Value is nil, a bool, a string (numbers too, as written), a []string or Settings.
	Value any
}
