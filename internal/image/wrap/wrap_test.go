package wrap_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/landfall-agent/landfall/internal/image/wrap"
	"github.com/landfall-agent/landfall/internal/userdata"
)

var (
	sum = strings.Repeat("ab", 32)
	deb = []wrap.Package{{Name: "landfall_1.2.3+5.gabc_amd64.deb", Sum: sum, Format: "deb", Machine: "x86_64"}}
)

func must[T any](t *testing.T) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// split reads the output with a MIME parser that is not Landfall's.
func split(t *testing.T, wrapped []byte) (hook, payload string) {
	t.Helper()
	message := must[*mail.Message](t)(mail.ReadMessage(bytes.NewReader(wrapped)))
	_, parameters, _ := mime.ParseMediaType(message.Header.Get("Content-Type"))
	reader := multipart.NewReader(message.Body, parameters["boundary"])
	var bodies []string
	for range 2 {
		part := must[*multipart.Part](t)(reader.NextPart())
		var body io.Reader = part
		if part.Header.Get("Content-Transfer-Encoding") == "base64" {
			body = base64.NewDecoder(base64.StdEncoding, part)
		}
		bodies = append(bodies, string(must[[]byte](t)(io.ReadAll(body))))
	}
	return bodies[0], bodies[1]
}

func TestLandfallReadsWrappedDataAsIfItWereBare(t *testing.T) {
	const config = "#cloud-config\nhostnme: x\nruncmd: [echo é]\n"
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	_, _ = zip.Write([]byte(config))
	_ = zip.Close()
	for name, text := range map[string]string{
		"cloud-config": config,
		"CRLF":         strings.ReplaceAll(config, "\n", "\r\n"),
		"gzip":         packed.String(),
		"script":       "#!/bin/sh\necho no last newline",
		"template":     "## template: jinja\n#cloud-config\nruncmd: [echo {{ v1.instance_id }}]\n",
		"multipart": "Content-Type: multipart/mixed; boundary=b\nMIME-Version: 1.0\n\n--b\nContent-Type: text/cloud-boothook\n\n#!/bin/sh\ntrue\n" +
			"--b\nContent-Type: text/x-shellscript\n\n#!/bin/sh\nfalse\n--b--\n",
	} {
		t.Run(name, func(t *testing.T) {
			wrapped := must[[]byte](t)(wrap.Wrap([]byte(text), nil, "https://example.com/", deb))
			if _, payload := split(t, wrapped); payload != text {
				t.Errorf("the second part is %q", payload)
			}
			read := func(data []byte) []any {
				config, findings := userdata.Load(t.Context(), userdata.Input{UserData: data, Instance: userdata.Instance{ID: "i-1"}})
				got := []any{config.RunCmd, config.Scripts, config.Boothooks}
				for _, finding := range findings {
					got = append(got, finding.Code, finding.Line)
				}
				return got
			}
			if diff := cmp.Diff(read([]byte(text)), read(wrapped)); diff != "" {
				t.Error(diff)
			}
			if _, err := wrap.Wrap(wrapped, nil, "https://example.com/", deb); err == nil || !strings.Contains(err.Error(), "wrapped already") {
				t.Errorf("wrapping twice gave %v", err)
			}
		})
	}
}

func TestTheURLReachesTheShellAsText(t *testing.T) {
	for from, want := range map[string]string{
		"https://example.com":                  "https://example.com/landfall_1.2.3%2B5.gabc_amd64.deb",
		"http://example.com/a b//#top":         "http://example.com/a%20b/landfall_1.2.3%2B5.gabc_amd64.deb",
		"https://example.com/x?s='$(echo a)&b": "https://example.com/x/landfall_1.2.3%2B5.gabc_amd64.deb?s='$(echo a)&b",
	} {
		hook, _ := split(t, must[[]byte](t)(wrap.Wrap([]byte("#cloud-config\n"), nil, from, deb)))
		if strings.Contains(hook, "${") || strings.Contains(hook, "%{") {
			t.Error("Terraform would take the boothook for a template")
		}
		// Only the package's own line is run.
		_, line, _ := strings.Cut(hook, "\ndeb-x86_64) ")
		line, _, _ = strings.Cut(line, " ;;\n")
		got := must[[]byte](t)(exec.CommandContext(t.Context(), "sh", "-c", line+`; printf %s "$sum $url"`).Output())
		if string(got) != sum+" "+want {
			t.Errorf("from %s the shell gets %s", from, got)
		}
	}
	for _, from := range []string{"", "dist", "s3://bucket", "https://", "https://example.com/\nreboot"} {
		if _, err := wrap.Wrap(nil, nil, from, deb); err == nil || !strings.Contains(err.Error(), "http or https URL") {
			t.Errorf("%q gave %v", from, err)
		}
	}
}

func TestParseSums(t *testing.T) {
	got := must[[]wrap.Package](t)(wrap.ParseSums(sum + "  landfall-controller_1.2.3_amd64.deb\n" + sum + "  landfall-controller-1.2.3-1.x86_64.rpm\n" +
		strings.ToUpper(sum) + " *dist/landfall_1.2.3~rc1_arm64.deb\r\n\n" + sum + "  landfall-1.2.3-1.x86_64.rpm\n"))
	want := []wrap.Package{
		{Name: "landfall_1.2.3~rc1_arm64.deb", Sum: sum, Format: "deb", Machine: "aarch64"},
		{Name: "landfall-1.2.3-1.x86_64.rpm", Sum: sum, Format: "rpm", Machine: "x86_64"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	for text, complaint := range map[string]string{
		"":                                  "lists no deb or rpm",
		sum + "  landfall_1'$(x)_amd64.deb": "lists no deb or rpm",
		"\nabc  landfall_1_amd64.deb":       "line 2 is not a SHA-256 sum",
		sum + "  landfall_1_amd64.deb\n" + sum + "  landfall_2_amd64.deb": "both landfall_1_amd64.deb and landfall_2_amd64.deb",
	} {
		if _, err := wrap.ParseSums(text); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%q gave %v, want %q", text, err, complaint)
		}
	}
}

func TestOverLimits(t *testing.T) {
	for size, want := range map[int][]string{16384: nil, 16385: {"EC2 (16384)"}, 32769: {"EC2 (16384)", "Oracle (24000)", "Hetzner (32768)"}} {
		if got := wrap.OverLimits(size); !slices.Equal(got, want) {
			t.Errorf("%d bytes are over %q, want %q", size, got, want)
		}
	}
}

func TestMountPointsReachTheShellAsText(t *testing.T) {
	const odd = "/srv/it's $(echo a) @PACKAGES@"
	hook, _ := split(t, must[[]byte](t)(wrap.Wrap(nil, []string{"/home", "/var/log", odd}, "https://example.com", deb)))
	// Only the loop's own list is run.
	_, list, _ := strings.Cut(hook, "for path in ")
	list, _, _ = strings.Cut(list, "; do\n")
	got := must[[]byte](t)(exec.CommandContext(t.Context(), "sh", "-c", `printf '%s\n' `+list).Output())
	if want := "/home\n" + odd + "\n"; string(got) != want {
		t.Errorf("the shell gets %q, want %q", got, want)
	}
}
