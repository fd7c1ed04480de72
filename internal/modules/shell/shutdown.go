package shell

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Shutdown is what a script's last act does to the machine.
type Shutdown string

// The kinds of Shutdown.
const (
	Nothing  Shutdown = ""
	Reboot   Shutdown = "reboot"
	PowerOff Shutdown = "poweroff"
)

// LastAct returns the shutdown that a script had come to, from its marks.
func LastAct(marks string) Shutdown {
	for line := range strings.Lines(marks) {
		if word, _, _ := strings.Cut(line, " "); Shutdown(word) == Reboot || Shutdown(word) == PowerOff {
			return Shutdown(word)
		}
	}
	return Nothing
}

// lastAct is a command that shuts the machine down and that no work follows.
type lastAct struct {
	stmt *syntax.Stmt
	kind Shutdown
}

// markShutdowns puts a mark before each last act. It syncs, because `reboot -nf`
// does not, and the mark says that all the script's work is done.
func markShutdowns(stmts []*syntax.Stmt, file string) []insertion {
	var insertions []insertion
	for _, act := range lastActs(stmts) {
		start := act.stmt.Pos().Offset()
		text := mark(string(act.kind), file, "command sync || command -p sync; ")
		if act.stmt.Background {
			insertions = append(insertions, insertion{start, text})
			continue
		}
		// Braces keep the mark with its command after && and ||.
		start, end := act.stmt.Cmd.Pos().Offset(), act.stmt.Cmd.End().Offset()
		insertions = append(insertions, insertion{start, "{ " + text}, insertion{end, "; }"})
	}
	return insertions
}

func lastActs(stmts []*syntax.Stmt) []lastAct {
	for _, stmt := range slices.Backward(stmts) {
		if !isIdle(stmt) {
			return lastActsOf(stmt)
		}
	}
	return nil
}

func lastActsOf(stmt *syntax.Stmt) []lastAct {
	var acts []lastAct
	switch command := stmt.Cmd.(type) {
	case *syntax.CallExpr:
		if kind := shutdownOf(literals(command)); kind != Nothing {
			acts = []lastAct{{stmt, kind}}
		}
	case *syntax.BinaryCmd:
		if command.Op == syntax.AndStmt || command.Op == syntax.OrStmt {
			acts = lastActs([]*syntax.Stmt{command.X, command.Y})
		}
	case *syntax.Block:
		acts = lastActs(command.Stmts)
	case *syntax.Subshell:
		acts = lastActs(command.Stmts)
	case *syntax.IfClause:
		for branch := command; branch != nil; branch = branch.Else {
			acts = append(acts, lastActs(branch.Then)...)
		}
	case *syntax.CaseClause:
		for _, item := range command.Items {
			acts = append(acts, lastActs(item.Stmts)...)
		}
	}
	// The script ends before `(sleep 5; reboot) &` comes to its reboot.
	if stmt.Background && len(acts) == 1 && isCertain(stmt) {
		acts[0].stmt = stmt
	}
	return acts
}

// isCertain reports whether a command holds only shutdowns and idle commands.
func isCertain(stmt *syntax.Stmt) bool {
	certain := true
	syntax.Walk(stmt, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CallExpr:
			words := literals(node)
			certain = certain && (isIdleProgram(words) || shutdownOf(words) != Nothing)
		case *syntax.IfClause, *syntax.CaseClause, *syntax.TestClause:
			certain = false
		}
		return certain
	})
	return certain
}

// isIdle reports whether nothing is lost if a command never runs.
func isIdle(stmt *syntax.Stmt) bool {
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	return ok && len(stmt.Redirs) == 0 && isIdleProgram(literals(call))
}

func isIdleProgram(words []string) bool {
	return len(words) > 0 && slices.Contains([]string{"exit", "sleep", "true", ":", "echo"}, words[0])
}

func shutdownOf(words []string) Shutdown {
	for len(words) > 0 && slices.Contains([]string{"sudo", "exec", "nohup", "setsid", "command", "env"}, path.Base(words[0])) {
		words = words[1:]
	}
	if len(words) == 0 {
		return Nothing
	}
	has := func(wanted ...string) bool {
		return slices.ContainsFunc(words[1:], func(word string) bool { return slices.Contains(wanted, word) })
	}
	program := path.Base(words[0])
	switch {
	case has("--help", "-c", "-k", "-w", "--wtmp-only", "--show", "--dry-run", "--when=cancel", "--when=show"):
		return Nothing
	case program == "reboot",
		program == "systemctl" && has("reboot", "kexec"),
		program == "shutdown" && has("-r", "--reboot", "-rf", "-fr"),
		(program == "init" || program == "telinit") && has("6"):
		return Reboot
	case program == "poweroff", program == "halt", program == "shutdown",
		program == "systemctl" && has("poweroff", "halt"),
		(program == "init" || program == "telinit") && has("0"):
		return PowerOff
	}
	return Nothing
}
