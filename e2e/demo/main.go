// Command demo does Landfall's main job for real, in throwaway containers. Run it with
// `make demo`.
package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

const userData = `#cloud-config
hostname: workspace
users:
  - name: dev
    shell: /bin/bash
    ssh_authorized_keys: [%s]
landfall:
  volumes:
    - {name: home, device: scsi-0DO_Volume_home, path: /home/dev, owner: dev, format: ext4}
  steps:
    - {name: dotfiles, user: dev, per: volume, volume: home, run: echo "set up on this volume" >>~/setup.log}
  controller: {domain: %s, token: %s}
`

const note = "written on the first machine"

func main() { os.Exit(perform(demo)) }

func demo(s *stage) {
	r := rig.Start(s)
	s.say("Preparing a Debian 13 image with the landfall package")
	r.BaseDir("")

	s.say("Making a blank volume, a controller and a DNS server")
	home := r.Disk("home", 256*rig.MiB)
	controller, dead := r.Controller(), r.FreeAddress()
	r.DNS.SetControllers(dead, controller.Address)
	show(fmt.Sprintf("_landfall._tcp.%s lists %s (dead), then %s", rig.Domain, dead, controller.Address))

	boot := func(node, userData string) *rig.Machine {
		m := r.Boot(rig.Spec{UserData: userData, Disks: []*rig.Disk{home}})
		show("$ landfall-controller wait " + node)
		show(controller.Must("wait", node, "--timeout", "2m"))
		m.WaitSettled(status.Ready)
		return m
	}
	configure := func(node string) string {
		return fmt.Sprintf(userData, r.SSHKey(), rig.Domain, controller.Token(node))
	}
	ssh := func(m *rig.Machine, command string) string {
		output := m.MustSSH("dev", command)
		show("$ ssh dev@" + m.Address + " '" + command + "'\n" + output)
		return output
	}

	s.say("Booting the first machine with this user-data")
	show(fmt.Sprintf(userData, "KEY", rig.Domain, "TOKEN"))
	first := boot("first", configure("first"))

	s.say("Writing a file to the home")
	ssh(first, "echo "+note+" >note.txt; df -hT .")

	s.say("Destroying that machine, and booting a new one on the same volume")
	first.Crash()
	second := boot("second", configure("second"))

	s.say("Reading the home on the new machine")
	if got := ssh(second, "cat note.txt setup.log"); got != note+"\nset up on this volume" {
		s.Fatalf("the home does not hold the note and one line of set-up")
	}
	s.say("The file is there, and the set-up step ran only once. Cleaning up")
}

func (s *stage) say(text string) {
	fmt.Printf("\n[%4.1fs] %s\n", time.Since(s.began).Seconds(), text)
}

func show(text string) {
	for line := range strings.SplitSeq(strings.TrimSpace(text), "\n") {
		fmt.Println(strings.TrimRight("        "+line, " "))
	}
}
