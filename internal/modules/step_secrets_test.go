package modules

import (
	"fmt"
	"testing"

	"github.com/landfall-agent/landfall/bootstrap"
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

func TestABakeLeavesStepsWithSecretsToTheBoot(t *testing.T) {
	config, env := debianConfig(t, `
landfall:
  secrets: [{name: token, file: /token}]
  steps:
    - {name: plain, per: image, run: a}
    - {name: private, per: image, run: a, secrets: {T: token}}
    - {name: follower, per: image, run: a}
`)
	bake, err := PlanBake(BakeInput{Config: config, Elsewhere: config, Env: env, Has: func(bootstrap.Step) bool { return false }})
	if err != nil {
		t.Fatal(err)
	}
	const want = "[follower is left to the boot: it follows private private is left to the boot: it has secrets, which an image must not hold]"
	if last := bake.Steps[len(bake.Steps)-1].Name; last != "plain" || fmt.Sprint(bake.Notes) != want {
		t.Errorf("the bake ends with %s, and says %q", last, bake.Notes)
	}
}
