package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"
)

// A stage stands in for a test, so that the demo can use the tests' rig.
type stage struct {
	ctx      context.Context
	began    time.Time
	cleanups []func()
	failed   bool
}

// perform runs play and then its clean-ups, also after a failure or Ctrl-C, and
// returns the exit code.
func perform(play func(*stage)) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	s := &stage{ctx: ctx, began: time.Now()}
	untilFatal(func() { play(s) })
	for _, cleanup := range slices.Backward(s.cleanups) {
		untilFatal(cleanup)
	}
	switch {
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "\ninterrupted; everything is cleaned up")
		return 130
	case s.failed:
		return 1
	default:
		return 0
	}
}

func untilFatal(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}

func (s *stage) Cleanup(f func())         { s.cleanups = append(s.cleanups, f) }
func (s *stage) Context() context.Context { return s.ctx }
func (s *stage) Failed() bool             { return s.failed }
func (*stage) Helper()                    {}

func (*stage) Logf(format string, args ...any) { show(fmt.Sprintf(format, args...)) }

func (s *stage) Errorf(format string, args ...any) {
	// After Ctrl-C, whatever was under way fails, and that is no news.
	if s.ctx.Err() == nil {
		s.failed = true
		fmt.Fprintf(os.Stderr, "demo: "+format+"\n", args...)
	}
}

func (s *stage) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	runtime.Goexit()
}

func (s *stage) TempDir() string {
	dir, err := os.MkdirTemp("", "landfall-demo-")
	if err != nil {
		s.Fatalf("%v", err)
	}
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
