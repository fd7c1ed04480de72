package bootstrap

import "testing"

func TestBakedStepIsDoneUntilItIsRetried(t *testing.T) {
	m := newMachine(t)
	r, step := m.open(), m.step("s")
	step.Baked = true
	if result := r.Run(t.Context(), step); result.State != Done || result.Code != CodeBaked || result.Attempts != 0 {
		t.Errorf("got %+v", result)
	}
	if err := r.Retry(step); err != nil {
		t.Fatal(err)
	}
	if result := r.Run(t.Context(), step); result.State != Done || result.Code != "" || result.Attempts != 1 {
		t.Errorf("got %+v", result)
	}
}
