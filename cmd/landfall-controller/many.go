package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const (
	defaultParallel = 32
	// maxLine is where a line without an end is broken.
	maxLine = 64 << 10
)

// selection is how a command is told its nodes: by names and globs, or by group.
type selection struct {
	group    string
	states   []string
	parallel int
}

func (s *selection) addGroupFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.group, "group", "", "work on the members of the group `NAME`, in place of NODE")
}

func (s *selection) addFlags(cmd *cobra.Command, parallel int) {
	s.addGroupFlag(cmd)
	cmd.Flags().StringSliceVar(&s.states, "state", nil, "with a group or a glob, work only on the nodes in `STATE`, which may be a comma-separated list")
	cmd.Flags().IntVar(&s.parallel, "parallel", parallel, "work on at most `N` nodes at a time")
}

// arguments wants NODE, or several if it is alone, unless there is a group; and then the others.
func (s *selection) arguments(others ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case cmd.Flags().Changed("group") && s.group == "":
			return errors.New("--group is empty")
		case cmd.Flags().Changed("parallel") && s.parallel < 1:
			return errors.New("--parallel must be positive")
		case s.group != "" && len(args) > len(others):
			return errors.New("give NODE or --group, not both")
		case s.group != "":
			return arguments(0, others...)(cmd, args)
		case len(others) == 0:
			return someNodes(cmd, args)
		}
		return arguments(0, append([]string{"NODE"}, others...)...)(cmd, args)
	}
}

// nodeWords is how many arguments stand for NODE.
func (s *selection) nodeWords() int {
	if s.group != "" {
		return 0
	}
	return 1
}

func checkStates(states []string) error {
	for _, state := range states {
		if !slices.Contains(registry.States(), status.State(state)) {
			return usagef("--state has %q, which is not one of %s", state, registry.States())
		}
	}
	return nil
}

func isGlob(word string) bool { return strings.ContainsAny(word, "*?[") }

// many reports whether words may stand for more than one node. Output has the same form however many they do.
func (s *selection) many(words []string) bool {
	return s.group != "" || len(words) > 1 || slices.ContainsFunc(words, isGlob)
}

// find returns the nodes that the group or the patterns stand for. It is an error if one stands for none.
func (s *selection) find(ctx context.Context, client *api.Client, patterns []string) ([]registry.Summary, error) {
	nodes, err := client.FindMembers(ctx, s.group, patterns, s.states)
	if err != nil {
		return nil, err
	}
	which := "node"
	if len(s.states) > 0 {
		which += " that is " + strings.Join(s.states, " or ")
	}
	if s.group != "" && len(nodes) == 0 {
		return nil, tunnel.Problemf(registry.CodeNotFound, "group %q has no %s; `landfall-controller nodes` lists the nodes and their groups", s.group, which)
	}
	for _, pattern := range patterns {
		if isGlob(pattern) && !slices.ContainsFunc(nodes, func(node registry.Summary) bool { return registry.Scope{Nodes: pattern}.Covers(node.Name) }) {
			return nil, tunnel.Problemf(registry.CodeNotFound, "%q matches no %s; `landfall-controller nodes` lists them", pattern, which)
		}
	}
	return nodes, nil
}

// names returns each node once: a second drain would end the first.
func (s *selection) names(ctx context.Context, client *api.Client, words []string) ([]string, error) {
	names := slices.DeleteFunc(slices.Clone(words), isGlob)
	globs := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return !isGlob(word) })
	if len(s.states) > 0 && len(names) > 0 {
		return nil, usagef("--state chooses among a group or a glob, and %s is a name", names[0])
	}
	if err := checkStates(s.states); err != nil {
		return nil, err
	}
	if s.group != "" || len(globs) > 0 {
		nodes, err := s.find(ctx, client, globs)
		if err != nil {
			return nil, err
		}
		for _, node := range nodes {
			names = append(names, node.Name)
		}
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(names, func(name string) (repeated bool) {
		repeated, seen[name] = seen[name], true
		return repeated
	}), nil
}

// onlyNode resolves the NODE of a command that can serve only one.
func onlyNode(ctx context.Context, client *api.Client, word string) (string, error) {
	names, err := new(selection).names(ctx, client, []string{word})
	switch {
	case err != nil:
		return "", err
	case len(names) > 1:
		return "", usagef("%q matches %d nodes, such as %s and %s, and this is for one", word, len(names), names[0], names[1])
	}
	return names[0], nil
}

// job is a command's work on one node. It returns an exitCode for a failure that it has explained.
type job func(name string, stdout, stderr io.Writer) error

// each runs a job for each chosen node, whatever becomes of the others. With many, each line
// is named by its node, a summary follows, and the exit code is that of the first that failed.
func (s *selection) each(cmd *cobra.Command, client *api.Client, words []string, do job) error {
	names, err := s.names(cmd.Context(), client, words)
	if err != nil {
		return err
	}
	if !s.many(words) {
		return do(names[0], cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	var printing sync.Mutex
	var jobs errgroup.Group
	jobs.SetLimit(cmp.Or(s.parallel, defaultParallel))
	codes := make([]int, len(names))
	for i, name := range names {
		jobs.Go(func() error {
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			stdout, stderr := &namedLines{name: name, to: cmd.OutOrStdout(), lock: &printing}, &namedLines{name: name, to: cmd.ErrOrStderr(), lock: &printing}
			err := do(name, stdout, stderr)
			unwritten := errors.Join(stdout.flush(), stderr.flush())
			if code, explained := errors.AsType[exitCode](err); explained {
				codes[i] = int(code)
			} else if err != nil && cmd.Context().Err() == nil {
				codes[i] = codeOf(err)
				_, _ = fmt.Fprintln(stderr, status.Printable(err.Error()))
			}
			return unwritten
		})
	}
	if err := cmp.Or(jobs.Wait(), cmd.Context().Err()); err != nil {
		return err
	}
	cmd.PrintErrln(summary(names, codes))
	return exitCode(cmp.Or(codes...))
}

func summary(names []string, codes []int) string {
	var failed []string
	for i, code := range codes {
		if code != 0 {
			failed = append(failed, fmt.Sprintf("%s (exit %d)", names[i], code))
		}
	}
	line := fmt.Sprintf("%d of %d succeeded", len(names)-len(failed), len(names))
	if len(failed) > 0 {
		line += "; failed: " + status.Printable(strings.Join(failed, ", "))
	}
	return line
}

// namedLines writes whole lines, each after a node's name.
type namedLines struct {
	name    string
	to      io.Writer
	lock    *sync.Mutex
	partial []byte
}

func (n *namedLines) Write(data []byte) (int, error) {
	n.partial = append(n.partial, data...)
	end := bytes.LastIndexByte(n.partial, '\n') + 1
	if len(n.partial)-end > maxLine {
		end = len(n.partial)
	}
	return len(data), n.emit(end)
}

func (n *namedLines) flush() error { return n.emit(len(n.partial)) }

func (n *namedLines) emit(end int) error {
	if end == 0 {
		return nil
	}
	var text bytes.Buffer
	for line := range bytes.Lines(n.partial[:end]) {
		fmt.Fprintf(&text, "%s: %s\n", status.Printable(n.name), bytes.TrimSuffix(line, []byte("\n")))
	}
	n.partial = slices.Delete(n.partial, 0, end)
	n.lock.Lock()
	defer n.lock.Unlock()
	_, err := text.WriteTo(n.to)
	return err
}
