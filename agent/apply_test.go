package agent

import (
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/status"
)

func TestApplyKnowsAFileThatHoldsNoUserData(t *testing.T) {
	const parts = "Content-Type: multipart/mixed; boundary=B\n\n--B\nContent-Type: text/plain\n\nnotes\n" +
		"--B\nContent-Type: text/cloud-config\n\nhostname: a\n--B--\n"
	for text, want := range map[string]bool{
		"": true, "\ufeff\r\n": true, "<html>404</html>": true, "\n\nNot Found\n": true, "\x89PNG\x00\xff": true,
		"#cloud-config\n": false, "---\n#cloud-config\n": false, "#!/bin/sh\n": false, parts: false,
	} {
		asked := Apply{File: "/root/new", UserData: []byte(text)}
		if got := asked.holdsNothing(); got != want {
			t.Errorf("%q is refused: %t", text, got)
		}
	}
	if (Apply{Reset: true}).holdsNothing() {
		t.Error("a reset is refused")
	}
}

func TestApplyReportsNoFailureOfAVolumeThatItHasYetToTry(t *testing.T) {
	inWorld(t, func(w *world) {
		w.hold("home")
		w.start()
		blank := Condition{State: Failed, Code: "no_filesystem", Reason: "it is blank"}
		w.d.tracker.reportVolumes(w.d.tracker.read().setup, []status.Volume{{Name: "home", Condition: blank}})
		w.want(Failed, "no_filesystem", "it is blank")
		w.hold("guard")
		w.apply()
		if current, _ := w.d.tracker.Watch(); current.State != Starting {
			t.Fatalf("the node is %s: %s", current.State, current.Reason)
		}
		w.let("guard")
		w.let("home")
		w.want(Ready, "")
	})
}

func TestOnlyAFileIsOfferedToBeReadAgain(t *testing.T) {
	for name, want := range map[string]bool{"/root/new.yaml": true, "stdin": false} {
		message := standInWarning(name).Message
		if strings.Contains(message, "agent apply "+name) != want || !strings.Contains(message, "agent apply --reset") {
			t.Errorf("for %s: %s", name, message)
		}
	}
}
