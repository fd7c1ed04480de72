package modules

import (
	"testing"

	"github.com/landfall-agent/landfall/internal/userdata"
)

func TestOnlyTheNamesOfSecretsChangeAStepsText(t *testing.T) {
	entry := userdata.Step{Job: userdata.Job{Name: "a", Run: userdata.Command{Script: "x"}, Secrets: map[string]string{}}}
	const before = `[] "x" [] "" ""`
	if got := ownStep(entry, nil).Text; got != before {
		t.Errorf("without secrets, got %s", got)
	}
	entry.Secrets = map[string]string{"B": "b", "A": "a"}
	if got := ownStep(entry, nil).Text; got != before+` map["A":"a" "B":"b"]` {
		t.Errorf("with secrets, got %s", got)
	}
}
