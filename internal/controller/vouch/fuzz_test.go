package vouch

import (
	"encoding/base64"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/vouch/vouchtest"
	"github.com/landfall-agent/landfall/internal/status"
)

// wantVerdict allows only the one instance that was ever signed for, or a refusal that is fit to show.
func wantVerdict(t *testing.T, v *Verifier, c Claim, now time.Time) {
	id, err := v.Verify(t.Context(), c, now)
	if err == nil && (id.InstanceID != instances[c.Cloud] || id.Account != c.Account) {
		t.Errorf("%+v was never signed", id)
	}
	if refusal, ok := errors.AsType[*Refusal](err); err != nil && (!ok || refusal.Code == "" || refusal.Reason != status.Printable(refusal.Reason)) {
		t.Errorf("the refusal is %#v", err)
	}
}

func FuzzEnvelope(f *testing.F) {
	v, now := verifier(f, localTrust(f)), time.Now()
	for _, cloud := range []string{EC2, Azure} {
		data, err := base64.StdEncoding.DecodeString(goodClaim(trusted(), cloud, now).Proof)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Add(slices.Concat(slices.Repeat([]byte{0x30, 0x80}, MaxProof/6), make([]byte, MaxProof/3)))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, cloud := range []string{EC2, Azure} {
			wantVerdict(t, v, claim(cloud, base64.StdEncoding.EncodeToString(data)), now)
		}
	})
}

func FuzzToken(f *testing.F) {
	v, now := verifier(f, localTrust(f)), time.Now()
	f.Add(goodClaim(trusted(), GCE, now).Proof)
	f.Fuzz(func(t *testing.T, proof string) { wantVerdict(t, v, claim(GCE, proof), now) })
}

func FuzzTrust(f *testing.F) {
	f.Add(vouchtest.KeySet(trusted()))
	f.Add(vouchtest.PEM(trusted().Certificate))
	f.Fuzz(func(t *testing.T, data []byte) {
		if set, err := parseKeySet(data); err == nil && len(set.Keys) == 0 {
			t.Error("a key set with no key was taken")
		}
		if certificates, err := parseEC2Certificates(data); err == nil && len(certificates) == 0 {
			t.Error("a file with no certificate was taken")
		}
	})
}
