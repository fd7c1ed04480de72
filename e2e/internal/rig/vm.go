package rig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// vmTimeout bounds every wait on a VM, whose CPU may be emulated.
const vmTimeout = 8 * time.Minute

const (
	kernelArguments = "console=ttyS0 quiet panic=-1 systemd.firstboot=off " +
		"systemd.default_timeout_start_sec=600 systemd.default_device_timeout_sec=600"
	// hastyArguments leave out what is slow under emulation and changes nothing for the agent.
	hastyArguments = "mitigations=off nokaslr norandmaps no_timer_check tsc=reliable " +
		"init_on_alloc=0 page_alloc.shuffle=0 cryptomgr.notests audit=0 lsm=capability nowatchdog " +
		"modprobe.blacklist=ata_piix,ata_generic,sg SYSTEMD_SECCOMP=0 systemd.show_status=0"
)

// BootVM makes a VM and starts it.
func (r *Rig) BootVM(spec Spec) *Machine {
	r.t.Helper()
	m := r.VM(spec)
	m.Start()
	return m
}

// VM makes a QEMU machine, and leaves it off.
func (r *Rig) VM(spec Spec) *Machine {
	r.t.Helper()
	r.takeVMSlot()
	stock := func(arguments string) *vm {
		m := r.newMachine(spec)
		return &vm{m: m, kernel: m.bootFile("vmlinuz"), initramfs: m.bootFile("initrd.img"), arguments: "root=LABEL=root ro" + arguments}
	}
	var v *vm
	arch := "amd64"
	switch {
	case spec.Image.ARM64:
		v, arch = stock(" console=ttyAMA0"), "arm64"
	case spec.Image.Stock:
		v = stock("")
	default:
		kernel := r.kernelLayer("")
		v = &vm{m: r.newMachine(spec, kernel+"/modules"), kernel: kernel + "/vmlinux", initramfs: r.initramfs(kernel), arguments: hastyArguments}
	}
	m := v.m
	m.Root = m.rootDisk(r.guestProgram(arch))
	if seed := m.seed(); seed != nil {
		m.Seed = r.ISO("cidata", seed)
		m.disks = append([]*Disk{m.Seed}, m.disks...)
	}
	m.hardware, m.timeout, m.pause = v, vmTimeout, 2*time.Second
	r.Do(func() error {
		for i := range m.MACs {
			tap := &netlink.Tuntap{LinkAttrs: netlink.LinkAttrs{Name: m.Port(i)}, Mode: netlink.TUNTAP_MODE_TAP}
			if err := netlink.LinkAdd(tap); err != nil {
				return fmt.Errorf("cannot make a tap device: %w", err)
			}
			if err := plugIn(tap); err != nil {
				return err
			}
		}
		return nil
	})
	return m
}

// takeVMSlot waits until few enough tests on this machine have VMs: one for each CPU.
func (r *Rig) takeVMSlot() {
	r.t.Helper()
	if r.vmSlot {
		return
	}
	r.poll("other tests' VMs to end", time.Hour, time.Second, func() error {
		for slot := range runtime.NumCPU() {
			if release, err := r.tryLock(fmt.Sprint("vm-", slot)); err == nil {
				r.t.Cleanup(release)
				return nil
			}
		}
		return errors.New("every CPU has one")
	})
	r.vmSlot = true
}

// QMP sends a command to a running VM's monitor, and returns the answer.
func (m *Machine) QMP(command string, arguments map[string]any) json.RawMessage {
	m.r.t.Helper()
	v, isVM := m.hardware.(*vm)
	if !isVM {
		m.r.t.Fatalf("QMP takes a VM, not a container")
	}
	m.r.check(v.monitor.conn.SetDeadline(time.Now().Add(defaultTimeout)))
	answer, err := v.monitor.call(command, arguments)
	m.r.check(err)
	return answer
}

type vm struct {
	m                 *Machine
	kernel, initramfs string
	arguments         string
	qemu              *Process
	channel           *channel
	monitor           *monitor
	// names holds each attached disk's name in QEMU, which is never used twice.
	names map[*Disk]string
}

// accelerator picks KVM only where the CPU says that it can virtualise: some
// sandboxes have a /dev/kvm on which no ordinary kernel boots. Only an emulated CPU
// can count instructions.
func accelerator(arguments []string) []string {
	cpu, _ := os.ReadFile("/proc/cpuinfo")
	capable := strings.Contains(string(cpu), " vmx") || strings.Contains(string(cpu), " svm")
	if capable && !slices.Contains(arguments, "-icount") && unix.Access("/dev/kvm", unix.R_OK|unix.W_OK) == nil {
		return []string{"-accel", "kvm", "-cpu", "host"}
	}
	// RDRAND fills the kernel's random pool at once.
	return []string{"-accel", "tcg", "-cpu", "qemu64,+rdrand"}
}

