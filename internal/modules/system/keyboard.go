package system

import (
	"context"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/module"
)

// Keyboard sets the keyboard's layout.
var Keyboard = module.Module{Name: "keyboard", List: module.ConfigList, Keys: "keyboard", Plan: planKeyboard}

func planKeyboard(p *module.Planner) []module.Job {
	keyboard := p.Keyboard
	if keyboard == nil {
		return nil
	}
	run := func(ctx context.Context, m *module.Machine) error {
		if p.Family() != module.Debian {
			return m.Run(ctx, "localectl", "set-x11-keymap", "--", keyboard.Layout, keyboard.Model, keyboard.Variant, keyboard.Options)
		}
		// Shells read the file, and so does systemd, which wants double quotes.
		quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`").Replace
		text := module.AsLines(
			`XKBMODEL="`+quote(keyboard.Model)+`"`,
			`XKBLAYOUT="`+quote(keyboard.Layout)+`"`,
			`XKBVARIANT="`+quote(keyboard.Variant)+`"`,
			`XKBOPTIONS="`+quote(keyboard.Options)+`"`,
			`BACKSPACE="guess"`)
		if err := m.Ensure("/etc/default/keyboard", text, 0o644); err != nil {
			return err
		}
		return m.RestartIfStarted(ctx, "console-setup.service")
	}
	return []module.Job{{Summary: "set the keyboard's layout to " + keyboard.Layout, Input: keyboard, Run: run}}
}
