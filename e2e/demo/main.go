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
packages: [toolbox]
landfall:
  volumes:
    - {name: home, device: scsi-0DO_Volume_home, path: /home/dev, owner: dev, format: ext4}
  steps:
    - {name: toolchain, per: image, after: [], run: sleep 2}  # stands for a long download
    - {name: dotfiles, user: dev, per: volume, volume: home, run: echo "set up on this volume" >>~/setup.log}
  controller: {domain: %s, token: %s}
`

const note = "written on the first machine"

func main() { os.Exit(perform(demo)) }

func demo(s *stage) {
	r := rig.Start(s)
	s.say("Preparing a Debian 13 image with the landfall package")
	r.BaseDir("")

	s.say("Making a blank volume, an apt repository, a controller and a DNS server")
	r.Publish(rig.Package{Name: "toolbox", Files: map[string]string{"/usr/bin/toolbox": "#!/bin/sh\necho toolbox is installed\n"}})
	home := r.Disk("home", 256*rig.MiB)
	controller, dead := r.Controller(), r.FreeAddress()
	r.DNS.SetControllers(dead, controller.Address)
	show(fmt.Sprintf("_landfall._tcp.%s lists %s (dead), then %s", rig.Domain, dead, controller.Address))

	readyAfter := map[string]string{}
	boot := func(node, userData string, image *rig.Machine) *rig.Machine {
		m := r.Boot(rig.Spec{From: image, UserData: userData, Disks: []*rig.Disk{home}})
		show("$ landfall-controller wait " + node)
		show(controller.Must("wait", node, "--timeout", "2m"))
		readyAfter[node] = status.Span(time.Duration(m.WaitSettled(status.Ready).ReadyAfterMS) * time.Millisecond)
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
	first := boot("first", configure("first"), nil)

	s.say("Writing a file to the home")
	ssh(first, "echo "+note+" >note.txt; df -hT .")

	s.say("Baking the same user-data into an image")
	image, secondData := r.Container(rig.Spec{}), configure("second")
	show("$ agent bake user-data.yaml --root IMAGE\n" + image.Bake(secondData))

	s.say("Destroying the first machine, and booting a new one from that image on the same volume")
	first.Crash()
	second := boot("second", secondData, image)

	s.say("Reading the home on the new machine")
	if got := ssh(second, "cat note.txt setup.log; toolbox"); got != note+"\nset up on this volume\ntoolbox is installed" {
		s.Fatalf("the machine lacks the note, one line of set-up, or the package")
	}
	s.say("The first machine was ready after " + readyAfter["first"] + ", and the baked one after " + readyAfter["second"])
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
