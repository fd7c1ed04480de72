package bootstrap

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/host/command"
)

// jobVersion is the version of an order and an outcome. An upgrade can put a
// different release at each end, so fields may be added but not changed.
const jobVersion = 1

// The files in a job's directory.
const (
	orderFile = "order"
	// takenFile is the order, renamed by the one supervisor that runs it, which
	// keeps it locked while it lives.
	takenFile   = "taken"
	outcomeFile = "outcome"
	// bellFile is a FIFO on which the supervisor says that the outcome is there.
	bellFile = "bell"
	// stalledFile names the disk that the supervisor waits for after the command.
	stalledFile = "stalled"
)

// job is the directory through which a Task and a supervisor agree on one
// command. Either may die at any moment, and the command still runs at most once.
type job struct {
	dir   string
	order order
	// secrets is known only to the supervisor that has taken the job.
	secrets Secrets
}

type order struct {
	Version int          `json:"version"`
	Command command.Spec `json:"command"`
	// Logs is the step's log, and then the command's Tee if it has one.
	Logs []string `json:"logs"`
	// Keep is where a copy of the outcome lasts across a reboot.
	Keep string `json:"keep,omitempty"`
	// Optional is the mount points whose flush may fail, and Hung those not to try.
	Optional []string `json:"optional,omitempty"`
	Hung     []string `json:"hung,omitempty"`
}

type outcome struct {
	Version int            `json:"version"`
	Code    int            `json:"code"`
	Signal  syscall.Signal `json:"signal,omitempty"`
	// Stopped is set when the unit was told to stop before the command had ended.
	Stopped bool `json:"stopped,omitempty"`
	// Problem is why the command did not start, or its writes did not reach the disk.
	Problem  string    `json:"problem,omitempty"`
	Warnings []Warning `json:"warnings,omitempty"`
}

func (o outcome) err() error {
	switch {
	case o.Problem != "":
		return errors.New(o.Problem)
	case o.Stopped:
		return fmt.Errorf("%w: its unit was stopped", ErrInterrupted)
	case o.Signal == syscall.SIGKILL, o.Signal == syscall.SIGTERM, o.Signal == syscall.SIGINT, o.Signal == syscall.SIGHUP:
		return fmt.Errorf("%w by signal %d (%s)", ErrInterrupted, o.Signal, o.Signal)
	case o.Code != 0 || o.Signal != 0:
		return &ExitError{Code: o.Code, Signal: o.Signal}
	default:
		return nil
	}
}

func (j job) file(name string) string { return filepath.Join(j.dir, name) }

// prepare lays the job out, unless that was done before, and opens its bell.
func (j job) prepare() (*os.File, error) {
	if _, err := os.Stat(j.dir); errors.Is(err, fs.ErrNotExist) {
		text, err := json.Marshal(j.order)
		if err != nil {
			return nil, err
		}
		draft := job{dir: j.dir + ".new"}
		err = errors.Join(
			os.RemoveAll(draft.dir),
			os.MkdirAll(draft.dir, 0o700),
			os.WriteFile(draft.file(orderFile), text, 0o600),
			syscall.Mkfifo(draft.file(bellFile), 0o600))
		if err != nil {
			return nil, err
		}
		if err := os.Rename(draft.dir, j.dir); err != nil {
			return nil, err
		}
	}
	return j.openBell()
}

// openBell opens both ends, so that it neither waits for a peer nor sees EOF.
func (j job) openBell() (*os.File, error) { return os.OpenFile(j.file(bellFile), os.O_RDWR, 0) }

// take claims the job and reads its order. The claim shows as alive until the
// returned file is closed.
func (j *job) take() (*os.File, error) {
	file, err := os.Open(j.file(orderFile))
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil {
		err = json.NewDecoder(file).Decode(&j.order)
	}
	if err == nil {
		j.secrets, err = j.collect()
	}
	if err == nil {
		err = os.Rename(j.file(orderFile), j.file(takenFile))
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (j job) taken() bool {
	_, err := os.Stat(j.file(takenFile))
	return err == nil
}

// withdrawn tells a supervisor that its job has been removed, as it is when the
// command seals the machine, and that it must leave no trace.
func (j job) withdrawn() bool { return !j.taken() }

// supervised reports whether the supervisor that took the job is alive.
func (j job) supervised() bool {
	file, err := os.Open(j.file(takenFile))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer file.Close()
	return syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
}

// publish hands an outcome over. The lasting copy is written only once the
// command's own writes are on disk, so that it can never vouch for lost ones.
func (j job) publish(ctx context.Context, result outcome) error {
	result.Version = jobVersion
	if j.order.Keep != "" {
		warnings, err := newFlusher(j.order.Hung...).flush(ctx, j.order.Optional, func(reason string) {
			_ = durable.WriteFile(j.file(stalledFile), []byte(reason), 0o600) // it is written again in a second
		})
		if result.Warnings = warnings; err != nil && result.err() == nil {
			result.Problem = err.Error()
		}
	}
	text, err := json.Marshal(result)
	if err != nil {
		return err
	}
	// Neither copy needs a sync, and the disk may be full: without an outcome, a
	// command counts as interrupted.
	if j.order.Keep != "" && os.MkdirAll(filepath.Dir(j.order.Keep), 0o700) == nil {
		_ = os.WriteFile(j.order.Keep, text, 0o600)
	}
	err = durable.WriteFile(j.file(outcomeFile), text, 0o600)
	if bell, failure := j.openBell(); failure == nil {
		_, _ = bell.Write([]byte{0})
		_ = bell.Close()
	}
	return err
}

func (j job) outcome() (result outcome, found bool) {
	path := j.file(outcomeFile)
	if _, err := os.Stat(j.dir); err != nil {
		path = j.order.Keep // the job is from an earlier boot, if it ever was
	}
	text, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(text, &result) != nil {
		return outcome{}, false
	}
	return result, result.Version > 0
}
