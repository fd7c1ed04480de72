package moduletest

import "context"

func (s *Scratch) ask(verb, unit string) error {
	s.Calls = append(s.Calls, "systemd: "+verb+" "+unit)
	return nil
}

// Start is noted in Calls.
func (s *Scratch) Start(_ context.Context, unit string) error { return s.ask("start", unit) }

// Stop is noted in Calls.
func (s *Scratch) Stop(_ context.Context, unit string) error { return s.ask("stop", unit) }

// Restart is noted in Calls.
func (s *Scratch) Restart(_ context.Context, unit string) error { return s.ask("restart", unit) }

// ReloadOrRestart is noted in Calls.
func (s *Scratch) ReloadOrRestart(_ context.Context, unit string) error {
	return s.ask("reload-or-restart", unit)
}

// Revive is noted in Calls.
func (s *Scratch) Revive(_ context.Context, unit string) error { return s.ask("revive", unit) }

// Enable is noted in Calls.
func (s *Scratch) Enable(_ context.Context, unit string) error { return s.ask("enable", unit) }

// Disable is noted in Calls.
func (s *Scratch) Disable(_ context.Context, unit string) error { return s.ask("disable", unit) }
