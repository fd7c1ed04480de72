//go:build e2e

package bake

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
)

const oldHostKey = "Old3Host5Key7Of9The1Vendor"

// vendorsImage has an ESP, a /boot of its own and, last on the disk though first in the table, the root.
func vendorsImage(t *testing.T, r *rig.Rig, filesystem string) string {
	t.Helper()
	dir := t.TempDir()
	r.Must("unshare", "--mount", "sh", "-ec", `cd "$1"; truncate -s 600M in.img; mkdir root
		printf 'label: gpt\nin.img1: start=73M, size=500M\nin.img13: start=9M, size=64M\nin.img15: start=1M, size=8M, type=U\n' | sfdisk --quiet in.img
		mkfs.vfat -C -n ESP esp 8192; dd if=esp of=in.img bs=1M seek=1 conv=notrunc status=none
		mkfs.ext4 -q -F -L BOOT -E offset=$((9<<20)),nodiscard in.img 64M
		truncate -s 500M part; mkfs.$3 -q part; mount -o loop part root
		cp -a "$2/." root; mkdir -p root/boot
		printf 'LABEL=BOOT /boot ext4 defaults 0 2\nLABEL=ESP /boot/efi vfat defaults 0 2\n' >root/etc/fstab
		: >root/etc/apt/sources.list; cd root/etc/ssh
		# Between files that stay, a key leaves a gap too small for a trim.
		for i in rsa 1 2 3 4 5 6 7 8; do echo "$4" >ssh_host_${i}_key; echo kept >kept_$i; sync ssh_host_${i}_key kept_$i; done; cd -
		umount root; dd if=part of=in.img bs=1M seek=73 conv=notrunc,sparse status=none; rm -r esp part root`, "sh", dir, r.BaseDir(""), filesystem, oldHostKey)
	return dir + "/in.img"
}

const confidential = `#cloud-config
users: [{name: accountname, plain_text_passwd: Plain1Password, ssh_authorized_keys: ["%s"]}]
apt:
  sources: {tools: {source: "deb [trusted=yes] %s ./"}}
  https_proxy: http://me:Proxy2Password@192.0.2.1:1
packages: [toolbox]
write_files: [{path: /etc/tool/token, permissions: "0600", content: File3Token}]
landfall:
  controller: {domain: fleet.test, token: %s}
  steps:
    - name: tool
      per: image
      env: {API_TOKEN: Step4Token5Value}
      run: |
        id accountname; cat /etc/tool/token; sed -i s/$/x/ /etc/tool/token; sync
        echo $API_TOKEN >/var/log/tool.log
        toolbox >/boot/made; mkdir -p /boot/efi; touch /boot/efi/loader
        rm -r /usr/share/doc/curl /usr/share/doc/sudo; mkdir /usr/share/doc/sudo
        head -c 300M /dev/zero >/opt/large; ln /opt/large /opt/link
`

func TestVendorsImageBecomesOneWithoutSecrets(t *testing.T) {
	for _, c := range []struct{ filesystem, output, format string }{{"ext4", "out.qcow2", "qcow2"}, {"xfs", "out.img", "raw"}} {
		t.Run(c.filesystem, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			input, output := vendorsImage(t, r, c.filesystem), filepath.Join(t.TempDir(), c.output)
			token, sum := r.Controller().Token("node"), r.Must("cksum", input)
			userData := fmt.Sprintf(confidential, r.SSHKey(), newMirror(t, r, program("toolbox")).private, token)
			p, traces := startBake(r, userData, "--image", input, "--output", output, "--package", r.Deb(rig.Version), "--size", "1G")
			wantResult(t, p.Wait(), 0, "growing the disk", "will hide 1 file that the bake wrote under /boot/efi", "baked "+output)
			traces.WantNone()
			if r.Must("cksum", input) != sum {
				t.Error("the input has changed")
			}

			raw := output + ".raw"
			r.Must("qemu-img", "convert", "-f", c.format, "-O", "raw", output, raw)
			secrets := []string{"accountname", "Plain1Password", "Proxy2Password", "File3Token", "Step4Token", repoPassword, oldHostKey, token, strings.Fields(r.SSHKey())[1]}
			if found := r.Run("env", "LC_ALL=C", "grep", "-zaoF", strings.Join(secrets, "\n"), raw); found.Code != 1 {
				t.Errorf("the image holds secrets: %s", found)
			}
			got := r.Must("unshare", "--mount", "sh", "-ec", `cd "$(dirname "$1")"; sfdisk --verify "$1" 2>&1 | grep -o 'No errors'; mkdir root
				mount -o ro,offset=$((73<<20)) "$1" root; cd root
				test "$(df -m --output=size . | tail -1)" -gt 850
				ls -A boot usr/share/doc/sudo usr/bin/agent usr/bin/toolbox; stat -c %h opt/link; test ! -e usr/share/doc/curl
				debugfs -R 'cat /made' "$1?offset=$((9<<20))"`, "sh", raw)
			if want := "No errors usr/bin/agent usr/bin/toolbox boot: usr/share/doc/sudo: 2 toolbox"; strings.Join(strings.Fields(got), " ") != want {
				t.Errorf("want %q, got:\n%s", want, got)
			}
		})
	}
}

func TestImageThatIsNotFinishedLeavesNoOutput(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	input, dir := vendorsImage(t, r, "ext4"), t.TempDir()
	start := func(run string, more ...string) (*rig.Process, *rig.Traces) {
		return startBake(r, "#cloud-config\nlandfall: {steps: [{name: work, per: image, run: "+run+"}]}\n", append([]string{"--image", input, "--output", dir + "/out.raw"}, more...)...)
	}
	deb := "--package=" + r.Deb(rig.Version)
	for _, c := range []struct {
		run, want string
		arguments []string
	}{
		{"exit 0", "give its deb or rpm with --package", nil},
		{"exit 0", "cannot shrink", []string{"--size=100M"}},
		{"exit 0", "exists already", []string{"--output=" + input}},
		{"yes | head -c 400M >/opt/large", "give a larger --size", []string{deb}},
	} {
		p, traces := start(c.run, c.arguments...)
		wantResult(t, p.Wait(), 1, c.want)
		traces.WantNone()
	}
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		p, traces := start("sleep 1000", deb)
		awaitOutput(r, p, "work: run")
		p.Signal(signal)
		if result := p.Wait(); signal == syscall.SIGINT {
			wantResult(t, result, 130, "interrupted", "is not written")
		}
		traces.WantNothingHeld()
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func awaitOutput(r *rig.Rig, p *rig.Process, text string) {
	r.Eventually("the output "+text, func() error {
		if !strings.Contains(p.Output(), text) {
			return errors.New(p.Output())
		}
		return nil
	})
}
