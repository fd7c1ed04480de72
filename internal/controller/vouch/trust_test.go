package vouch

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/landfall-agent/landfall/internal/controller/vouch/vouchtest"
)

// site is a server on loopback that counts its requests.
type site struct {
	*httptest.Server
	mu       sync.Mutex
	pages    map[string][]byte
	requests int
}

func newSite(t *testing.T) *site {
	s := &site{pages: map[string][]byte{}}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.requests++
		switch page := s.pages[r.URL.Path]; {
		case r.URL.Path == "/moved":
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		case page == nil:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			_, _ = w.Write(page)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *site) put(path string, page []byte) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pages[path] = page
	return s.URL + path
}

// wantRequests counts since its last call.
func (s *site) wantRequests(t *testing.T, want int) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.requests != want {
		t.Errorf("there were %d requests, want %d", s.requests, want)
	}
	s.requests = 0
}

func together(f func()) {
	var all sync.WaitGroup
	for range 8 {
		all.Go(f)
	}
	all.Wait()
}

func TestKeysAreCachedAndRefreshed(t *testing.T) {
	s, trust, now := newSite(t), localTrust(t), time.Now()
	trust.GCE = s.put("/keys", nil)
	v := verifier(t, trust)
	s.wantRequests(t, 0)
	after := func(d time.Duration, signer *vouchtest.Signer, code, reason string, requests int) {
		t.Helper()
		now = now.Add(d)
		c := goodClaim(signer, GCE, now)
		together(func() { want(t, v, c, now, code, reason) })
		s.wantRequests(t, requests)
	}
	after(0, trusted(), CodeUnavailable, "503", 1)
	s.put("/keys", vouchtest.KeySet(trusted()))
	after(minPause, trusted(), "", "", 1)
	after(0, stranger(), CodeSigner, "key set", 0)
	after(keepFor/2, trusted(), "", "", 0)

	s.put("/keys", vouchtest.KeySet(trusted(), stranger()))
	after(0, stranger(), "", "", 1)
	s.put("/keys", vouchtest.KeySet(stranger()))
	after(keepFor, trusted(), CodeSigner, "key set", 1)

	s.put("/keys", []byte("<html>"))
	after(keepFor, stranger(), "", "", 1)
	after(0, trusted(), CodeUnavailable, "not a JSON Web Key Set", 0)
	after(staleFor, stranger(), CodeUnavailable, "not a JSON Web Key Set", 1)
}

func TestHangingUpFailsNobodyElse(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		cancel()
		_, _ = w.Write(vouchtest.KeySet(trusted()))
	}))
	defer server.Close()
	trust, now := localTrust(t), time.Now()
	trust.GCE = server.URL
	v, c := verifier(t, trust), goodClaim(trusted(), GCE, now)
	_, _ = v.Verify(ctx, c, now)
	want(t, v, c, now, "", "")
}

func TestCertificatesFromAURL(t *testing.T) {
	s, trust, now := newSite(t), localTrust(t), time.Now()
	trust.EC2, trust.Azure = []string{s.put("/ec2", nil)}, s.put("/azure", nil)
	v := verifier(t, trust)
	for cloud, page := range map[string][]byte{EC2: vouchtest.PEM(trusted().Certificate), Azure: vouchtest.PEM(trusted().Root.Certificate)} {
		c := goodClaim(trusted(), cloud, now)
		want(t, v, c, now, CodeUnavailable, "503")
		s.put("/"+cloud, page)
		want(t, v, c, now.Add(minPause), "", "")
	}
}

// below returns the trusted key with a certificate from another authority.
func below(authority *vouchtest.Authority) *vouchtest.Signer {
	s := *trusted()
	s.Certificate = authority.Issue(s.Key.Public(), "metadata.azure.com")
	return &s
}

