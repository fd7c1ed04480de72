package uplink_test

import (
	"context"
	"crypto/tls"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
	"github.com/landfall-agent/landfall/systemd"
)

func TestCommandInAUnit(t *testing.T) {
	s, muxes := newScript(t), make(chan *tunnel.Mux, 100)
	dirs, shown, withdrawn := make(chan string, 10), make(chan status.Warning, 10), make(chan status.Warning, 10)
	var supervisors sync.WaitGroup
	t.Cleanup(supervisors.Wait)
	options := at(s.listen(func(conn *tls.Conn) {
		if mux, _, err := tunnel.ControllerMux(conn, tunnel.Welcome{HeartbeatMS: controllertest.Timeout.Milliseconds()}); err == nil {
			muxes <- mux
			<-mux.Closed()
		}
	}))
	options.Allow = []string{tunnel.AllowExec}
	options.Units = &uplink.Units{
		Dir: t.TempDir(), Warn: func(w status.Warning) { shown <- w }, Withdraw: func(w status.Warning) { withdrawn <- w },
		Start: func(_ context.Context, unit systemd.Transient) error {
			dirs <- unit.Argv[0]
			supervisors.Go(func() { _ = uplink.Supervise(t.Context(), unit.Argv[0]) })
			return nil
		},
	}
	s.runNode(options)
	mux := <-muxes
	start := func(script string) *tunnel.Stream {
		conn, err := mux.Open()
		if err != nil {
			t.Fatal(err)
		}
		stream := tunnel.NewStream(conn)
		if err := stream.Ask(tunnel.Request{Op: tunnel.OpExec, Argv: []string{"sh", "-c", script}}); err != nil {
			t.Fatal(err)
		}
		return stream
	}

	var stdout, stderr strings.Builder
	stream := start("cat; echo oops >&2; exit 3")
	_ = stream.Feed(strings.NewReader("input"))
	if code, err := stream.Collect(&stdout, &stderr); code != 3 || err != nil || stdout.String() != "input" || stderr.String() != "oops\n" {
		t.Errorf("got %d, %v, %q, %q", code, err, &stdout, &stderr)
	}
	<-dirs

	// The command prints 5 if its input ends, and 124 if it stays open.
	gate := filepath.Join(t.TempDir(), "go")
	stream = start("echo up; until [ -e " + gate + " ]; do sleep 0.05; done; timeout 0.2 sh -c 'cat; exit 5'; echo $?; exit 7")
	if _, _, err := stream.ReadFrame(); err != nil {
		t.Fatal(err)
	}
	dir := <-dirs
	mux.Close()
	for !strings.Contains((<-shown).Message, filepath.Base(dir)) {
		t.Log("the first command was slow to leave")
	}
	if err := os.WriteFile(gate, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	stdout.Reset()
	if code, err := uplink.Await(t.Context(), dir, &stdout); code != 7 || err != nil || stdout.String() != "124\n" {
		t.Errorf("after the tunnel broke: %d, %v, %q", code, err, &stdout)
	}
	<-withdrawn
	if _, err := uplink.Await(t.Context(), dir+"x", io.Discard); err == nil || !strings.Contains(err.Error(), "no remote command") {
		t.Errorf("an unknown command: %v", err)
	}
}
