package main

import (
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/testing/reference"
)

func TestReferenceIsCurrent(t *testing.T) {
	const page = "../../docs/reference/commands.md"
	agent, _, _ := strings.Cut(reference.Read(t, page), reference.ControllerHeading)
	reference.Check(t, page, agent+reference.Commands(newRoot()))
}