func TestAzureIntermediates(t *testing.T) {
	s, unlisted, trust, now := newSite(t), newSite(t), localTrust(t), time.Now()
	trust.AzureIssuerHosts = []string{s.Listener.Addr().String()}
	upper := trusted().Root.Intermediate()
	upper.URL = s.put("/upper CA.crt", upper.Certificate.Raw)
	lower := upper.Intermediate()
	s.put("/elsewhere", lower.Certificate.Raw)
	at := func(address string) Claim {
		lower.URL = address
		return goodClaim(below(lower), Azure, now)
	}

	v := verifier(t, trust)
	want(t, v, at(unlisted.put("/lower", lower.Certificate.Raw)), now, CodeSigner, "does not fetch")
	want(t, v, at("file:///etc/hostname"), now, CodeSigner, "does not fetch")
	unlisted.wantRequests(t, 0)
	want(t, v, at(s.URL+"/moved"), now, CodeUnavailable, "302")
	want(t, v, at(s.put("/large", make([]byte, maxCertificate+1))), now, CodeUnavailable, "large")
	s.wantRequests(t, 2)

	c := at(s.put("/lower", nil))
	together(func() { want(t, v, c, now, CodeUnavailable, "503") })
	s.wantRequests(t, 1)
	s.put("/lower", lower.Certificate.Raw)
	together(func() { want(t, v, c, now.Add(minPause), "", "") })
	s.wantRequests(t, 2)

	// What is fetched is never a root, even if it names itself as its issuer for ever.
	rogue := vouchtest.NewRoot()
	rogue.URL = s.URL + "/rogue"
	inner := rogue.Intermediate()
	s.put("/rogue", inner.Certificate.Raw)
	inner.URL = rogue.URL
	now = now.Add(time.Hour)
	want(t, v, goodClaim(below(inner), Azure, now), now, CodeSigner, "no authority")
	s.wantRequests(t, 1)

	// Made-up addresses use up the fetches, and a signer that has passed before needs none.
	for n := range 40 {
		rogue.URL = fmt.Sprint(s.URL, "/", n)
		want(t, v, goodClaim(below(rogue), Azure, now), now, CodeUnavailable, "cannot fetch")
	}
	want(t, v, at(s.URL+"/lower"), now, "", "")
	s.wantRequests(t, 15)
}

func TestTrustFiles(t *testing.T) {
	pem, now := vouchtest.PEM(trusted().Certificate), time.Now()
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(pem)
	if err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct{ text, problem string }{
		"from Notepad":    {text: "\ufeff" + strings.ReplaceAll(string(pem), "\n", "\r\n")},
		"from PowerShell": {text: string(utf16)},
		"from a web page": {text: "Ireland\n  " + strings.ReplaceAll(string(pem), "\n", "\n  ")},
		"several":         {text: string(vouchtest.PEM(stranger().Certificate)) + string(pem)},
		"empty":           {"", "not PEM"},
		"cut short":       {string(pem) + string(pem[:200]), "only 1 of its 2"},
		"the wrong one":   {string(vouchtest.PEM(smallSigner(t).Certificate)), "RSA-2048"},
		"huge":            {string(bytes.Repeat(pem, maxTrust/len(pem)+1)), "large"},
	} {
		t.Run(name, func(t *testing.T) {
			trust := localTrust(t)
			t.Chdir(filepath.Dir(trust.GCE))
			trust.EC2 = []string{"aws.pem"}
			if err := os.WriteFile("aws.pem", []byte(test.text), 0o644); err != nil {
				t.Fatal(err)
			}
			if test.problem == "" {
				want(t, verifier(t, trust), goodClaim(trusted(), EC2, now), now, "", "")
			} else if _, err := New(trust); err == nil || !strings.Contains(err.Error(), test.problem) || !strings.Contains(err.Error(), "aws.pem") {
				t.Errorf("got %v; want the file's name and %q", err, test.problem)
			}
		})
	}
	trust := localTrust(t)
	for place, problem := range map[string]string{
		"http://keys.invalid/": "over HTTPS", "ftp://keys.invalid/": "over HTTPS", trust.GCE + ".absent": "no such file", trust.Azure: "not a JSON Web Key Set",
	} {
		trust.GCE = place
		if _, err := New(trust); err == nil || !strings.Contains(err.Error(), problem) {
			t.Errorf("%s gives %v; want %q", place, err, problem)
		}
	}
}