func (v *vm) start() {
	m := v.m
	m.r.t.Helper()
	v.kill()
	v.names = map[*Disk]string{}
	program, args := "qemu-system-x86_64", append(accelerator(m.spec.QEMU), "-machine", "pc,smm=off,vmport=off")
	if m.spec.Image.ARM64 {
		program, args = "qemu-system-aarch64", []string{"-machine", "virt", "-cpu", "cortex-a72", "-device", "virtio-rng-pci"}
	}
	args = append(args, "-m", "1024", "-nodefaults", "-display", "none", "-serial", "stdio",
		"-chardev", "socket,id=qmp,fd=3", "-mon", "chardev=qmp,mode=control",
		"-chardev", "socket,id=guest,fd=4", "-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=guest",
		"-device", "virtio-scsi-pci,id=scsi")
	if !m.spec.BootLoader {
		args = append(args, "-kernel", v.kernel, "-initrd", v.initramfs,
			"-append", kernelArguments+" "+v.arguments+" "+strings.Join(m.spec.KernelArguments, " "))
	}
	for _, d := range append([]*Disk{m.Root}, m.disks...) {
		drive, device := v.describe(d)
		backend, err := json.Marshal(drive)
		m.r.check(err)
		args = append(args, "-blockdev", string(backend), "-device", device)
	}
	for i, mac := range m.MACs {
		args = append(args,
			"-netdev", fmt.Sprintf("tap,id=nic%d,ifname=%s,script=no,downscript=no", i, m.Port(i)),
			"-device", fmt.Sprintf("virtio-net-pci,netdev=nic%d,mac=%s,romfile=", i, mac))
	}
	cmd := exec.Command(program, append(args, m.spec.QEMU...)...)
	cmd.Stdout, cmd.Stderr = &m.console, &m.console
	control, commands := v.socketTo(cmd), v.socketTo(cmd)
	v.qemu = m.r.SpawnCommand(cmd)
	for _, theirs := range cmd.ExtraFiles {
		_ = theirs.Close()
	}
	v.monitor, v.channel = &monitor{conn: control, answers: json.NewDecoder(control)}, newChannel(commands)
	if _, err := v.monitor.call("qmp_capabilities", nil); err != nil {
		v.kill()
		m.r.t.Fatalf("QEMU does not start: %v\n%s", err, m.Console())
	}
}

// socketTo gives cmd one end of a new connection, and returns the other.
func (v *vm) socketTo(cmd *exec.Cmd) net.Conn {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	v.m.r.check(err)
	cmd.ExtraFiles = append(cmd.ExtraFiles, os.NewFile(uintptr(ends[0]), "theirs"))
	ours := os.NewFile(uintptr(ends[1]), "ours")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	v.m.r.check(err)
	return conn
}

// describe names a disk, and returns its block node and its device in QEMU's terms.
func (v *vm) describe(d *Disk) (map[string]any, string) {
	v.m.r.check(d.loop.Flush())
	name := fmt.Sprint("disk", v.m.r.next())
	v.names[d] = name
	models := map[Bus]string{
		SCSI:   "scsi-hd,vendor=DO,product=Volume,device_id=" + d.Serial,
		Virtio: "virtio-blk-pci",
		NVMe:   "nvme",
		CDROM:  "scsi-cd,device_id=" + d.Serial,
	}
	device := fmt.Sprintf("%s,id=%s,drive=%[2]s,serial=%s", models[d.Bus], name, d.Serial)
	if d.QEMU != "" {
		device += "," + d.QEMU
	}
	file := map[string]any{"driver": "host_device", "filename": d.Device(), "locking": "off"}
	return map[string]any{"driver": "raw", "node-name": name, "read-only": d.Bus == CDROM, "file": file}, device
}

func (v *vm) attach(d *Disk) {
	v.m.r.t.Helper()
	drive, device := v.describe(d)
	v.m.QMP("blockdev-add", drive)
	// The text monitor takes a device in the form of the command line.
	complaint := v.m.QMP("human-monitor-command", map[string]any{"command-line": "device_add " + device})
	if string(complaint) != `""` {
		v.m.r.t.Fatalf("cannot attach disk %s: %s", d.Serial, complaint)
	}
}

func (v *vm) detach(d *Disk) {
	v.m.r.t.Helper()
	v.m.QMP("device_del", map[string]any{"id": v.names[d]})
}

func (v *vm) resized(d *Disk, size int64) {
	v.m.r.t.Helper()
	v.m.QMP("block_resize", map[string]any{"node-name": v.names[d], "size": size})
}

func (v *vm) running() bool { return v.qemu != nil && v.qemu.Running() }

func (v *vm) exec(ctx context.Context, script, input string) Result {
	if !v.running() {
		return Result{Code: -1, Stderr: "the machine is off"}
	}
	return v.channel.run(ctx, script, input)
}

func (v *vm) kill() {
	if v.qemu == nil {
		return
	}
	v.qemu.Kill()
	v.channel.close()
	_ = v.monitor.conn.Close()
}
