package agent

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/landfall-agent/landfall/internal/check"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/status"
)

// watchCheck keeps one check's line up to date until ctx ends.
func watchCheck(ctx context.Context, t *tracker, node *modules.Node, try func(context.Context) error) {
	last := status.Condition{State: status.Pending}
	var lastOutput []string
	var outputAt time.Time
	check.Watch(ctx, try, func(err error) {
		next := last.Become(status.Passing, "", "", time.Now())
		if err != nil {
			next = last.Become(status.Failing, "check_failing", err.Error(), time.Now())
		}
		var output []string
		if failure, ok := errors.AsType[*check.Failure](err); ok {
			output = failure.Output
		}
		// Output that holds a clock would be news to the controller at every try.
		if next == last && (slices.Equal(output, lastOutput) || time.Since(outputAt) < 30*time.Second) {
			return
		}
		last, lastOutput, outputAt = next, output, time.Now()
		t.edit(node.Node, func(n *nodeState) { n.check.Condition, n.check.LogTail = next, output })
	})
}
