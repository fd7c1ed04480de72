// Package command owns what a user's command starts with: its account, its
// environment, its directory and its interpreter.
package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/landfall-agent/landfall/internal/host"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Spec is a program with its arguments, or a script.
type Spec struct {
	Argv []string `json:"argv,omitempty"`
	// Script is used when Argv is empty. Unless it begins with "#!" it is given to
	// "/bin/sh -e".
	Script string   `json:"script,omitempty"`
	Env    []string `json:"env,omitempty"`
	// Dir defaults to the home of User, or to "/" without one. A relative Dir, or
	// one that begins with "~/", is taken from the home.
	Dir  string `json:"dir,omitempty"`
	User string `json:"user,omitempty"`
	// DropErrors keeps the standard error out of the output.
	DropErrors bool `json:"-"`
}

// Start starts the command in a session of its own, with no standard input and
// with its output going to a pipe. The caller waits for the process and closes
// the pipe. No error holds an argument, since those may be secret.
func (s Spec) Start(ctx context.Context) (process *os.Process, output *os.File, err error) {
	who, err := host.LookupAccount(ctx, s.User)
	if err != nil {
		return nil, nil, err
	}
	attributes := &os.ProcAttr{Dir: s.directory(who), Env: s.environment(who), Sys: &syscall.SysProcAttr{Setsid: true}}
	if who.UID != os.Getuid() {
		attributes.Sys.Credential = &syscall.Credential{Uid: uint32(who.UID), Gid: uint32(who.GID), Groups: who.Groups}
	}
	if info, err := os.Stat(attributes.Dir); err != nil || !info.IsDir() {
		if s.Dir != "" {
			return nil, nil, fmt.Errorf("cannot run in %s: there is no such directory", attributes.Dir)
		}
		attributes.Dir = "/" // a system account may have no home
	}

	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, nil, err
	}
	defer null.Close()
	output, sink, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer sink.Close()
	_ = sink.Chown(who.UID, who.GID) // so that it can open /dev/stdout
	attributes.Files = []*os.File{null, sink, sink}
	if s.DropErrors {
		attributes.Files[2] = null
	}

	if process, err = s.spawn(attributes); err != nil {
		return nil, nil, errors.Join(err, output.Close())
	}
	return process, output, nil
}

func (s Spec) spawn(attributes *os.ProcAttr) (*os.Process, error) {
	argv := s.Argv
	if len(argv) == 0 {
		// Passed as an argument, the script would be shown to everyone by ps.
		script, err := host.MemoryFile("script", s.Script)
		if err != nil {
			return nil, err
		}
		defer script.Close()
		argv = append(interpreter(s.Script), fmt.Sprintf("/dev/fd/%d", len(attributes.Files)))
		attributes.Files = append(attributes.Files, script)
	}
	program, err := find(argv[0], attributes)
	if err != nil {
		return nil, err
	}
	process, err := os.StartProcess(program, argv, attributes)
	if err != nil {
		return nil, explain(program, attributes.Dir, err)
	}
	return process, nil
}

func (s Spec) directory(who host.Account) string {
	switch {
	case filepath.IsAbs(s.Dir):
		return s.Dir
	case s.Dir == "" && s.User == "":
		return "/"
	case s.Dir == "~":
		return who.Home
	default:
		return filepath.Join(who.Home, strings.TrimPrefix(s.Dir, "~/"))
	}
}

// environment passes on what systemd gives every service, such as the locale and
// proxies, but not what it says to this one alone.
func (s Spec) environment(who host.Account) []string {
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "NOTIFY_SOCKET" || name == "JOURNAL_STREAM" || name == "INVOCATION_ID" ||
			name == "SYSTEMD_EXEC_PID" || strings.HasPrefix(name, "WATCHDOG_") ||
			strings.HasPrefix(name, "MEMORY_PRESSURE_") || strings.HasSuffix(name, "_DIRECTORY")
	})
	own := []string{"PATH=" + defaultPath, "HOME=" + who.Home, "USER=" + who.Name, "LOGNAME=" + who.Name, "SHELL=" + cmp.Or(who.Shell, "/bin/sh")}
	// Cmd.Environ keeps the last of each name.
	return (&exec.Cmd{Env: slices.Concat(inherited, own, s.Env)}).Environ()
}

func interpreter(script string) []string {
	first, _, _ := strings.Cut(script, "\n")
	line, found := strings.CutPrefix(first, "#!")
	words := strings.Fields(line)
	switch {
	case !found || len(words) == 0:
		return []string{"/bin/sh", "-e"}
	case len(words) == 1:
		return words
	default: // as the kernel does: the rest of the line is one argument
		return []string{words[0], strings.Join(words[1:], " ")}
	}
}

// find looks a program up in the command's own PATH, not in this process's.
func find(name string, attributes *os.ProcAttr) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	var path string
	for _, entry := range attributes.Env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			path = value
		}
	}
	for _, dir := range filepath.SplitList(path) {
		if found, err := exec.LookPath(within(attributes.Dir, filepath.Join(dir, name))); err == nil {
			return found, nil
		}
	}
	return "", fmt.Errorf("cannot run %s: not found in %s", name, path)
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// explain says what the kernel's terse refusals usually mean.
func explain(program, dir string, err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	_, missing := os.Stat(within(dir, program))
	switch {
	case errors.Is(err, syscall.ENOEXEC):
		return fmt.Errorf("cannot run %s: it is not a program, and has no #! line", program)
	case errors.Is(err, syscall.ENOENT) && missing == nil:
		return fmt.Errorf("cannot run %s: the interpreter on its #! line is missing, or that line ends in CRLF", program)
	default:
		return fmt.Errorf("cannot run %s in %s: %w", program, dir, err)
	}
}
