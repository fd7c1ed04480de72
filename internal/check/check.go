// Package check owns the tests of landfall.checks: trying one, and how often.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"syscall"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/host/command"
	"github.com/landfall-agent/landfall/internal/mask"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/steplog"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/systemd"
)

const (
	defaultTimeout = 5 * time.Second
	passingEvery   = 5 * time.Second
	// A failing check is tried again soon at first, since someone is waiting.
	failingSoonest = 100 * time.Millisecond
	failingLatest  = time.Second
)

// Watch tries a check until ctx ends, and reports nil or why it fails. One that
// has passed must fail twice in a row before that is reported.
func Watch(ctx context.Context, try func(context.Context) error, report func(error)) {
	forgive, backoff := false, retry.Backoff{First: failingSoonest, Max: failingLatest}
	for {
		err := try(ctx)
		if ctx.Err() != nil {
			return
		}
		if err == nil || !forgive {
			report(err)
		}
		pause := passingEvery
		if forgive = err == nil; forgive {
			backoff = retry.Backoff{First: failingLatest, Max: failingLatest}
		} else {
			pause = backoff.Next()
		}
		if retry.Sleep(ctx, pause) != nil {
			return
		}
	}
}

// Failure is why a check fails.
type Failure struct {
	// error holds no URL, argument or output, since everyone may read it.
	error
	// Output is the last lines that a command printed.
	Output []string
}

// Try tests a check once. Any error is a *Failure.
func Try(ctx context.Context, c userdata.Check, secrets bootstrap.Secrets, manager *systemd.Manager) error {
	limit := cmp.Or(c.Timeout, defaultTimeout)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var err error
	var output []string
	switch {
	case c.HTTP != "":
		err = get(ctx, c.HTTP)
	case c.TCP != "":
		err = connect(ctx, c.TCP)
	case c.Unit != "":
		err = active(ctx, manager, c.Unit)
	default:
		output, err = run(ctx, command.Spec{Argv: c.Run.Argv, Script: c.Run.Script, User: c.User, Env: secrets.Env}, secrets.Masked)
	}
	if err == nil {
		return nil
	} else if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("no answer within %s", limit)
	}
	return &Failure{err, output}
}

func get(ctx context.Context, address string) error {
	client := http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true}, // and no proxy
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return errors.New("its URL is not valid")
	}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("HTTP status %d", response.StatusCode)
	}
	return nil
}

func connect(ctx context.Context, address string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}

func run(ctx context.Context, spec command.Spec, values []string) ([]string, error) {
	process, output, err := spec.Start(ctx)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	defer context.AfterFunc(ctx, func() { _ = syscall.Kill(-process.Pid, syscall.SIGKILL) })()

	var printed steplog.TailBuffer
	var state *os.ProcessState
	masked := mask.NewWriter(&printed, values)
	host.CopyWhile(masked, output, func() { state, err = process.Wait() })
	_ = masked.Flush() // a TailBuffer takes every write
	if err == nil && !state.Success() {
		return printed.Tail(), errors.New(state.String())
	}
	return nil, err
}
