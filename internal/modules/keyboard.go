package modules

import (
	"context"
	"strings"
)

func planKeyboard(p *planner) []job {
	keyboard := p.Keyboard
	if keyboard == nil {
		return nil
	}
	run := func(ctx context.Context, m *machine) error {
		if p.family() != debian {
			return m.run(ctx, "localectl", "set-x11-keymap", "--", keyboard.Layout, keyboard.Model, keyboard.Variant, keyboard.Options)
		}
		// Shells read the file, and so does systemd, which wants double quotes.
		quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`").Replace
		text := asLines(
			`XKBMODEL="`+quote(keyboard.Model)+`"`,
			`XKBLAYOUT="`+quote(keyboard.Layout)+`"`,
			`XKBVARIANT="`+quote(keyboard.Variant)+`"`,
			`XKBOPTIONS="`+quote(keyboard.Options)+`"`,
			`BACKSPACE="guess"`)
		if err := m.ensure("/etc/default/keyboard", text, 0o644); err != nil {
			return err
		}
		return m.restartIfActive(ctx, "console-setup.service")
	}
	return []job{{summary: "set the keyboard's layout to " + keyboard.Layout, input: keyboard, run: run}}
}
