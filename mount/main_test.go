package mount

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/testing/need"
	"github.com/landfall-agent/landfall/mount/internal/testimage"
)

const mib = testimage.MiB

// TestMain moves root's tests into namespaces with an empty /dev, so that the engine
// can see no disk and no process but theirs, and nothing outlasts them.
func TestMain(m *testing.M) {
	const inside = "LANDFALL_TEST_NAMESPACE"
	if os.Geteuid() == 0 && os.Getenv(inside) == "" {
		cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), inside+"=1"), os.Stdout, os.Stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, Unshareflags: unix.CLONE_NEWNS}
		if err := cmd.Run(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	if os.Geteuid() == 0 {
		if err := isolate(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	m.Run()
}

func isolate() error {
	for dir, kind := range map[string]string{"/dev": "tmpfs", "/run": "tmpfs", "/proc": "proc"} {
		if err := unix.Mount(kind, dir, kind, 0, ""); err != nil {
			return fmt.Errorf("cannot mount %s: %w", dir, err)
		}
	}
	failures := []error{os.MkdirAll("/dev/disk/by-id", 0o755)}
	for name, number := range map[string]uint64{
		"null": unix.Mkdev(1, 3), "zero": unix.Mkdev(1, 5), "random": unix.Mkdev(1, 8), "urandom": unix.Mkdev(1, 9), "loop-control": unix.Mkdev(10, 237),
	} {
		failures = append(failures, unix.Mknod("/dev/"+name, unix.S_IFCHR|0o666, int(number)))
	}
	return errors.Join(failures...)
}

// disk is a loop device over memory, with a link in /dev/disk/by-id.
type disk struct {
	t             *testing.T
	id, path      string
	loop, backing *os.File
}

func newDisk(t *testing.T, id string, image *testimage.Image) *disk {
	t.Helper()
	need.Root(t)
	backing, err := host.MemoryFile("disk", "")
	check(t, err)
	return newDiskOn(t, id, image, backing)
}

func newDiskOn(t *testing.T, id string, image *testimage.Image, backing *os.File) *disk {
	t.Helper()
	d := &disk{t: t, id: id, backing: backing}
	image.Write(t, backing)
	control, err := os.Open("/dev/loop-control")
	check(t, err)
	defer control.Close()
	// Another process can take a device between our finding it free and using it.
	for err = unix.EBUSY; errors.Is(err, unix.EBUSY); {
		err = d.attach(control)
	}
	check(t, err)
	check(t, os.Symlink(d.path, d.link()))
	t.Cleanup(func() {
		nodes, _ := filepath.Glob(d.path + "p*")
		for _, node := range append(nodes, d.path, d.link()) {
			_ = os.Remove(node)
		}
		d.loop.Close()
		backing.Close()
	})
	return d
}

func (d *disk) attach(control *os.File) error {
	number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
	check(d.t, err)
	d.path = fmt.Sprint("/dev/loop", number)
	numbers, err := os.ReadFile(fmt.Sprintf("/sys/block/loop%d/dev", number))
	check(d.t, err)
	var major, minor uint32
	_, err = fmt.Sscanf(string(numbers), "%d:%d", &major, &minor)
	check(d.t, err)
	check(d.t, unix.Mknod(d.path, unix.S_IFBLK|0o600, int(unix.Mkdev(major, minor))))
	// The file that stays open only reads, or each child would count as a writer until its exec.
	writable, err := os.OpenFile(d.path, os.O_RDWR, 0)
	if err == nil {
		defer writable.Close()
		info := unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR | unix.LO_FLAGS_PARTSCAN}
		err = unix.IoctlLoopConfigure(int(writable.Fd()), &unix.LoopConfig{Fd: uint32(d.backing.Fd()), Info: info})
	}
	if err == nil {
		d.loop, err = os.Open(d.path)
	}
	if err != nil {
		check(d.t, os.Remove(d.path))
	}
	return err
}

func (d *disk) link() string { return "/dev/disk/by-id/" + d.id }

// load swaps the medium.
func (d *disk) load(image *testimage.Image) {
	d.t.Helper()
	d.ioctl(unix.BLKFLSBUF)
	image.Write(d.t, d.backing)
	d.ioctl(unix.LOOP_SET_CAPACITY)
	if len(d.partitions()) > 0 {
		d.ioctl(unix.BLKRRPART)
	}
}

func (d *disk) partitions() []string {
	found, _ := filepath.Glob("/sys/block/" + filepath.Base(d.path) + "/loop*p*")
	return found
}

func (d *disk) resize(size int64) {
	d.t.Helper()
	check(d.t, d.backing.Truncate(size))
	d.ioctl(unix.LOOP_SET_CAPACITY)
}

func (d *disk) ioctl(request uint) {
	d.t.Helper()
	check(d.t, unix.IoctlSetInt(int(d.loop.Fd()), request, 0))
}

// image returns what is on the medium, once all that was written has reached it.
func (d *disk) image() *testimage.Image {
	d.t.Helper()
	d.ioctl(unix.BLKFLSBUF)
	return testimage.Read(d.t, d.backing)
}

func (d *disk) wantUnchanged(before *testimage.Image) {
	d.t.Helper()
	if !d.image().Equal(before) {
		d.t.Errorf("%s was written to", d.id)
	}
}

// mountPoint returns a path where whatever is mounted or guarded is undone at the end.
func mountPoint(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "mount point")
	t.Cleanup(func() {
		for unix.Unmount(path, unix.MNT_DETACH) == nil {
			continue
		}
		_ = Release(path)
	})
	return path
}

func (d *disk) mount(options ...string) *Mounted {
	d.t.Helper()
	m, err := Mount(d.t.Context(), d.id, mountPoint(d.t), options)
	check(d.t, err)
	return m
}

// hold starts a script and waits for its first line.
func hold(t *testing.T, script string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command("sh", append([]string{"-c", script}, args...)...)
	output, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	_, err = output.Read(make([]byte, 1))
	check(t, err)
	return cmd
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, code Code, texts ...string) {
	t.Helper()
	failure, ok := errors.AsType[*Error](err)
	if !ok || failure.Code != code {
		t.Fatalf("got %#v, want the code %s", err, code)
	}
	for _, text := range texts {
		if !strings.Contains(failure.Message, text) {
			t.Errorf("%q lacks %q", failure.Message, text)
		}
	}
}

func wantPrecious(t *testing.T, dir string) {
	t.Helper()
	if data, err := os.ReadFile(filepath.Join(dir, "precious")); string(data) != "a year of work\n" {
		t.Errorf("the file holds %q: %v", data, err)
	}
}
