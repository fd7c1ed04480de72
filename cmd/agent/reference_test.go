package main

import (
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/testing/reference"
)

func TestReferenceIsCurrent(t *testing.T) {
	const page = "../../docs/reference/commands.md"
	const opening = "# Commands\n\nThis page describes [`agent`](#agent), which runs on each machine, and [`landfall-controller`](#landfall-controller).\n" +
		"A flag in brackets, such as `[--json]`, is described once, under its program. Give a command `--help` to see examples.\n"
	_, controller, _ := strings.Cut(reference.Read(t, page), reference.ControllerHeading)
	reference.Check(t, page, reference.Notice+opening+reference.Commands(newRoot())+reference.ControllerHeading+controller)
}
