package agent

import "testing"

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
