package packages

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/moduletest"
)

func TestOneWrongPackageDoesNotStopTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := moduletest.New(t)
		s.Answer("apt-cache pkgnames", "git\njq\n")
		s.Exit("apt-get install git nope", 100)
		moduletest.WantError(t, s.Try(planPackages, "{package_upgrade: true, packages: [git, nope, [jq, 1.7]]}"), "no repository has nope")
		s.WantCalls("apt-get update", "apt-get dist-upgrade", "apt-get install git nope jq=1.7",
			"apt-get update", "apt-cache pkgnames", "apt-get install git jq=1.7")
	})
}

func TestDpkgIsPutRightAfterACrashAndARebootIsPassedOn(t *testing.T) {
	s := moduletest.New(t)
	s.WriteFile("/var/lib/dpkg/updates/0001", "")
	s.Run(planPackages, "package_update: true")
	s.WantCalls("dpkg --force-confold --configure --pending", "apt-get update")
	s.WriteFile("/run/reboot-required", "")
	if err := s.Try(planPackages, "{packages: [a], package_reboot_if_required: true}"); !errors.Is(err, bootstrap.ErrReboot) {
		t.Errorf("got %v", err)
	}
}

func TestPackageManagerIsTheImagesOwn(t *testing.T) {
	s := moduletest.New(t)
	s.Distro.ID, s.Missing = "amzn", []string{"dnf"}
	s.Run(planPackages, "{package_upgrade: true, packages: [git]}")
	s.WantCalls("yum -y makecache", "yum -y upgrade", "yum -y install git")
	s.Missing = append(s.Missing, "yum")
	moduletest.WantError(t, s.Try(planPackages, "packages: [git]"), "the image has none of")
}

func TestSnap(t *testing.T) {
	const wait = "snap wait system seed.loaded"
	s := moduletest.New(t)
	s.Distro.ID = "ubuntu"
	s.Run(planSnap, "snap: {assertions: [a, b], commands: [[install, hello], snap list]}")
	s.WantCalls(wait, "snap ack "+module.InstanceDir+"/snapd.assertions", "snap install hello", "#!/bin/sh\nsnap list\n")
	s.Want(module.InstanceDir+"/snapd.assertions", "a\nb")
	s.Run(planSnapUsers, "users: [{name: a, snapuser: a@example.com}]")
	s.WantCalls(wait, "snap create-user --sudoer --json a@example.com")

	s.Answer("snap get", "forever\n")
	s.Run(planPackages, "{package_upgrade: true, packages: [{snap: [[tool, --classic]]}]}")
	s.WantCalls("apt-get update", "apt-get dist-upgrade", "snap get system refresh.hold", wait, "snap install tool --classic")

	s.Distro.ID, s.Missing = "debian", []string{"snap"}
	s.Run(planSnap, "snap: {commands: [a]}")
	s.WantWarnings("snap_missing")
}
