// Package module owns what every cloud-config module is written with: the Planner
// that it decides from, the Jobs that it returns, and the Machine that those change.
package module

import (
	"context"
	"time"
)

// Job is a step as a module describes it.
type Job struct {
	// Name replaces cloud-config/MODULE. Part is added to either, where a module
	// has several steps.
	Name, Part string
	// Volume makes the job wait until that volume is mounted and has its owner.
	Volume  string
	Per     string // userdata.PerInstance when empty
	Summary string
	// Input is whatever in the configuration defines the work.
	Input any
	// Script marks a user's program, which is not run again after a crash.
	Script bool
	// Slow lifts the time limit: a package manager is better late than killed.
	Slow bool
	Run  func(context.Context, *Machine) error
}

// BuiltInTimeout limits a job that is neither a script nor slow.
const BuiltInTimeout = 10 * time.Minute

// Module is one of cloud-init's modules, or the part of one that has a place of
// its own in the order.
type Module struct {
	Name string // as cloud-init's module lists spell it
	// Plan is nil for a module whose work is part of another's.
	Plan func(*Planner) []Job
	// List is the module list that usually has it, and that turns it off by leaving
	// it out. It is empty for a further part of a module, and for what always runs.
	List string
	// Keys are the top-level keys that ask for it.
	Keys string
	// Check reports what the steps would refuse, without the machine at hand.
	Check func(*Checker)
}

// cloud-init's module lists.
const (
	InitList   = "cloud_init_modules"
	ConfigList = "cloud_config_modules"
	FinalList  = "cloud_final_modules"
)
