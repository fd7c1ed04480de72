package bootstrap

import (
	"reflect"
	"strings"
	"testing"
)

func TestAJobIsTakenOnlyWithItsSecrets(t *testing.T) {
	j := job{dir: t.TempDir() + "/job"}
	bell, err := j.prepare()
	if err != nil {
		t.Fatal(err)
	}
	defer bell.Close()
	long := strings.Repeat("\xff", 64<<10)
	secrets := Secrets{Env: []string{"A=" + long}, Masked: []string{long, "b"}}
	offer, err := j.offer(secrets)
	if err != nil {
		t.Fatal(err)
	}
	offer.Close() // the agent dies
	if _, err := j.take(); err == nil || !strings.Contains(err.Error(), "have gone with the agent") || j.taken() {
		t.Fatalf("got %v, taken: %v", err, j.taken())
	}

	if offer, err = j.offer(secrets); err != nil {
		t.Fatal(err)
	}
	defer offer.Close()
	claim, err := j.take()
	if err != nil || !reflect.DeepEqual(j.secrets, secrets) {
		t.Fatalf("the next offer gave %d variables, and %v", len(j.secrets.Env), err)
	}
	claim.Close()
}
