//go:build e2e

package packages_test

import (
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

const signer = "release@fleet.test"

// throwawayKeys returns the setting for a keyring that has a key for signer, and another.
func throwawayKeys(t *testing.T) string {
	need.Program(t, "createrepo_c")
	// Not the test's own folder, whose name is too long for gpg's sockets.
	home, err := os.MkdirTemp("", "gpg")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = exec.Command("gpgconf", "--homedir", home, "--kill", "all").Run()
		_ = os.RemoveAll(home)
	})
	for _, name := range []string{"other@fleet.test", signer} {
		run(t, ".", "gpg", "--homedir", home, "--batch", "--passphrase=", "--quick-generate-key", name, "rsa2048", "sign", "never")
	}
	return "GNUPGHOME=" + home
}

func TestAptAndDnfTrustTheSignedRepositoriesAlone(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	keyring, dist := throwawayKeys(t), t.TempDir()
	for _, wrong := range []string{"nobody@fleet.test", "fleet.test"} {
		if got := r.Run("env", keyring, r.Source("scripts/sign-packages"), wrong); got.Code != 1 || !strings.Contains(got.Stderr, "exactly one secret key") {
			t.Errorf("signing as %s: %s", wrong, got)
		}
	}
	buildRPM(t, r, rig.Version, dist)
	run(t, ".", "cp", r.Deb(rig.Version), dist)
	run(t, ".", "env", keyring, r.Source("scripts/sign-packages"), signer, dist)
	run(t, dist, "env", keyring, "gpg", "--armor", "--output", "other.asc", "--export", "other@fleet.test")
	url := r.Serve(rig.Host+":0", http.FileServer(http.Dir(dist)))

	m := r.Boot(rig.Spec{
		Image: rig.Image{Provisioner: rig.Nothing, Packages: rhel.packages},
		Files: map[string]string{
			"/root/system.rpm": systemRPM(t, r),
			// As docs/reference/images.md has them.
			"/etc/apt/sources.list.d/landfall.list": "deb [signed-by=/etc/apt/keyrings/landfall.asc] " + url + "/apt ./\n",
			"/etc/yum.repos.d/landfall.repo": "[landfall]\nname=Landfall\nbaseurl=" + url + "/rpm\ngpgcheck=1\nrepo_gpgcheck=1\n" +
				"gpgkey=file:///etc/apt/keyrings/landfall.asc\n",
		},
		Prepare: "rpm -i /root/system.rpm",
	})
	trust := func(key string) { m.WaitFor("curl -fsS -o /etc/apt/keyrings/landfall.asc " + url + "/" + key) }
	const aptInstall, dnfInstall = "apt-get -q update && apt-get -y install landfall", dnf + "--setopt=skip_if_unavailable=0 install landfall"

	trust("other.asc")
	for command, complaint := range map[string]string{aptInstall: "is not signed", dnfInstall: "GPG signature verification error"} {
		if got := m.Exec(command); got.Code == 0 || !strings.Contains(got.Output(), complaint) {
			t.Errorf("with another key, %s: %s", command, got)
		}
	}
	trust("landfall.asc")
	m.Must(aptInstall + " && agent --version && dpkg --purge landfall")
	m.Must("dnf clean all --releasever=1; " + dnfInstall + " && agent --version")
	m.Want("curl -fsSO --output-dir /root "+url+"/landfall-0.0.1-1.x86_64.rpm; rpm --checksig /root/landfall-*.rpm | cut -d: -f2", "digests signatures OK")
}
