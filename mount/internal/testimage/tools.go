package testimage

import (
	"compress/gzip"
	"embed"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/landfall-agent/landfall/internal/testing/need"
)

// The tools of these formats need drivers that a test machine may lack, so their
// images are kept. testdata/README.md says how each was made.
//
//go:embed testdata/*.gz
var kept embed.FS

// A recipe is a command in which IMAGE stands for the file, and TREE for a folder of files.
type recipe struct {
	mebibytes      int64
	command, input string
}

func recipes() map[string]recipe {
	return map[string]recipe{
		"ext2":      {8, "mkfs.ext2 -q -L two -d TREE IMAGE", ""},
		"ext3":      {16, "mkfs.ext3 -q -L three -d TREE IMAGE", ""},
		"ext4":      {16, "mkfs.ext4 -q -L four -d TREE IMAGE", ""},
		"ext4-4k":   {400, "mkfs.ext4 -q -b 4096 -N 4096 -L sixteen-bytes-lb -d TREE IMAGE", ""},
		"journal":   {8, "mkfs.ext4 -q -O journal_dev -L log IMAGE", ""},
		"xfs":       {320, "mkfs.xfs -q -L xylophone IMAGE", ""},
		"btrfs":     {128, "mkfs.btrfs -q -L butter IMAGE", ""},
		"fat12":     {2, "mkfs.vfat -n CIDATA IMAGE", ""},
		"fat16":     {20, "mkfs.vfat -F 16 -n config-2 IMAGE", ""},
		"fat32":     {40, "mkfs.vfat -F 32 -n BIG IMAGE", ""},
		"fat-plain": {2, "mkfs.vfat IMAGE", ""},
		"exfat":     {8, "mkfs.exfat -L Exé IMAGE", ""},
		"ntfs":      {4, "mkntfs -q -Q -F -L Temporäry IMAGE", ""},
		"iso9660":   {0, "xorrisofs -quiet -V cidata -J -r -o IMAGE TREE", ""},
		"udf":       {4, "mkudffs --label=rd_rdfe_stable IMAGE", ""},
		"udf-dvd":   {4, "mkudffs --blocksize=2048 --media-type=dvd --label=Δίσκος IMAGE", ""},
		"f2fs":      {64, "mkfs.f2fs -q -l flash IMAGE", ""},
		"swap":      {4, "mkswap -L pages IMAGE", ""},
		"luks1":     {4, "cryptsetup luksFormat -q --disable-locks --type luks1 --pbkdf-force-iterations 1000 IMAGE -", "passphrase"},
		"luks2": {4, "cryptsetup luksFormat -q --disable-locks --label vault --pbkdf pbkdf2 --pbkdf-force-iterations 1000 " +
			"--luks2-keyslots-size 256k IMAGE -", "passphrase"},
		"gpt": {24, "sfdisk -q --no-reread --no-tell-kernel IMAGE", "label: gpt\nstart=2048, size=16MiB, name=data\n"},
		"dos": {24, "sfdisk -q --no-reread --no-tell-kernel IMAGE", "label: dos\nstart=2048, size=16MiB\n"},
	}
}

// Names lists the images that Get has.
func Names() []string {
	names := slices.Collect(maps.Keys(recipes()))
	entries, _ := kept.ReadDir("testdata")
	for _, entry := range entries {
		names = append(names, strings.TrimSuffix(entry.Name(), ".gz"))
	}
	slices.Sort(names)
	return names
}

var made sync.Map

// Get returns a copy of a named image.
func Get(t testing.TB, name string) *Image {
	t.Helper()
	image, ok := made.Load(name)
	if !ok {
		if r, isRecipe := recipes()[name]; isRecipe {
			image = Make(t, r.mebibytes*MiB, r.command, r.input)
		} else {
			image = unpack(t, name)
		}
		made.Store(name, image)
	}
	return image.(*Image).Clone()
}

// Make runs a tool on a new file. TREE holds one file, named precious.
func Make(t testing.TB, size int64, command, input string) *Image {
	t.Helper()
	path, tree := Blank(size).File(t), t.TempDir()
	check(t, os.WriteFile(filepath.Join(tree, "precious"), []byte("a year of work\n"), 0o644))
	argv := strings.Fields(strings.NewReplacer("IMAGE", path, "TREE", tree).Replace(command))
	cmd := exec.Command(need.Program(t, argv[0]), argv[1:]...)
	cmd.Stdin, cmd.Env = strings.NewReader(input), append(os.Environ(), "LC_ALL=C.UTF-8")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	file, err := os.Open(path)
	check(t, err)
	defer file.Close()
	return Read(t, file)
}

func unpack(t testing.TB, name string) *Image {
	t.Helper()
	file, err := kept.Open("testdata/" + name + ".gz")
	check(t, err)
	reader, err := gzip.NewReader(file)
	check(t, err)
	data, err := io.ReadAll(reader)
	check(t, err)
	return Blank(int64(len(data))).Put(0, data)
}

// Noise returns seeded random bytes.
func Noise(seed uint64, size int64) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(data)
	return data
}
