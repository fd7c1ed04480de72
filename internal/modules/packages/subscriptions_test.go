package packages

import (
	"errors"
	"testing"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/moduletest"
)

func TestRHSubscriptionGoesOnWhereItWasCutShort(t *testing.T) {
	const config = "rh_subscription: {activation-key: k, org: 12, auto-attach: true, service-level: s, add-pool: [p], enable-repo: [a], disable-repo: ['*'], release_version: 9.4}"
	const tool = subscriptionManager + " "
	s := moduletest.New(t)
	s.Distro.ID = "rhel"
	s.Run(planRHSubscription, config)
	s.WantCalls(tool + "identity") // the image's own registration

	s.Refuse(tool + "identity")
	s.Task.OnExec = func(bootstrap.Command) error { return bootstrap.ErrInterrupted }
	if err := s.Try(planRHSubscription, config); !errors.Is(err, bootstrap.ErrInterrupted) {
		t.Errorf("got %v", err)
	}
	s.WantCalls(tool+"identity", tool+"register --activationkey=k --org=12")

	s.Answer(tool+"identity", "")
	s.Exit(tool+"attach --pool", 1)
	s.WriteFile("/var/cache/dnf/old", "")
	s.Run(planRHSubscription, config)
	s.WantCalls(tool+"identity", tool+"attach --auto --servicelevel=s", tool+"attach --pool=p", tool+"repos --disable=* --enable=a", tool+"release --set=9.4")
	s.WantWarnings("subscription_incomplete: subscription-manager attach")
	s.WantNo("/var/cache/dnf")
}

func TestUbuntuPro(t *testing.T) {
	const ask, file = "pro api u.pro.attach.auto.should_auto_attach.v1", host.RunDir + "/ubuntu-pro.yaml"
	const config = "ubuntu_advantage: {token: hunter2, enable: [a, b], config: {http_proxy: http://p, https_proxy: null}}"
	s := moduletest.New(t)
	s.Distro.ID = "ubuntu"
	fails := func(output string) func(host.Tool) (string, error) {
		return func(host.Tool) (string, error) { return output, moduletest.ErrRefused }
	}
	s.Answer(ask, `{"data": {"attributes": {"should_auto_attach": false}}, "errors": []}`)
	s.Tools["pro enable"] = fails(`{"errors": [{"message": "A is on", "message_code": "service-already-enabled"}]}`)
	s.Task.OnExec = func(command bootstrap.Command) error {
		if command.Argv[1] != "attach" {
			return nil
		}
		s.Want(file, "token: \"hunter2\"\n")
		s.WantMode(file, 0o600)
		return &bootstrap.ExitError{Code: 2}
	}
	s.Run(planUbuntuPro, config)
	s.WantCalls("pro config set http_proxy=http://p", "pro config unset https_proxy", ask,
		"pro attach --attach-config "+file+" --no-auto-enable", "pro enable --assume-yes --format json a b")
	s.WantNo(file)

	s.Tools["pro enable"] = fails(`{"errors": [{"message": "Cannot enable\nb", "message_code": "invalid-service-or-failure"}]}`)
	moduletest.WantError(t, s.Try(planUbuntuPro, config), "pro enable: Cannot enable b")
	moduletest.WantError(t, s.Try(planUbuntuPro, "ubuntu_pro: {enable: [a]}"), "needs a token")

	s.Answer(ask, `{"data": {"attributes": {"should_auto_attach": true}}}`)
	s.Tools["pro api u.pro.attach.auto.full"] = fails(`{"errors": [{"code": "already-attached", "title": "Attached"}]}`)
	s.Answer("pro enable", `{"errors": []}`)
	const auto = `pro api u.pro.attach.auto.full_auto_attach.v1 --data {"enable":["a"],"enable_beta":null}`
	s.Run(planUbuntuPro, "ubuntu_pro: {enable: [a]}")
	s.WantCalls(ask, auto, "pro enable --assume-yes --format json a")
	s.Answer("pro api u.pro.attach.auto.full", `{"errors": []}`)
	s.Run(planUbuntuPro, "ubuntu_pro: {enable: [a]}")
	s.WantCalls(ask, auto)

	const detach = "pro detach --assume-yes --format json"
	s.Answer(detach, `{"errors": []}`)
	s.Run(planUbuntuPro, "ubuntu_pro: {token: hunter2, features: {disable_auto_attach: true}}")
	s.WantCalls(ask, detach, "pro attach --attach-config "+file)
	s.Tools[detach] = fails(`{"errors": [{"message": "Not attached", "message_code": "unattached"}]}`)
	s.WriteFile("/etc/systemd/system/multi-user.target.wants/"+autoAttachUnit, "")
	s.Run(planUbuntuPro, "ubuntu_pro: {features: {disable_auto_attach: true}}")
	s.WantCalls(ask, detach, "systemd: disable "+autoAttachUnit)
}
