package bootstrap

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// secretsFile is a FIFO in a job's directory. What is written to it is in no file, and goes
// with the process that wrote it unless a supervisor has read it by then.
const secretsFile = "secrets"

// Secrets is what a command gets that is stored nowhere.
type Secrets struct {
	// Env holds NAME=value, and is added to that of the Command.
	Env []string
	// Masked holds the values to keep out of the log. Those of Env belong here too.
	Masked []string
}

func (t *Task) secrets(ctx context.Context) (Secrets, error) {
	if t.step.Secrets == nil {
		return Secrets{}, nil
	}
	return t.step.Secrets(ctx, t)
}

// offered is Secrets in the pipe. A value need not be UTF-8, which JSON's strings must.
type offered struct {
	Env    [][]byte `json:"env"`
	Masked [][]byte `json:"masked"`
}

func converted[To, From ~string | ~[]byte](list []From) (all []To) {
	for _, item := range list {
		all = append(all, To(item))
	}
	return all
}

// offer has secrets ready for the job's supervisor, until it is closed.
func (j job) offer(secrets Secrets) (io.Closer, error) {
	text, err := json.Marshal(offered{converted[[]byte](secrets.Env), converted[[]byte](secrets.Masked)})
	if err != nil {
		return nil, err
	}
	if err := syscall.Mkfifo(j.file(secretsFile), 0o600); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	pipe, err := os.OpenFile(j.file(secretsFile), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	// The pipe takes it all at once, so that nothing here waits for the supervisor.
	if _, err = unix.FcntlInt(pipe.Fd(), unix.F_SETPIPE_SZ, len(text)); err == nil {
		_, err = pipe.Write(text)
	}
	if err != nil {
		return nil, errors.Join(err, pipe.Close())
	}
	return pipe, nil
}

// collect reads what is on offer. If that has gone, the job must be left to the next offer.
func (j job) collect() (Secrets, error) {
	pipe, err := os.OpenFile(j.file(secretsFile), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return Secrets{}, nil
	} else if err != nil {
		return Secrets{}, err
	}
	defer pipe.Close()
	var got offered
	if err := json.NewDecoder(pipe).Decode(&got); err != nil {
		return Secrets{}, errors.New("its secrets have gone with the agent")
	}
	return Secrets{converted[string](got.Env), converted[string](got.Masked)}, nil
}
