package main

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/internal/tunnel"
)

func TestReattachRepeatsNothingAndGivesUp(t *testing.T) {
	away := tunnel.Problemf(tunnel.CodeNotConnected, "web is not connected")
	attempts := []struct {
		output string
		err    error
	}{{"", away}, {"one\n", tunnel.Problemf(tunnel.CodeDetached, "again")}, {"on", away}, {"one\ntwo\n", nil}}
	var out strings.Builder
	code, err := reattach(t.Context(), "abc", time.Hour, &out, func(_ []string, stdout io.Writer) (int, error) {
		next := attempts[0]
		attempts = attempts[1:]
		_, _ = io.WriteString(stdout, next.output)
		return 7, next.err
	})
	if code != 7 || err != nil || out.String() != "one\ntwo\n" {
		t.Errorf("got %d, %v, %q", code, err, &out)
	}

	_, err = reattach(t.Context(), "abc", -1, &out, func([]string, io.Writer) (int, error) { return 0, away })
	if err == nil || !strings.Contains(err.Error(), "web is not connected; `agent remote abc`") {
		t.Errorf("a node that stays away gave %v", err)
	}
}
