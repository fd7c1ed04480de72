package vouch

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/vouch/vouchtest"
)

var (
	trusted  = sync.OnceValue(vouchtest.New)
	stranger = sync.OnceValue(vouchtest.New)
	session  = Binding{Key: []byte("first key"), Challenge: []byte("this session")}

	accounts  = map[string]string{EC2: vouchtest.EC2Account, GCE: vouchtest.GCEProject, Azure: vouchtest.AzureSubscription}
	others    = map[string]string{EC2: "210987654321", GCE: "another-project", Azure: "11111111-2222-3333-4444-555555555555"}
	instances = map[string]string{EC2: "i-0123456789abcdef0", GCE: "4570452845155348778", Azure: "02aab8a4-74ef-476e-8182-f6d2ba4166a6"}
)

// localTrust names files for all three clouds and no host, so that no test can reach a default.
func localTrust(t testing.TB) Trust {
	files := trusted().Files(t)
	return Trust{EC2: []string{files.EC2}, GCE: files.GCE, Azure: files.Azure, AzureIssuerHosts: []string{}}
}

func verifier(t testing.TB, trust Trust) *Verifier {
	t.Helper()
	v, err := New(trust)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func machine(cloud string, started time.Time) vouchtest.Machine {
	return vouchtest.Machine{Account: accounts[cloud], ID: instances[cloud], Started: started}
}

func sign(s *vouchtest.Signer, cloud string, m vouchtest.Machine, b Binding, at time.Time) string {
	switch cloud {
	case EC2:
		return s.EC2(m)
	case GCE:
		return s.GCE(m, b.Audience(), at)
	default:
		return s.Azure(m, b.Nonce(), at)
	}
}

func claim(cloud, proof string) Claim {
	return Claim{Cloud: cloud, Account: accounts[cloud], Proof: proof, Binding: session}
}

func goodClaim(s *vouchtest.Signer, cloud string, at time.Time) Claim {
	return claim(cloud, sign(s, cloud, machine(cloud, at), session, at))
}

// want checks a first join. An empty code is for one that passes.
func want(t *testing.T, v *Verifier, c Claim, now time.Time, code, reason string) {
	t.Helper()
	id, err := v.Verify(t.Context(), c, now)
	if err != nil && id != (Identity{}) {
		t.Errorf("a refusal came with %+v", id)
	}
	if err == nil {
		err = id.CheckFirstJoin(now, DefaultJoinWindow)
	}
	refusal, _ := errors.AsType[*Refusal](err)
	switch {
	case code == "" && (err != nil || id.InstanceID != instances[c.Cloud]):
		t.Errorf("got %+v, %v; want the instance", id, err)
	case code != "" && (refusal == nil || refusal.Code != code || !strings.Contains(refusal.Reason, reason)):
		t.Errorf("got %#v; want %s with %q", err, code, reason)
	}
}

// edit replaces bytes inside a proof, and leaves its signature.
func edit(t *testing.T, cloud, proof, from, to string) string {
	t.Helper()
	parts, n, encoding := strings.Split(proof, "."), 0, base64.StdEncoding
	if cloud == GCE {
		n, encoding = 1, base64.RawURLEncoding
	}
	data, err := encoding.DecodeString(parts[n])
	if err != nil || !bytes.Contains(data, []byte(from)) {
		t.Fatalf("the proof lacks %q: %v", from, err)
	}
	parts[n] = encoding.EncodeToString(bytes.ReplaceAll(data, []byte(from), []byte(to)))
	return strings.Join(parts, ".")
}

func TestIdentityIsWhatWasSigned(t *testing.T) {
	v, now := verifier(t, localTrust(t)), time.Now().UTC().Truncate(time.Second)
	for cloud, id := range map[string]Identity{
		EC2:   {Location: vouchtest.EC2Region, Started: now},
		GCE:   {Location: vouchtest.GCEZone, Started: now, Name: "vm-" + instances[GCE], Bound: true},
		Azure: {Bound: true},
	} {
		id.Cloud, id.Account, id.InstanceID = cloud, accounts[cloud], instances[cloud]
		if got, err := v.Verify(t.Context(), goodClaim(trusted(), cloud, now), now); err != nil || got != id {
			t.Errorf("got %+v, %v; want %+v", got, err, id)
		}
	}
	byNumber := goodClaim(trusted(), GCE, now)
	byNumber.Account = "739419398126"
	want(t, v, byNumber, now, "", "")
}

func TestRefusals(t *testing.T) {
	v, now := verifier(t, localTrust(t)), time.Now()
	impostor := *trusted()
	impostor.Key = stranger().Key
	for cloud := range accounts {
		ours := machine(cloud, now)
		theirs, nameless := ours, ours
		theirs.Account, nameless.ID = others[cloud], "../x\n"
		// The same length, so that the envelope stays whole.
		changedID := instances[cloud][:len(instances[cloud])-1] + "1"
		type refusal struct{ proof, code, reason string }
		tests := map[string]refusal{
			"none":                  {"", CodeMissing, "sent no proof"},
			"text":                  {"hello", CodeMalformed, "the token is for " + cloud},
			"too long":              {strings.Repeat("A", MaxProof+4), CodeMalformed, "the limit is"},
			"a changed payload":     {edit(t, cloud, sign(trusted(), cloud, ours, session, now), instances[cloud], changedID), CodeSignature, "was changed"},
			"another signer":        {sign(stranger(), cloud, ours, session, now), CodeSigner, "the controller trusts"},
			"a borrowed name":       {sign(&impostor, cloud, ours, session, now), CodeSignature, "another key"},
			"another account":       {sign(trusted(), cloud, theirs, session, now), CodeAccount, others[cloud]},
			"no instance":           {sign(trusted(), cloud, nameless, session, now), CodeMalformed, "names no instance"},
			"an old proof":          {goodClaim(trusted(), cloud, now.Add(-63*time.Minute)).Proof, CodeOld, "ago"},
			"a proof of the future": {goodClaim(trusted(), cloud, now.Add(3*time.Minute)).Proof, CodeEarly, "clock"},
			"a clock that is slow":  {proof: goodClaim(trusted(), cloud, now.Add(time.Minute)).Proof},
			"a slow connection":     {proof: goodClaim(trusted(), cloud, now.Add(-6*time.Minute)).Proof},
		}
		if cloud != EC2 {
			tests["not yet expired"] = refusal{goodClaim(trusted(), cloud, now.Add(-8*time.Minute)).Proof, CodeOld, "good for 5m"}
			tests["a replay"] = refusal{sign(trusted(), cloud, ours, Binding{Key: session.Key, Challenge: []byte("earlier")}, now), CodeReplayed, "another connection"}
			tests["no challenge"] = refusal{sign(trusted(), cloud, ours, Binding{Key: session.Key}, now), CodeReplayed, "another connection"}
			tests["a second key"] = refusal{sign(trusted(), cloud, ours, Binding{Key: []byte("second"), Challenge: session.Challenge}, now), CodeKey, "another key"}
		}
		switch cloud {
		case GCE:
			tests["another audience"] = refusal{trusted().GCE(ours, "https://vault.example.com", now), CodeAudience, "vault.example.com"}
		case Azure:
			tests["another audience"] = refusal{trusted().Azure(ours, "1234567890", now), CodeAudience, "1234567890"}
		}
		for other := range accounts {
			if other != cloud {
				tests["a proof of "+other] = refusal{goodClaim(trusted(), other, now).Proof, CodeMalformed, "the token is for " + cloud}
			}
		}
		for name, test := range tests {
			t.Run(cloud+"/"+name, func(t *testing.T) { want(t, v, claim(cloud, test.proof), now, test.code, test.reason) })
		}
	}
}

func TestCallersMistakesAdmitNobody(t *testing.T) {
	v, now := verifier(t, localTrust(t)), time.Now()
	want(t, v, Claim{Cloud: "hetzner"}, now, CodeUnconfigured, "only ec2, gce and azure")
	for cloud := range accounts {
		m := machine(cloud, now)
		want(t, v, Claim{Cloud: cloud, Account: m.Account, Proof: sign(trusted(), cloud, m, Binding{}, now)}, now, CodeKey, "no key")
		m.Account = ""
		want(t, v, Claim{Cloud: cloud, Proof: sign(trusted(), cloud, m, session, now), Binding: session}, now, CodeUnconfigured, "bound to nothing")
	}
}

func TestEC2LeavesKeyAndAgeToTheCaller(t *testing.T) {
	v, now := verifier(t, localTrust(t)), time.Now()
	c := goodClaim(trusted(), EC2, now.AddDate(0, -1, 0))
	c.Binding.Key = []byte("any key")
	id, err := v.Verify(t.Context(), c, now)
	if err != nil || id.Bound || id.InstanceID != instances[EC2] {
		t.Fatalf("got %+v, %v; want the instance, unbound", id, err)
	}
	want(t, v, c, now, CodeOld, "stop it and start it again")
	if err := id.CheckFirstJoin(now, 32*24*time.Hour); err != nil {
		t.Errorf("in a longer window: %v", err)
	}
	// A bound proof is fresh however old its instance is.
	want(t, v, claim(GCE, trusted().GCE(machine(GCE, now.AddDate(-1, 0, 0)), session.Audience(), now)), now, "", "")
}

func TestEC2TrustsOnlyTheRegionsCertificate(t *testing.T) {
	trust, now := localTrust(t), time.Now()
	file, c := trust.EC2[0], goodClaim(trusted(), EC2, now)
	trust.EC2 = []string{"us-gov-west-1=" + file, vouchtest.EC2Region + "=" + stranger().Files(t).EC2}
	want(t, verifier(t, trust), c, now, CodeSigner, vouchtest.EC2Region)
	trust.EC2 = append(trust.EC2, vouchtest.EC2Region+"="+file)
	want(t, verifier(t, trust), c, now, "", "")
	trust.EC2 = nil
	want(t, verifier(t, trust), c, now, CodeUnconfigured, "RSA-2048")

	document := []byte(`{"accountId": "123456789012", "instanceId": "i-1", "region": "eu-west-1", "pendingTime": "` + now.Format(time.RFC3339) + `"}`)
	enclosed := vouchtest.AzureEnvelope(document, []*x509.Certificate{stranger().Certificate}, stranger())
	want(t, verifier(t, localTrust(t)), claim(EC2, enclosed), now, CodeSigner, "not among")
}

func TestGCETakesOnlyAnInstancesToken(t *testing.T) {
	v, now := verifier(t, localTrust(t)), time.Now()
	for _, test := range []struct {
		claim        string
		value        any
		code, reason string
	}{
		{"google", nil, CodeMalformed, `"full"`},
		{"iat", nil, CodeMalformed, "identity token"},
		{"exp", nil, CodeMalformed, "identity token"},
		{"exp", now.Add(-3 * time.Minute).Unix(), CodeOld, "expired"},
		{"iss", "https://example.com", CodeSigner, "issuer"},
		{"aud", []string{session.Audience(), "other"}, CodeAudience, "other"},
		{"aud", session.Nonce(), CodeAudience, "another program"},
	} {
		claims := vouchtest.GCEClaims(machine(GCE, now), session.Audience(), now)
		if claims[test.claim] = test.value; test.value == nil {
			delete(claims, test.claim)
		}
		want(t, v, claim(GCE, trusted().JWT(claims)), now, test.code, test.reason)
	}
	_, rest, _ := strings.Cut(goodClaim(trusted(), GCE, now).Proof, ".")
	for _, algorithm := range []string{"none", "HS256", "PS256"} {
		header := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"` + algorithm + `","kid":"` + trusted().KeyID + `"}`))
		want(t, v, claim(GCE, header+"."+rest), now, CodeMalformed, "RS256")
	}
}

func smallSigner(t *testing.T) *vouchtest.Signer {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		t.Fatal(err)
	}
	return &vouchtest.Signer{Key: key, Certificate: trusted().Root.Issue(key.Public(), "metadata.azure.com")}
}

func TestAzureJudgesTheRealSigner(t *testing.T) {
	v, now := verifier(t, localTrust(t)), time.Now()
	for name, code := range map[string]string{
		"metadata.azure.com": "", "usgovvirginia.metadata.azure.us": "",
		"evilmetadata.azure.com": CodeSigner, "metadata.azure.com.example.com": CodeSigner, "vm.westeurope.cloudapp.azure.com": CodeSigner,
	} {
		s := *trusted()
		s.Certificate = s.Root.Issue(s.Key.Public(), name)
		want(t, v, goodClaim(&s, Azure, now), now, code, name)
	}
	document := vouchtest.AzureDocument(machine(Azure, now), session.Nonce(), now)
	ours, theirs := trusted().Certificate, stranger().Certificate
	envelope := func(first, second *x509.Certificate, signers ...*vouchtest.Signer) Claim {
		return claim(Azure, vouchtest.AzureEnvelope(document, []*x509.Certificate{first, second}, signers...))
	}
	want(t, v, envelope(theirs, ours, trusted()), now, "", "")
	want(t, v, envelope(ours, theirs, stranger()), now, CodeSigner, "no authority")
	want(t, v, envelope(theirs, stranger().Root.Certificate, stranger()), now, CodeSigner, "no authority")
	want(t, v, envelope(ours, theirs, trusted(), stranger()), now, CodeMalformed, "2 signers")
	want(t, v, envelope(ours, theirs), now, CodeMalformed, "0 signers")
	want(t, v, goodClaim(smallSigner(t), Azure, now), now, CodeSigner, "2048")

	later := now.AddDate(2, 0, 0)
	want(t, v, goodClaim(trusted(), Azure, later), later, CodeSigner, "expired")
	// The names of sha256WithRSAEncryption and sha1WithRSAEncryption differ in their last byte.
	sha1 := edit(t, Azure, goodClaim(trusted(), Azure, now).Proof, "\x0d\x01\x01\x0b", "\x0d\x01\x01\x05")
	want(t, v, claim(Azure, sha1), now, CodeMalformed, "SHA-1")
}

// Nodes and controllers of different releases must agree on it.
func TestNonceIsStable(t *testing.T) {
	if got := session.Audience(); got != "landfall://dd38fe87ee6f5bb6055f10c7ab25bbfc" {
		t.Errorf("the audience is %s", got)
	}
}

func TestParseAccount(t *testing.T) {
	for _, test := range []struct{ cloud, text, want string }{
		{EC2, " 0123-4567-8901\n", "012345678901"},
		{EC2, "12345678901", ""},
		{GCE, "example.com:my-project", "example.com:my-project"},
		{GCE, "739419398126", "739419398126"},
		{GCE, "My First Project", ""},
		{Azure, "/subscriptions/" + strings.ToUpper(vouchtest.AzureSubscription), vouchtest.AzureSubscription},
		{Azure, "Pay-As-You-Go", ""},
		{"hetzner", "1", ""},
	} {
		got, err := ParseAccount(test.cloud, test.text)
		if got != test.want || test.want == "" && (err == nil || !strings.Contains(err.Error(), test.text)) {
			t.Errorf("%s %q gives %q, %v; want %q", test.cloud, test.text, got, err, test.want)
		}
	}
}
