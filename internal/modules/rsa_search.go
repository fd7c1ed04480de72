package modules

import (
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/ssh"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// RSASearch finds the RSA host key ahead of the step that installs it. The daemon
// runs its Search in a goroutine, and puts it in Env.
type RSASearch struct{ *ssh.RSASearch }

// NewRSASearch is for the daemon's very start, before it has written anything.
func NewRSASearch() RSASearch { return RSASearch{ssh.NewRSASearch(module.LiveMachine(Env{}))} }

// Configure ends the search if config has no use for its key. It must be called
// before the steps run.
func (s RSASearch) Configure(config *userdata.Config) { s.Consider(newPlanner(config, Env{})) }
