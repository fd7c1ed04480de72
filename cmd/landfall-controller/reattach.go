package main

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// returnWithin is how long an agent that has left a command behind gets to come back.
const returnWithin = 2 * time.Minute

var remoteUnit = regexp.MustCompile(`landfall-remote-([0-9a-z]+)\.service`)

// detachedID returns the ID of the command that an error says goes on without its agent, or "".
func detachedID(err error) string {
	if tunnel.CodeOf(err) != tunnel.CodeDetached {
		return ""
	}
	if found := remoteUnit.FindStringSubmatch(err.Error()); found != nil {
		return found[1]
	}
	return ""
}

// reattach prints the rest of a detached command's output once its node is back, and returns
// its exit code. run runs a command on that node.
func reattach(ctx context.Context, id string, limit time.Duration, out io.Writer, run func(argv []string, stdout io.Writer) (int, error)) (int, error) {
	rest := &unrepeated{to: out}
	pause := retry.Backoff{First: retryPause, Max: time.Second}
	for deadline := time.Now().Add(limit); ; {
		rest.offset = 0 // each attempt prints from the beginning
		code, err := run([]string{"agent", "remote", id}, rest)
		switch problem := tunnel.CodeOf(err); {
		case err == nil:
			return code, nil
		case problem == tunnel.CodeDetached:
			deadline = time.Now().Add(limit) // it was back, and has restarted again
		case problem == "", problem == tunnel.CodeNotAllowed, problem == registry.CodeNotFound, time.Now().After(deadline):
			return 0, fmt.Errorf("cannot follow the command, which may still run: %w; `agent remote %s` on the node gives its exit code", err, id)
		}
		if err := pause.Sleep(ctx); err != nil {
			return 0, err
		}
	}
}

func explainReattach(to io.Writer, id string) {
	_, _ = fmt.Fprintf(to, "the agent has stopped, and gets %s to come back; the command goes on as landfall-remote-%s.service, with no more input, and some output may be missing here\n",
		status.Span(returnWithin), id)
}

// unrepeated passes on only what lies past all that it has shown.
type unrepeated struct {
	to            io.Writer
	offset, shown int
}

func (u *unrepeated) Write(data []byte) (int, error) {
	fresh := data[min(u.shown-u.offset, len(data)):]
	u.offset += len(data)
	u.shown += len(fresh)
	_, err := u.to.Write(fresh)
	return len(data), err
}
