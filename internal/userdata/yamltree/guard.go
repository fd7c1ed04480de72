package yamltree

import (
	"fmt"
	"path"
	"runtime"
	"strings"
)

// Guard runs read, and turns a panic into an error. The same input would crash
// the agent at every start, and nobody would be told why.
func (r *Report) Guard(at Place, read func()) {
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		// Only the runtime's messages are sure to quote none of the input.
		what := fmt.Sprintf("a panic of type %T", cause)
		if failure, ok := cause.(runtime.Error); ok {
			what = failure.Error()
		}
		r.Stopped = true
		r.Errorf(at, CodeInternal, "Landfall crashed while reading this (%s, at %s); that is a bug in Landfall, so please report it", what, panicSite())
	}()
	read()
}

// panicSite names the line that panicked, when called from a deferred function.
func panicSite() string {
	callers := make([]uintptr, 64)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "internal/runtime") {
			return fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line)
		}
	}
}
