package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/mask"
	"github.com/landfall-agent/landfall/internal/steplog"
)

// Supervise is the main process of a command's unit; see Config.Supervisor. It runs
// the command, logs what it prints and records how it ended. It then stays for as
// long as any daemon that the command started, so that those never write to a
// broken pipe. It takes over the process's signals and children.
func Supervise(ctx context.Context, jobDir string) error {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGWINCH)
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("cannot adopt the command's orphans: %w", err)
	}
	return job{dir: jobDir}.run(ctx, signals)
}

func (j job) run(ctx context.Context, signals <-chan os.Signal) error {
	claim, err := j.take()
	if err != nil {
		return fmt.Errorf("cannot take the job, which may have run already: %w", err)
	}
	defer claim.Close()

	spec := j.order.Command
	spec.Env = slices.Concat(spec.Env, j.secrets.Env)
	process, output, err := spec.Start(ctx)
	if err != nil {
		return j.publish(ctx, outcome{Problem: mask.Text(err.Error(), j.secrets.Masked)})
	}
	defer output.Close()
	defer func() { _ = process.Release() }()
	log := steplog.File(j.order.Logs[0])
	var logs io.Writer = log
	if len(j.order.Logs) > 1 {
		logs = io.MultiWriter(log, &tee{path: j.order.Logs[1], log: log})
	}

	var status syscall.WaitStatus
	masked := mask.NewWriter(untilWithdrawn{j, logs}, j.secrets.Masked)
	host.CopyWhile(masked, output, func() { status, err = reapUntil(process.Pid) })
	_ = masked.Flush() // no log fails
	result := outcome{Stopped: toldToStop(signals)}
	switch {
	case err != nil:
		result.Problem = fmt.Sprintf("cannot wait for the command: %v", err)
	case status.Signaled():
		result.Signal = status.Signal()
	default:
		result.Code = status.ExitStatus()
	}
	if j.withdrawn() {
		logs = io.Discard
	} else {
		err = j.publish(ctx, result)
	}
	masked.Redirect(logs)                                          // the job is about to be removed, which withdraws nothing
	host.CopyWhile(masked, output, func() { _, _ = reapUntil(0) }) // no child has pid 0: this ends with the last one
	_ = masked.Flush()
	return err
}

type untilWithdrawn struct {
	job job
	to  io.Writer
}

func (u untilWithdrawn) Write(p []byte) (int, error) {
	if u.job.withdrawn() {
		return len(p), nil
	}
	return u.to.Write(p)
}

func reapUntil(pid int) (syscall.WaitStatus, error) {
	for {
		var status syscall.WaitStatus
		ended, err := syscall.Wait4(-1, &status, 0, nil)
		if ended == pid || err != nil && !errors.Is(err, syscall.EINTR) {
			return status, err
		}
	}
}

// toldToStop reports whether SIGTERM has been sent. A script that traps it may
// exit with 0 before the signal has come through here, so a harmless one is sent
// behind it and waited for.
func toldToStop(signals <-chan os.Signal) bool {
	if syscall.Kill(os.Getpid(), syscall.SIGWINCH) != nil {
		return len(signals) > 0
	}
	return <-signals == syscall.SIGTERM
}
