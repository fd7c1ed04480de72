// Package bootstrap owns running a machine's steps once: the journal that records
// them, and the transient units in which their commands outlive the caller.
package bootstrap

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"syscall"
	"time"
)

// Frequency says what must change for a step that is done to run again.
type Frequency string

// The frequencies. The zero value means PerInstance.
const (
	PerInstance Frequency = "instance"
	PerBoot     Frequency = "boot"
	// PerChange is PerInstance, and also whenever the step's Text changes.
	PerChange Frequency = "change"
	// PerVolume keeps the step's record on the filesystem at VolumePath.
	PerVolume Frequency = "volume"
	// PerOnce holds for as long as the journal does, whatever the instance.
	PerOnce Frequency = "once"
	// PerImage holds for the root filesystem, on any instance, until the step's Text
	// changes. Its record is kept apart, so that it can outlast the rest of StateDir.
	PerImage Frequency = "image"
)

// Policy says what becomes of a step that began and never ended.
type Policy string

// The policies. The zero value means RetryInterrupted.
const (
	// RetryInterrupted runs the step again, a bounded number of times.
	RetryInterrupted Policy = "retry"
	// FailInterrupted leaves it interrupted until it is retried or skipped.
	FailInterrupted Policy = "fail"
)

// Step is one unit of work.
type Step struct {
	// Name is unique among a machine's steps.
	Name string
	Per  Frequency
	// VolumePath is where the volume of a PerVolume step is mounted. The caller
	// makes sure that it is.
	VolumePath string
	// Text is whatever defines the work. Only its digest is stored.
	Text string
	// Timeout bounds each attempt; zero is no bound.
	Timeout time.Duration
	// Retries is how often a failed attempt is repeated before the step has failed.
	Retries     int
	OnInterrupt Policy
	// KeepFailure lets a failure stand until the step is retried or skipped.
	// Otherwise the next boot tries again.
	KeepFailure bool
	// Provisional marks a stand-in for work that could not be read. Its record
	// gives way to a step of the same name with another Text.
	Provisional bool
	// Baked says that the image has the work already. The step then counts as done, with
	// CodeBaked, unless it has a record of its own.
	Baked bool
	// CommandsOnly says that Run writes nothing but through Task.Exec, so that the
	// flush after each command serves for the step too.
	CommandsOnly bool
	// Secrets, if set, is called before each command starts, and not for one that is picked up.
	Secrets func(ctx context.Context, t *Task) (Secrets, error)
	// Run does the work. If the process or the machine dies meanwhile, Run is
	// entered again: see Task.Resumed. What its errors say is shown to everyone.
	Run func(ctx context.Context, t *Task) error
}

func (s Step) digest() string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(s.Text)))
}

// State is where a step stands.
type State string

// The states of a step.
const (
	Pending     State = "pending"
	Running     State = "running"
	Done        State = "done"
	Failed      State = "failed"
	Interrupted State = "interrupted"
	Skipped     State = "skipped"
)

// Result is what is known of a step.
type Result struct {
	State State
	Since time.Time
	// Code is stable and meant for programs; Reason is meant for people.
	Code, Reason string
	Attempts     int
	// Duration is how long the last attempt took.
	Duration time.Duration
	Warnings []Warning
	// Due is set when Runner.Run would do work.
	Due bool
	// Changed is set when the step is done, but with another Text.
	Changed bool
	// Mended is set when the step has failed or was interrupted, but with another Text.
	Mended bool
	// Reboot is set when the step waits for the caller to reboot the machine.
	Reboot bool
}

// Warning is something that a step has to say although it went on.
type Warning struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

var (
	// ErrReboot is returned by a step's Run to have the machine rebooted, and to be
	// run again afterwards.
	ErrReboot = errors.New("asked for a reboot")
	// ErrInterrupted means that a command was killed, or that the machine went
	// down under it.
	ErrInterrupted = errors.New("interrupted")
	// ErrStopped is the cause with which to cancel a step's context so that its
	// commands are ended too. After any other cause they go on, to be picked up later.
	// It does not count toward the cap on interruptions, unless joined with ErrInterrupted.
	ErrStopped = errors.New("stopped on request")
)

// ExitError is a command's own failure.
type ExitError struct {
	Code int
	// Signal is set instead of Code when the command crashed.
	Signal syscall.Signal
}

func (e *ExitError) Error() string {
	switch {
	case e.Signal != 0:
		return fmt.Sprintf("ended by signal %d (%s)", e.Signal, e.Signal)
	case e.Code == 127:
		return "exit status 127 (a command was not found)"
	default:
		return fmt.Sprintf("exit status %d", e.Code)
	}
}
