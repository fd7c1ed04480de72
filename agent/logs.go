package agent

import (
	"context"
	"io"
	"slices"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/steplog"
)

// logReader serves what steps have printed.
type logReader struct {
	tracker *tracker
	dir     string
}

// Logs writes what a step printed, or without a name what each did. With follow it
// goes on until the step has ended, or the boot has.
func (l logReader) Logs(ctx context.Context, name string, follow bool, w io.Writer) error {
	return l.copyLogs(ctx, name, follow, steplog.File.Copy, w)
}

// logCopier is steplog.File.Copy, or CopyTimed.
type logCopier func(steplog.File, context.Context, io.Writer, func() bool) error

func (l logReader) copyLogs(ctx context.Context, name string, follow bool, copyLog logCopier, w io.Writer) error {
	var names []string
	err := l.tracker.until(ctx, func(f *facts) bool {
		names = f.stepNames()
		return !follow || len(names) > 0 || f.node.State.Settled()
	})
	if err != nil {
		return err
	}
	if name != "" {
		if !slices.Contains(names, name) && !l.isTeardown(name) {
			return noSuchStep(name, names)
		}
		return copyLog(steplog.For(l.dir, name), ctx, w, func() bool { return follow && l.mayPrint(name, true) })
	}
	for _, name := range names {
		titled := &titledWriter{w: w, title: "==> " + name + " <==\n"}
		if err := copyLog(steplog.For(l.dir, name), ctx, titled, func() bool { return follow && l.mayPrint(name, false) }); err != nil {
			return err
		}
	}
	return nil
}

// isTeardown finds a step that may have run at an earlier shutdown.
func (l logReader) isTeardown(name string) bool {
	boot := l.tracker.read().boot
	return boot != nil && slices.ContainsFunc(boot.Teardown, func(step bootstrap.Step) bool { return step.Name == name })
}

// mayPrint reports whether more output is to be waited for from a step. Among all
// steps, one in the background is not, nor one that a failure keeps from starting.
func (l logReader) mayPrint(name string, alone bool) (more bool) {
	l.tracker.view(func(f *facts) {
		switch step := f.step(name); {
		case step == nil:
		case step.State == bootstrap.Running:
			more = alone || !step.background
		case step.State == bootstrap.Pending:
			more = alone || !f.node.State.Settled()
		}
	})
	return more
}

// titledWriter puts a title before the first write, if there is one.
type titledWriter struct {
	w     io.Writer
	title string
}

func (t *titledWriter) Write(p []byte) (int, error) {
	if t.title != "" {
		if _, err := io.WriteString(t.w, t.title); err != nil {
			return 0, err
		}
		t.title = ""
	}
	return t.w.Write(p)
}
