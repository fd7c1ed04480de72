package volumes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/secrets"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/mount"
)

const (
	// keyProgram stands for what a key's command did not find.
	keyProgram  = "the program of key_command"
	notAskedYet = "the controller has yet to be asked"
	// keyGrace is how long an optional volume counts as under way while its key is asked for.
	// The tunnel is never up for the first try, and scripts would write under the mount point.
	keyGrace = 30 * time.Second
)

// keySource returns where a volume's key comes from. Only a secret has a name.
func (m *Manager) keySource(e *userdata.Encryption) userdata.Secret {
	switch {
	case e == nil:
		return userdata.Secret{}
	case e.Secret != "":
		return m.options.Config.Landfall.Secret(e.Secret)
	default:
		return userdata.Secret{File: e.KeyFile, Command: e.KeyCommand}
	}
}

func isRemote(from userdata.Secret) bool { return from.Name != "" && from.FromController() }

func keyMissing(from userdata.Secret, reason string) *mount.Error {
	if from.Name != "" {
		return &mount.Error{Code: codeKeyMissing, Message: fmt.Sprintf("waiting for its key, %s: %s", secrets.Describe(from), reason)}
	}
	return &mount.Error{Code: codeKeyMissing, Message: "waiting for its key: " + reason}
}

// readKey returns a key byte for byte. No error quotes the key, the command or its output.
func readKey(ctx context.Context, from userdata.Secret) (string, error) {
	if from.FromController() {
		return "", keyMissing(from, "its command is in the part of the configuration that cannot be used")
	}
	source := from.File
	switch {
	case from.Name != "" && from.File != "":
		source = "the file"
	case from.Name != "":
		source = "the command"
	case from.File == "":
		source = "key_command"
	}
	key, err := secrets.Read(ctx, from)
	switch {
	case errors.Is(err, secrets.ErrNotAFile), errors.Is(err, secrets.ErrTooLarge):
		return "", &mount.Error{Code: mount.KeyRejected, Message: fmt.Sprintf("its key cannot be used: %s %v", source, err)}
	case err != nil:
		missing := keyMissing(from, source+" "+err.Error())
		if errors.Is(err, secrets.ErrNoProgram) {
			missing.Program = keyProgram
		}
		return "", missing
	case from.Name != "" && strings.TrimSpace(key) == "": // or an empty line would encrypt the disk
		return "", keyMissing(from, source+" gives nothing")
	}
	return key, nil
}

// key is the Key of a try. It never waits for the controller, since logins wait for the try.
func (w *worker) key(ctx context.Context) (key string, err error) {
	from := w.keySource(w.Encrypt)
	switch w.keyWanted = isRemote(from); {
	case !w.keyWanted:
		key, err = readKey(ctx, from)
		if failure, ok := errors.AsType[*mount.Error](err); ok && failure.Code == codeKeyMissing {
			failure.Message += w.circleHint(from)
		}
	case w.delivered == nil:
		err = keyMissing(from, notAskedYet)
	case strings.TrimSpace(*w.delivered) == "":
		err = &mount.Error{Code: mount.KeyRejected, Message: "its key, " + secrets.Describe(from) + ", is blank, and nothing was changed; set the secret again"}
	default:
		key = *w.delivered
	}
	w.options.Secrets.Seen.Add(key)
	return key, err
}

// awaitKey gets the controller's key for the next try, and for no other: a value that has
// since been replaced must not encrypt a disk. It gives up when a device comes or goes, as
// when someone opens the volume by hand. While quiet, the status keeps its reason.
func (w *worker) awaitKey(ctx context.Context, quiet bool) {
	from, last := w.keySource(w.Encrypt), notAskedYet
	w.keyAsked = cmp.Or(w.keyAsked, time.Now())
	limit := time.Hour
	if w.holds(func() bool { return !w.decided }) {
		limit = time.Until(w.keyAsked.Add(keyGrace))
	}
	asking, cancel := context.WithTimeout(ctx, limit)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	events := w.system.watchDevices()
	watching.Go(func() {
		defer events.close()
		if events.next(asking, limit) {
			_ = retry.Sleep(asking, time.Second) // others follow it
			cancel()
		}
	})
	key, err := w.options.Secrets.Key(asking, from.Name, func(reason string) {
		if last = reason; !quiet {
			w.update(func() {
				w.become(w.stateAfter(codeKeyMissing), codeKeyMissing, keyMissing(from, reason).Message)
			})
		}
	})
	if err == nil {
		w.delivered = &key
	} else if !quiet && ctx.Err() == nil && time.Since(w.keyAsked) >= keyGrace {
		w.failed(keyMissing(from, last), false, nil)
	}
}

func mentions(c userdata.Command, text string) bool {
	return strings.Contains(c.Script+strings.Join(c.Argv, " "), text)
}

// cloudConfigWritesKey reports whether a late part of cloud-config mentions the file of the
// volume's secret, and so must not wait for the volume.
func (w *worker) cloudConfigWritesKey() bool {
	from, config := w.keySource(w.Encrypt), w.options.Config
	if from.Name == "" || from.File == "" {
		return false
	}
	return slices.ContainsFunc(config.WriteFiles, func(f userdata.WriteFile) bool { return f.Defer && f.Path == from.File }) ||
		slices.ContainsFunc(config.Scripts, func(s userdata.Script) bool { return strings.Contains(s.Content, from.File) }) ||
		slices.ContainsFunc(config.RunCmd, func(c userdata.Command) bool { return mentions(c, from.File) })
}

// circleHint names a step that seems meant to supply a key, but itself waits for the volume.
func (w *worker) circleHint(from userdata.Secret) string {
	needed := from.File
	if len(from.Command.Argv) > 0 {
		needed = from.Command.Argv[0]
	}
	for _, step := range w.options.Config.Landfall.Steps {
		if w.Required && needed != "" && step.Per != userdata.PerImage && mentions(step.Run, needed) {
			return "; if step " + step.Name + " is to supply that, move its work to runcmd, since steps wait for this volume"
		}
	}
	return ""
}
