//go:build e2e

package platforms_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/controller/vouch"
	"github.com/landfall-agent/landfall/internal/controller/vouch/vouchtest"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/cloud"
)

func TestAMachineJoinsOnItsCloudsWord(t *testing.T) {
	t.Parallel()
	r, signer := rig.New(t), vouchtest.New()
	ctl := r.Controller("--gce-keys", signer.Files(t).GCE)
	i := guest(r)
	i.UserData += fmt.Sprintf("landfall: {controller: {addresses: [%q], token_file: /etc/token}}\n", ctl.Address)
	c := cloud.GCE(i).Vouch(signer, vouchtest.GCEProject)
	serve(r, c)
	spec := on(c)
	spec.Files["/etc/landfall/config.yaml"] = "datasource: {gce: {max_wait: 1}}"
	spec.Files["/etc/token"] = ctl.Must("token", "create", "--group", "ci", "--gce-project", "another-project")
	m := r.Boot(spec)
	m.WaitStatus("a refusal", func(s status.Status) bool {
		return s.Controller.Code == vouch.CodeAccount && strings.Contains(s.Controller.Reason, vouchtest.GCEProject)
	})
	if !strings.Contains(ctl.Output(), "code="+vouch.CodeAccount) {
		t.Errorf("the controller's log has no refusal:\n%s", ctl.Output())
	}

	name := "ci-" + c.InstanceID
	connected := func(s status.Status) bool { return s.Controller.State == status.Connected && s.Controller.Node == name }
	m.WriteFile("/etc/token", ctl.Must("token", "create", "--group", "ci", "--gce-project", vouchtest.GCEProject))
	m.WaitStatus("a tunnel", connected)
	ctl.Must("wait", name)

	c.Outage(http.StatusServiceUnavailable)
	m.Reboot()
	m.WaitStatus("a tunnel without the metadata service", connected)
}
