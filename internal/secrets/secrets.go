// Package secrets owns getting a secret's value, from a file, a command or the controller,
// and knows which values must be masked. It keeps them in memory only.
package secrets

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// variableLimit is the controller's too, and leaves room under the kernel's for one variable.
const variableLimit = 64 << 10

// Remote waits for a value that is not on the machine, and fails only when ctx ends.
// It is Get of an uplink.Secrets.
type Remote func(ctx context.Context, name string, forVolume bool, waiting func(reason string)) ([]byte, error)

// Supply gets the secrets of one configuration.
type Supply struct {
	// Remote is nil on a machine without a controller.
	Remote Remote
	Seen   *Seen
}

// Describe names a secret and its source.
func Describe(s userdata.Secret) string {
	switch {
	case s.File != "":
		return "secret " + s.Name + " from " + s.File
	case s.FromController():
		return "secret " + s.Name + " from the controller"
	default:
		return "secret " + s.Name + " from its command"
	}
}

// Variable waits for a secret, and returns it as a command is to have it. It fails only
// when ctx ends, and tells waiting of each obstacle.
func (s Supply) Variable(ctx context.Context, secret userdata.Secret, waiting func(reason string)) (string, error) {
	source, pause := "the file", retry.Backoff{First: 100 * time.Millisecond, Max: time.Second}
	if secret.FromController() { // it answers at once with the same value, and audits that
		source, pause = "its value", retry.Backoff{First: 5 * time.Second, Max: time.Minute}
	} else if secret.File == "" {
		source, pause = "the command", retry.Backoff{First: 500 * time.Millisecond, Max: 10 * time.Second}
	}
	for {
		var value string
		var err error
		if secret.FromController() {
			value, err = s.ask(ctx, secret.Name, false, waiting)
		} else {
			value, err = Read(ctx, secret)
		}
		if err == nil {
			value, err = asVariable(value)
		}
		if err == nil {
			s.Seen.Add(value)
			return value, nil
		}
		if ctx.Err() == nil {
			waiting(source + " " + err.Error())
		}
		if err := pause.Sleep(ctx); err != nil {
			return "", err
		}
	}
}

// Key waits for a volume's key from the controller, which notes that use before it sends
// the value. The key is as it was stored, byte for byte.
func (s Supply) Key(ctx context.Context, name string, waiting func(reason string)) (string, error) {
	return s.ask(ctx, name, true, waiting)
}

func (s Supply) ask(ctx context.Context, name string, forVolume bool, waiting func(string)) (string, error) {
	if s.Remote == nil {
		waiting("this machine has no controller; set landfall.controller, or list the secret in landfall.secrets")
		<-ctx.Done()
		return "", ctx.Err()
	}
	value, err := s.Remote(ctx, name, forVolume, waiting)
	return string(value), err
}

// asVariable undoes what editors and echo add to a value.
func asVariable(value string) (string, error) {
	value = strings.TrimRight(strings.ReplaceAll(strings.TrimPrefix(value, "\ufeff"), "\r\n", "\n"), "\r\n")
	switch {
	case value == "":
		return "", errors.New("gives nothing")
	case strings.Contains(value, "\x00"):
		return "", errors.New("has a NUL byte, which no variable can hold; save text as UTF-8, and other data as base64")
	case len(value) > variableLimit:
		return "", fmt.Errorf("gives over %d KiB, which is too much for a variable", variableLimit>>10)
	}
	return value, nil
}

// Seen is the values that this process has handed out. A step may leave one in a file that
// another prints, so all are masked for every command. A nil Seen keeps none.
type Seen struct {
	mu     sync.Mutex
	values []string
}

// Add notes a value, if it is text of a size that a variable could have.
func (s *Seen) Add(value string) {
	// Enough for any configuration, and a bound where a command makes a new token each time.
	const mostBytes = 512 << 10
	value, err := asVariable(value)
	if s == nil || err != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.values = append(slices.DeleteFunc(s.values, func(old string) bool { return old == value }), value)
	for size, i := 0, len(s.values)-1; i >= 0; i-- {
		if size += max(len(s.values[i]), 2<<10); size > mostBytes {
			s.values = slices.Delete(s.values, 0, i+1)
			break
		}
	}
}

// Values returns what is to be masked.
func (s *Seen) Values() []string {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.values)
}
