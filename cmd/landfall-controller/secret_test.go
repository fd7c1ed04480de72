package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/controller"
	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

func TestSecretCommands(t *testing.T) {
	c, run := start(t)
	m := c.Join("dev-1")
	if i := run.spawn("hunter2\n", "secret set npm --node dev-*"); i.wait() != 0 {
		t.Fatal(i.stderr.String())
	}
	if got := m.Ask("npm", true).Value(); string(got) != "hunter2\n" {
		t.Errorf("the node got %q", got)
	}
	run.want(2, "secret set npm --node dev-1", "value is empty")
	if i := run.spawn("\n", "secret set blank --node dev-1"); i.wait() != 2 || !strings.Contains(i.stderr.String(), "value is empty") {
		t.Errorf("a lone newline as the value gives %q", i.stderr.String())
	}
	run.want(2, "secret set npm --node=", "is empty")
	run.want(2, "secret set npm --generate", "say whose secret it is, with --node NAME or --group NAME")
	run.want(2, "secret set npm --generate --node dev-1 --group ci", "not both")
	run.want(2, "secret set .. --node dev-1 --generate", "a secret's name")
	run.want(2, "secret set npm hunter2 --node dev-1", "comes on standard input")
	run.want(1, "secret set npm --node dev-1 --generate", "has been a volume's key since dev-1", "--force")
	run.want(0, "forget dev-1")

	c.Stop()
	run.want(0, "secret set shared --group ci --generate --any-member")
	run.want(0, "secret list", "node dev-1", "on dev-1 since", "group ci (any member)")
	if listed := run.want(0, "secret list --group ci --json", `"name": "shared"`); strings.Contains(listed, "npm") {
		t.Errorf("the group's list is %s", listed)
	}
	run.want(1, "secret delete npm --node dev-*", "--force")
	run.want(0, "secret delete npm --node dev-* --force")
	run.want(1, "secret delete npm --node dev-1", "there is no secret npm of node dev-1")
}

func TestANewValueSaysWhenItLeavesMembersOut(t *testing.T) {
	_, run := start(t)
	const cure = "secret set npm --group ci --keep-value --any-member"
	run.want(0, "secret set npm --group ci --generate --any-member")
	run.want(0, "secret set npm --group ci --generate", "no longer get this secret", cure)
	if i := run.spawn("", "secret set npm --group ci --generate"); i.wait() != 0 || i.stderr.String() != "" {
		t.Errorf("a new value for the same members gives %q", i.stderr.String())
	}
	run.want(0, cure)
	run.want(0, "secret list", "group ci (any member)")
}

func TestVolumeOpensWithoutTheController(t *testing.T) {
	cryptsetup := need.Program(t, "cryptsetup")
	c, run := start(t)
	dir := t.TempDir()
	image, backup, sealing, own := filepath.Join(dir, "image"), filepath.Join(dir, "backup"), filepath.Join(dir, "sealing"), filepath.Join(dir, "own")
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	run.want(0, "secret set home-key --node dev --generate")
	run.want(0, "secret set other --node dev --generate")
	must(os.WriteFile(image, make([]byte, 4<<20), 0o600))
	format := exec.CommandContext(t.Context(), cryptsetup, "luksFormat", "-q", "--type", "luks1", "--pbkdf-force-iterations", "1000", "--key-file", "-", image)
	format.Stdin = bytes.NewReader(c.Join("dev").Ask("home-key", true).Value())
	must(format.Run())

	run.want(0, "backup "+backup, "2 secrets sealed with key", "It is in "+c.Config.KeyFile())
	c.Stop()
	must(os.Rename(c.Config.KeyFile(), sealing))
	must(os.RemoveAll(c.Config.DataDir))
	run.want(0, "restore "+backup, "It is not in "+c.Config.KeyFile())
	must(os.RemoveAll(c.Config.DataDir))

	must(os.WriteFile(own, []byte("a passphrase of my own, which is long"), 0o600))
	unlock := func(name, key string) string {
		return "secret unlock " + name + " " + image + " --node dev --backup " + backup + " --add-key " + own + " --secret-key-file " + key
	}
	run.want(1, unlock("home-key", own), "holds the wrong key")
	run.want(1, unlock("absent", sealing), "holds no secret absent of node dev")
	run.want(1, unlock("other", sealing), "cryptsetup did not unlock")
	run.want(0, unlock("home-key", sealing), "now also opens with")
	must(exec.CommandContext(t.Context(), cryptsetup, "open", "--test-passphrase", "--key-file", own, image).Run())
}

func TestUnlockNamesThePackageOfAMissingCryptsetup(t *testing.T) {
	c, dir := controllertest.Start(t, controller.Config{}), t.TempDir()
	run := cli{t, []string{"--data", c.Config.DataDir}}
	run.want(0, "secret set home-key --node dev --generate")
	run.want(0, "backup "+dir+"/backup")
	t.Setenv("PATH", dir)
	run.want(1, "secret unlock home-key "+dir+"/image --node dev --backup "+dir+"/backup", "install the package cryptsetup")
}

func TestTokenBoundToACloud(t *testing.T) {
	_, run := start(t)
	run.want(2, "token create", "--node NAME, --group NAME or --api")
	run.want(2, "token create --group ci --gce-project=")
	run.want(2, "token create --node web --gce-project example-project", "only a group token")
	run.want(2, "token create --group ci --gce-project example-project --ec2-account 123456789012", "none of the others")
	run.want(2, "token create --group ci --ec2-account 123456789012", "serve --ec2-certificates")
	run.want(0, "token create --group ci --gce-project example-project")
	if listed := run.want(0, "token list", "gce example-project"); strings.Count(listed, "\n") != 2 {
		t.Errorf("the refused calls have made tokens:\n%s", listed)
	}
	cli{t, []string{"--data", t.TempDir()}}.want(1, "serve --listen 127.0.0.1:0 --ec2-certificates eu-west-1=/absent.pem", "/absent.pem")
}
