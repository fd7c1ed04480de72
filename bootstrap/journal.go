package bootstrap

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/landfall-agent/landfall/internal/durable"
)

const (
	journalFile = "steps"
	// maxJournalSize bounds what is read from a volume, which its user controls.
	maxJournalSize = 16 << 20
)

// journal is the records in one directory. The directory is never seen without
// its file, so one that lacks it has been damaged, and is not a first boot.
type journal struct {
	// base is trusted; dir, under it, need not be.
	base, dir string
	records   map[key]record
	keys      []key
	lines     [][]byte
	// damaged is the file as it was found, until a copy has been put aside.
	damaged []byte
}

func openJournal(base, dir string, now epoch) (*journal, error) {
	j := &journal{base: base, dir: dir, records: map[key]record{}}
	if err := j.load(now); err != nil {
		return nil, fmt.Errorf("cannot read the journal %s: %w", j.path(), err)
	}
	return j, nil
}

// Begun reports whether a step has a record, or may have had one, for planning ahead of
// a Runner. root is the machine's root directory, and the step is not PerVolume.
func Begun(root fs.FS, config Config, step Step) bool {
	dir := filepath.Join(config.StateDir, journalDir)
	switch step.Per {
	case PerBoot:
		dir = filepath.Join(config.RunDir, journalDir)
	case PerImage:
		dir = filepath.Join(config.StateDir, imageJournalDir)
	}
	data, err := fs.ReadFile(root, filepath.Join(".", dir, journalFile))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	records, whole, err := decodeJournal(data)
	return err != nil || !whole || slices.ContainsFunc(records, func(r record) bool {
		// RunDir holds no other boot's.
		return r.key == key{kindStep, step.Name} && r.holds(step, epoch{instance: config.InstanceID, boot: r.Boot})
	})
}

func (j *journal) path() string { return filepath.Join(j.base, j.dir, journalFile) }

func (j *journal) load(now epoch) error {
	root, err := os.OpenRoot(j.base)
	if err != nil {
		return err
	}
	defer root.Close()
	data, err := durable.ReadIn(root, filepath.Join(j.dir, journalFile), maxJournalSize)
	if errors.Is(err, fs.ErrNotExist) {
		// Asked second, or a directory that is moved away in between would look damaged.
		if _, err := root.Lstat(j.dir); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
	} else if err != nil {
		return err
	}
	records, whole, err := decodeJournal(data)
	if err != nil {
		return err
	}
	if !whole {
		j.damaged = data
		records = append(records, record{key: key{Kind: kindLoss}, Instance: now.instance}, record{key: key{Kind: kindNotesLost}, Instance: now.instance})
	}
	for _, r := range records {
		if err := j.set(r); err != nil {
			return err
		}
	}
	return nil
}

// put stores a record on disk. If it cannot, the journal is as it was.
func (j *journal) put(r record) error {
	previous, existed := j.records[r.key]
	if err := j.set(r); err != nil {
		return err
	}
	err := j.save()
	if err != nil && existed {
		return errors.Join(err, j.set(previous))
	} else if err != nil {
		j.unset(r.key)
	}
	return err
}

func (j *journal) remove(k key) error {
	previous, existed := j.records[k]
	if !existed {
		return nil
	}
	j.unset(k)
	if err := j.save(); err != nil {
		return errors.Join(err, j.set(previous))
	}
	return nil
}

func (j *journal) set(r record) error {
	line, err := encodeRecord(r)
	if err != nil {
		return err
	}
	if _, known := j.records[r.key]; known {
		j.lines[slices.Index(j.keys, r.key)] = line
	} else {
		j.keys, j.lines = append(j.keys, r.key), append(j.lines, line)
	}
	j.records[r.key] = r
	return nil
}

func (j *journal) unset(k key) {
	i := slices.Index(j.keys, k)
	j.keys, j.lines = slices.Delete(j.keys, i, i+1), slices.Delete(j.lines, i, i+1)
	delete(j.records, k)
}

func (j *journal) save() error {
	root, err := os.OpenRoot(j.base)
	if err != nil {
		return err
	}
	defer root.Close()
	if _, err := root.Lstat(j.dir); errors.Is(err, fs.ErrNotExist) {
		return j.create(root)
	}
	if len(j.damaged) > 0 {
		if err := durable.WriteIn(root, filepath.Join(j.dir, journalFile+".damaged"), j.damaged, 0o600, nil); err != nil {
			return err
		}
		j.damaged = nil
	}
	return j.writeTo(root, j.dir)
}

func (j *journal) create(root *os.Root) error {
	draft := j.dir + ".new"
	if err := root.MkdirAll(draft, 0o700); err != nil {
		return fmt.Errorf("cannot write %s: %w", j.path(), err)
	}
	if err := j.writeTo(root, draft); err != nil {
		return err
	}
	if err := root.Rename(draft, j.dir); err != nil {
		return err
	}
	return errors.Join(durable.SyncDir(root, filepath.Dir(j.dir)), durable.SyncDir(root, "."))
}

func (j *journal) writeTo(root *os.Root, dir string) error {
	return durable.WriteIn(root, filepath.Join(dir, journalFile), encodeJournal(j.lines), 0o600, nil)
}
