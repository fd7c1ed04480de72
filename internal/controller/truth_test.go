package controller_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/internal/controller"
	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/need"
	"github.com/landfall-agent/landfall/internal/testing/postgres"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
)

// noStaleState has a node degrade while spoil keeps that from being recorded.
func noStaleState(t *testing.T, c *controllertest.Controller, spoil func() (mend func())) {
	m := c.Join("web", "exec")
	mend := spoil()
	m.Become(status.Degraded, "the home is gone")
	awaitHealth(t, c, 503)
	_, err := c.Wait(t.Context(), "web", time.Millisecond)
	wantCode(t, err, tunnel.CodeUnavailable)
	wantText(t, fmt.Sprint(err), "disk is full")
	for _, path := range []string{"/", "/v1/nodes", "/v1/nodes/web", "/v1/nodes/web/boots", "/v1/nodes/web/drain"} {
		response, err := c.Transport.RoundTrip(localRequest(t, c, path))
		check(t, err)
		if check(t, response.Body.Close()); response.StatusCode != http.StatusServiceUnavailable {
			t.Errorf("%s gave %s", path, response.Status)
		}
	}
	if got := operate(t, c.Client, "web", shell("echo here"), nil); got != (outcome{stdout: "here\n"}) {
		t.Errorf("exec gave %+v", got)
	}
	mend()
	wantText(t, c.AwaitState("web", status.Degraded).Reason, "the home is gone")
}

func localRequest(t *testing.T, c *controllertest.Controller, path string) *http.Request {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, c.URL+path, nil)
	check(t, err)
	return request
}

func TestFullDiskGivesNoStaleState(t *testing.T) {
	need.Root(t)
	t.Parallel()
	dir := t.TempDir()
	check(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=8m,mode=700"))
	t.Cleanup(func() { check(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	noStaleState(t, controllertest.Start(t, controller.Config{DataDir: dir}), func() func() {
		filler := filepath.Join(dir, "filler")
		if err := os.WriteFile(filler, make([]byte, 8<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk gave %v", err)
		}
		return func() { check(t, os.Remove(filler)) }
	})
}

func TestRoomForTheLeaseAloneGivesNoStaleState(t *testing.T) {
	c := start(t)
	db, err := sql.Open("sqlite", "file:"+filepath.Join(c.Config.DataDir, "controller.db")+"?_pragma=busy_timeout(60000)")
	check(t, err)
	defer db.Close()
	run := func(statement string) {
		_, err := db.ExecContext(t.Context(), statement)
		check(t, err)
	}
	noStaleState(t, c, func() func() {
		run(`CREATE TRIGGER no_room BEFORE UPDATE ON boots WHEN NEW.record LIKE '%degraded%' BEGIN SELECT RAISE(FAIL, 'no room'); END`)
		return func() { run(`DROP TRIGGER no_room`) }
	})
}

func tokenTakesItsStreamsAlong(t *testing.T, _ *postgres.Server, a, b *controllertest.Controller) {
	m := a.Machine(uplink.Options{Token: a.NodeToken("web"), Allow: []string{"logs", "exec"}})
	following := make(chan error)
	m.WriteLogs = func(ctx context.Context, _ string, _ bool, w io.Writer) error {
		_, err := io.WriteString(w, "a line\n")
		following <- err
		<-ctx.Done()
		following <- nil
		return nil
	}
	m.Boot().AwaitConnected()
	a.NodeToken("absent")
	for code, end := range map[string]func(id string){
		tunnel.CodeTokenRevoked: func(id string) { check(t, a.RevokeToken(t.Context(), id)) },
		tunnel.CodeTokenExpired: func(string) { b.Clock.Advance(2 * time.Hour) },
	} {
		token := b.Token(api.TokenRequest{Kind: "api", TTL: "1h"})
		client, err := api.NewClient("http://"+b.HTTP, token.Token, "")
		check(t, err)
		ended := make(chan error, 3)
		go func() {
			_, err := client.Wait(t.Context(), "absent", time.Hour)
			ended <- err
		}()
		for _, request := range []tunnel.Request{shell("cat"), {Op: tunnel.OpLogs, Follow: true}} {
			stream, err := client.Open(t.Context(), "web", request)
			check(t, err)
			go func() {
				_, err := stream.Collect(io.Discard, io.Discard)
				_ = stream.Close()
				ended <- err
			}()
		}
		check(t, <-following)
		plain := localRequest(t, &controllertest.Controller{Client: client}, "/v1/nodes/web/logs?follow=true")
		plain.Header.Set("Authorization", "Bearer "+token.Token)
		log, err := client.Transport.RoundTrip(plain)
		check(t, errors.Join(err, <-following))

		end(token.ID)
		for range cap(ended) {
			wantCode(t, <-ended, code)
		}
		if _, err := io.ReadAll(log.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("the log over plain HTTP ended with %v", err)
		}
		check(t, errors.Join(log.Body.Close(), <-following, <-following))
	}
}
