//go:build e2e

package platforms_test

import (
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

const (
	installersFile    = "/etc/cloud/cloud.cfg.d/99-installer.cfg"
	installersChoices = `datasource_list: [None]
datasource:
  None:
    metadata: {instance-id: 0a1b}
    userdata_raw: |
      #cloud-config
      growpart: {mode: 'off'}
      users: [owner]
`
	countedStep = "landfall: {steps: [{name: count, run: echo ran >>/ran}]}\n"
	provisioned = "cat /ran /etc/ssh/ssh_host_ed25519_key.pub; ls /home"
)

func TestTheChoicesOfUbuntusInstallerAreApplied(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{Files: map[string]string{installersFile: installersChoices, "/etc/landfall/config.yaml": countedStep}})
	wantWarnings(t, m.WaitSettled(status.Ready))
	m.Want("ls /home; cloud-id; cloud-init query instance_id", "owner\nnone\niid-datasource-none")
	before := m.Must(provisioned)
	m.Reboot()
	wantWarnings(t, m.WaitSettled(status.Ready))
	m.Want(provisioned, before)
}

func TestAMachineThatWasSetUpWithoutAPlatformIsNotProvisionedAgain(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{Files: map[string]string{installersFile: "datasource_list: [None]\n", "/etc/landfall/config.yaml": countedStep}})
	wantWarnings(t, m.WaitSettled(status.Ready), "platform_excluded")
	before := m.Must(provisioned)
	m.WriteFile(installersFile, installersChoices)
	m.Reboot()
	wantWarnings(t, m.WaitSettled(status.Ready), "platform_unsupported")
	m.Want(provisioned, before)
}
