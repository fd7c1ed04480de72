// Package scripts owns the modules that run the user's commands and scripts.
package scripts

import (
	"context"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/landfall-agent/landfall/internal/modules/files"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/shell"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Boothooks runs the boothooks in every boot.
var Boothooks = module.Module{Name: "boothooks", Plan: planBoothooks}

// BootCmd runs bootcmd in every boot.
var BootCmd = module.Module{Name: "bootcmd", List: module.InitList, Keys: "bootcmd", Plan: planBootCmd}

// Vendor runs the vendor's scripts.
var Vendor = module.Module{Name: "scripts_vendor", List: module.FinalList, Plan: planVendorScripts}

// PerOnce runs the scripts that are for once in the life of the disk.
var PerOnce = module.Module{Name: "scripts_per_once", List: module.FinalList, Plan: planScriptsPer(userdata.PerOnce)}

// PerBoot runs the scripts that are for every boot.
var PerBoot = module.Module{Name: "scripts_per_boot", List: module.FinalList, Plan: planScriptsPer(userdata.PerBoot)}

// PerInstance runs the scripts that are for every instance.
var PerInstance = module.Module{
	Name: "scripts_per_instance",
	List: module.FinalList,
	Plan: planScriptsPer(userdata.PerInstance),
}

// User runs the user's scripts and runcmd.
var User = module.Module{Name: "scripts_user", List: module.FinalList, Keys: "runcmd", Plan: planUserScripts}

// RunCmd has no work of its own: User runs its entries.
var RunCmd = module.Module{Name: "runcmd", List: module.ConfigList, Keys: "runcmd"}

func planBoothooks(p *module.Planner) []module.Job {
	return module.Mapped(p.Boothooks, func(hook userdata.Script) module.Job {
		name := hook.Name
		if hook.Vendor {
			name = "vendor/" + name
		}
		program := program{Script: shell.Script{Text: hook.Content}, path: module.InstanceDir + "/boothooks/" + name, env: earlyEnv(p)}
		return program.job("boothook/"+name, userdata.PerBoot, "run a boothook")
	})
}

func planBootCmd(p *module.Planner) []module.Job {
	if len(p.BootCmd) == 0 {
		return nil
	}
	program := program{Script: shell.Join(p.BootCmd), key: "bootcmd", path: module.InstanceDir + "/bootcmd", env: earlyEnv(p)}
	return []module.Job{program.job("cloud-config/bootcmd", userdata.PerBoot, "run "+module.Counted(len(p.BootCmd), "entry", "entries"))}
}

func earlyEnv(p *module.Planner) []string { return []string{"INSTANCE_ID=" + p.Env.Instance.ID} }

// planUserScripts runs runcmd among the user's scripts, in the order of their
// names, as cloud-init does.
func planUserScripts(p *module.Planner) []module.Job {
	jobs := map[string]module.Job{}
	for _, script := range p.Scripts {
		if script.Per == "" && !script.Vendor {
			program := program{Script: shell.Script{Text: script.Content}, path: module.InstanceDir + "/scripts/" + script.Name}
			jobs[script.Name] = program.job("script/"+script.Name, userdata.PerInstance, "run a script")
		}
	}
	if len(p.RunCmd) > 0 && !p.Omitted["runcmd"] {
		name := "runcmd"
		for jobs[name].Run != nil {
			name += "_" // a script of the user's has the name
		}
		program := program{Script: shell.Join(p.RunCmd), key: "runcmd", path: module.InstanceDir + "/scripts/" + name}
		jobs[name] = program.job("cloud-config/runcmd", userdata.PerInstance, "run "+module.Counted(len(p.RunCmd), "entry", "entries"))
	}
	return inNameOrder(jobs)
}

func planVendorScripts(p *module.Planner) []module.Job {
	jobs := map[string]module.Job{}
	for _, script := range p.Scripts {
		if script.Per == "" && script.Vendor {
			program := program{Script: shell.Script{Text: script.Content}, path: module.InstanceDir + "/scripts/vendor/" + script.Name, prefix: p.VendorData.Prefix}
			jobs[script.Name] = program.job("script/vendor/"+script.Name, userdata.PerInstance, "run a vendor's script")
		}
	}
	return inNameOrder(jobs)
}

// planScriptsPer runs what is in /var/lib/cloud/scripts/per-*, or is about to be:
// write_files and MIME parts put scripts there during the boot.
func planScriptsPer(per string) func(*module.Planner) []module.Job {
	dir := "/var/lib/cloud/scripts/per-" + per
	return func(p *module.Planner) []module.Job {
		texts := executables(p.Env.Root, dir)
		for _, file := range files.Merged(p.WriteFiles) {
			if path.Dir(file.Path) == dir && file.Permissions&0o111 != 0 {
				texts[path.Base(file.Path)] = module.Fingerprint(file)
			}
		}
		jobs := map[string]module.Job{}
		for name, text := range texts {
			file := dir + "/" + name
			run := func(ctx context.Context, m *module.Machine) error { return runInstalled(ctx, m, file) }
			jobs[name] = module.Job{Name: "script/per-" + per + "/" + name, Per: per, Summary: "run " + file, Input: text, Script: true, Run: run}
		}
		for _, script := range p.Scripts {
			if script.Per == per {
				program := program{Script: shell.Script{Text: script.Content}, path: dir + "/" + script.Name}
				jobs[script.Name] = program.job("script/per-"+per+"/"+script.Name, per, "run "+program.path)
			}
		}
		return inNameOrder(jobs)
	}
}

// executables returns the digest of each program in dir, by name.
func executables(root fs.FS, dir string) map[string]string {
	digests := map[string]string{}
	if root == nil {
		return digests
	}
	entries, _ := fs.ReadDir(root, dir[1:]) // few images have the directory
	for _, entry := range entries {
		name := path.Join(dir[1:], entry.Name())
		if info, err := fs.Stat(root, name); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			data, _ := fs.ReadFile(root, name) // running it says what is wrong
			digests[entry.Name()] = module.Digest(string(data))
		}
	}
	return digests
}

func inNameOrder(jobs map[string]module.Job) []module.Job {
	return module.Mapped(slices.Sorted(maps.Keys(jobs)), func(name string) module.Job { return jobs[name] })
}
