//go:build e2e

package platforms_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

// ftpServer configures vsftpd, which runs in a container of its own.
const ftpServer = `listen=YES
anon_root=/srv/seed
rsa_cert_file=/etc/ftp.pem
secure_chroot_dir=/run/vsftpd/empty
isolate=NO
isolate_network=NO
anonymous_enable=YES
seccomp_sandbox=NO
ssl_enable=YES
allow_anon_ssl=YES
require_ssl_reuse=YES
`

func TestSeedFromAnFTPServer(t *testing.T) {
	t.Parallel()
	for scheme, forceTLS := range map[string]string{"ftp": "NO", "ftps": "YES"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			dir := t.TempDir()
			certificate, key := filepath.Join(dir, "certificate"), filepath.Join(dir, "key")
			r.Must(need.Program(t, "openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc",
				"-subj", "/CN=seeds", "-addext", "subjectAltName=IP:192.0.2.101", "-out", certificate, "-keyout", key)
			read := func(path string) string {
				text, err := os.ReadFile(path)
				if err != nil {
					t.Fatal(err)
				}
				return string(text)
			}
			r.Boot(rig.Spec{
				Image:   allServices,
				Prepare: "systemctl mask landfall NetworkManager networking",
				Files: map[string]string{
					"/etc/vsftpd.conf":        ftpServer + "force_anon_logins_ssl=" + forceTLS + "\nforce_anon_data_ssl=" + forceTLS + "\n",
					"/etc/ftp.pem":            read(certificate) + read(key),
					"/srv/seed/one/meta-data": "instance-id: remote",
					"/srv/seed/one/user-data": countRuns,
				},
			})
			m := r.Boot(rig.Spec{
				KernelArguments: []string{"ds=nocloud;s=" + scheme + "://192.0.2.101/one"},
				Files:           map[string]string{"/etc/ssl/certs/seeds.pem": read(certificate)},
			})
			wantInstance(t, m.WaitSettled(status.Ready), "nocloud", "remote")
			m.Want("cat /root/runs", "user")
		})
	}
}
