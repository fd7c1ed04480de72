package rig

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/image/sandbox"
)

// A mirror is as near as one in a cloud's own region.
const (
	mirrorBytesPerSecond = 25e6
	mirrorLatency        = 20 * time.Millisecond
)

const copyMirror = `fetch() { /usr/lib/apt/apt-helper -qq download-file "$@"; }
archive=$(awk '{print $2; exit}' /etc/apt/sources.list)
mkdir -p /var/tmp/mirror/dists/trixie/main/binary-amd64 /var/tmp/mirror/dists/trixie/main/i18n
cd /var/tmp/mirror
for index in InRelease main/binary-amd64/Packages.xz main/i18n/Translation-en.xz; do
	fetch "$archive/dists/trixie/$index" "$PWD/dists/trixie/$index"
done
for set in %s; do apt-get -qq install --download-only $set; done
for deb in /var/cache/apt/archives/*.deb; do
	dpkg-deb --show --showformat='${Package}=${Version}\n' "$deb"
done | xargs apt-cache show | awk '/^Package:/ {name = $2} /^Filename:/ {print name, $2}' | while read -r name path; do
	install -D --mode=644 /var/cache/apt/archives/"$name"_*.deb "$path"
done
for name in %s; do
	apt-get -qq download "$name"
	dpkg-deb --fsys-tarfile "$name"_*.deb | gzip -1 >"$name.tar.gz"
	rm "$name"_*.deb
done`

// Mirror serves the real indexes of Debian 13, and the debs that the image needs for each
// set of packages. It also has the files of each of archives, which are packages too,
// as NAME.tar.gz. It returns its URL.
func (r *Rig) Mirror(image Image, sets [][]string, archives []string) string {
	r.t.Helper()
	var quoted []string
	for _, set := range sets {
		quoted = append(quoted, "'"+strings.Join(set, " ")+"'")
	}
	image.Provisioner = Nothing
	layers, script := r.layers(image), fmt.Sprintf(copyMirror, strings.Join(quoted, " "), strings.Join(archives, " "))
	dir := r.cached("mirror", append(slices.Clone(layers), script), func(dir string) {
		root, err := sandbox.NewRoot(layers...)
		r.check(err)
		defer root.Close()
		r.download(root, script)
		r.build("cp", "--archive", root.Dir()+"/var/tmp/mirror", dir)
	})
	files := http.FileServer(http.Dir(dir))
	return r.Serve(Host+":0", http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		time.Sleep(mirrorLatency)
		files.ServeHTTP(&pacedWriter{ResponseWriter: w, due: time.Now()}, request)
	}))
}

type pacedWriter struct {
	http.ResponseWriter
	due time.Time
}

func (w *pacedWriter) Write(p []byte) (int, error) {
	w.due = w.due.Add(time.Duration(float64(len(p)) / mirrorBytesPerSecond * float64(time.Second)))
	// Shorter sleeps would take the machines' CPU.
	if ahead := time.Until(w.due); ahead > 10*time.Millisecond {
		time.Sleep(ahead)
	}
	return w.ResponseWriter.Write(p)
}

// Discard stops a container for good, and frees the memory that its files take.
func (m *Machine) Discard() {
	m.r.t.Helper()
	m.finish()
	m.r.check(os.RemoveAll(m.root.ChangesDir()))
}
