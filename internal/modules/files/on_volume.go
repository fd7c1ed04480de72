package files

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/modules/module"
)

// recordsDir, on a volume, says what write_files has put there, so that the next
// VM can tell a user's edit from an older version of the user-data. Each record
// is a list of words: a version, then digests. The user can forge one, which
// decides no more than whether a file of their own is rewritten.
const (
	recordsDir    = ".landfall/files"
	recordVersion = "v1"
)

// volumeFile is what is known about a file on a volume.
type volumeFile struct {
	exists  bool
	content string
	// pristine is set where content is that of /etc/skel.
	pristine bool
	// written holds the digests of what write_files has written or appended.
	written []string
}

// next returns the text that the file should have. With keep, the user's version
// stays instead.
func (v volumeFile) next(content string, appending bool) (text string, keep bool) {
	switch {
	case !v.exists:
		return content, false
	case appending && (slices.Contains(v.written, module.Digest(content)) || module.HoldsLines(v.content, content) || strings.HasSuffix(v.content, content)):
		return v.content, true
	case appending:
		return v.content + content, false
	case v.content == content || v.pristine || slices.Contains(v.written, module.Digest(v.content)):
		return content, false
	}
	return v.content, true
}

func writeOnVolume(m *module.Machine, place *module.Place, volumePath string, f File, content string, owner *durable.Owner, skeleton string) error {
	keptWarning := func() {
		m.Warnf("file_edited", "%s was changed on its volume and stays as it is; remove it and retry the step to get the user-data's version", f.Path)
	}
	if info, err := place.Root.Stat(place.Name); place.IsLink() || err == nil && info.Size() > module.MaxFileSize {
		keptWarning()
		return nil
	}
	old, info, err := place.Read()
	if err != nil {
		return err
	}
	volume, err := os.OpenRoot(m.Path(volumePath))
	if err != nil {
		return err
	}
	defer volume.Close()

	record := path.Join(recordsDir, module.Digest(strings.TrimPrefix(f.Path, volumePath)))
	state := volumeFile{exists: info != nil, content: old, written: readRecord(volume, record)}
	state.pristine = skeleton != "" && m.Exists(skeleton) && m.ReadFile(skeleton) == old
	text, keep := state.next(content, f.Append)
	if keep && !f.Append {
		keptWarning()
		return nil
	}
	if !keep {
		if err := place.Write(text, f.mode(), owner); err != nil {
			return err
		}
	}

	written := state.written
	if !f.Append || slices.Contains(written, module.Digest(old)) {
		written = append(written, module.Digest(text))
	}
	if err := writeRecord(volume, record, append(written, module.Digest(content))); err != nil {
		// The file is in place, and without a record it only counts as edited.
		m.Logf("cannot record %s on its volume: %v", f.Path, err)
	}
	return nil
}

func readRecord(volume *os.Root, name string) []string {
	data, _ := durable.ReadIn(volume, name, 1<<20) // without a record, a file counts as edited
	if words := strings.Fields(string(data)); len(words) > 0 && words[0] == recordVersion {
		return words[1:]
	}
	return nil
}

func writeRecord(volume *os.Root, name string, digests []string) error {
	if err := volume.MkdirAll(recordsDir, 0o700); err != nil {
		return err
	}
	slices.Sort(digests)
	return durable.WriteIn(volume, name, []byte(recordVersion+"\n"+module.AsLines(slices.Compact(digests)...)), 0o600, nil)
}
