// Package vouch owns checking a cloud's signed proof that a machine is one of its instances.
//
// It remembers no machine. Any process on an instance can get a proof for a key of its own, so
// on every cloud the caller must keep an instance with the first key that it joined with.
package vouch

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// The clouds that vouch, by the names of their platforms.
const (
	EC2   = "ec2"
	GCE   = "gce"
	Azure = "azure"
)

const (
	// MaxProof is the size of the largest proof, in bytes. Real ones have a few thousand.
	MaxProof = 16 << 10
	// DefaultJoinWindow is a window for Identity.CheckFirstJoin that outlasts a slow boot and a short outage.
	DefaultJoinWindow = time.Hour

	maxAge  = 5 * time.Minute
	maxSkew = 2 * time.Minute
)

// Claim is what a node says, and what its token demands.
type Claim struct {
	// Cloud and Account come from the token. Account is an account, a project or a subscription.
	Cloud, Account string
	// Proof is what platform.Prove gave the node.
	Proof string
	// Binding must come from what the controller saw for itself, and not from the node's word.
	Binding Binding
}

// Identity is what a cloud has signed.
type Identity struct {
	Cloud, Account string
	// InstanceID has only lower-case letters, digits and dashes.
	InstanceID string
	// Name is GCE's name for the instance, which a later instance may have too.
	Name string
	// Location is EC2's region or GCE's zone.
	Location string
	// Started is when EC2 last started the instance, or when GCE made it.
	Started time.Time
	// Bound says that the proof was made for this binding, minutes ago at most. On EC2 it
	// never is: a copy of the proof serves as well, for any key.
	Bound bool
}

// CheckFirstJoin refuses an unbound proof unless its instance started within the window. It is for
// an instance that has no key on record: one that has, and comes back with it, may be of any age.
func (id Identity) CheckFirstJoin(now time.Time, window time.Duration) error {
	if age := now.Sub(id.Started); !id.Bound && age > window+maxSkew {
		return refuse(CodeOld, "the instance %s started %s ago, and may first join only within %s of its start: stop it and start it again",
			id.InstanceID, age.Round(time.Second), window)
	}
	return nil
}

// Trust names what the clouds' signatures are checked against. Each place is a file or an HTTPS URL.
type Trust struct {
	// EC2 are places of AWS's RSA-2048 certificates in PEM, each as REGION=PLACE, or as PLACE
	// for any region. There is no default, since AWS publishes them only in its manual.
	EC2 []string
	// GCE is the place of a JSON Web Key Set, DefaultGCEKeys if empty.
	GCE string
	// Azure is the place of certificate authorities in PEM. If it is empty, the system's are used.
	Azure string
	// AzureIssuerHosts are where an intermediate certificate may be fetched from. Nil means Microsoft's and DigiCert's.
	AzureIssuerHosts []string
}

// Verifier checks proofs. It is safe for concurrent use, and runs nothing in the background.
type Verifier struct {
	ec2   ec2Verifier
	gce   gceVerifier
	azure azureVerifier
}

// New reads the files that trust names, so that a mistake shows at the start. A URL is first fetched for a proof.
func New(trust Trust) (*Verifier, error) {
	v := &Verifier{}
	var err error
	if v.ec2, err = newEC2(trust.EC2); err != nil {
		return nil, err
	}
	if v.gce, err = newGCE(cmp.Or(trust.GCE, DefaultGCEKeys)); err != nil {
		return nil, err
	}
	if v.azure, err = newAzure(trust.Azure, trust.AzureIssuerHosts); err != nil {
		return nil, err
	}
	return v, nil
}

// Supports returns an error if no proof of a cloud could pass, so that no token is made for it.
func (v *Verifier) Supports(cloud string) error {
	switch {
	case cloud != EC2 && cloud != GCE && cloud != Azure:
		return refuse(CodeUnconfigured, "%.40q does not vouch for machines: only ec2, gce and azure do", cloud)
	case cloud == EC2 && len(v.ec2) == 0:
		return refuse(CodeUnconfigured, "the controller trusts no certificate for EC2: give it the RSA-2048 certificate of each region, from AWS's manual")
	}
	return nil
}

// Verify returns what the cloud has signed. Every error is a *Refusal. It may fetch keys, so call it outside any transaction.
func (v *Verifier) Verify(ctx context.Context, claim Claim, now time.Time) (Identity, error) {
	if err := v.Supports(claim.Cloud); err != nil {
		return Identity{}, err
	}
	var err error
	claim.Account, err = ParseAccount(claim.Cloud, claim.Account)
	switch {
	case err != nil:
		return Identity{}, refuse(CodeUnconfigured, "the token is bound to nothing: %v", err)
	case len(claim.Binding.Key) == 0:
		return Identity{}, refuse(CodeKey, "there is no key to check the proof against")
	case claim.Proof == "":
		return Identity{}, refuse(CodeMissing, "the token serves only machines that %s vouches for, and this one sent no proof", claim.Cloud)
	case len(claim.Proof) > MaxProof:
		return Identity{}, refuse(CodeMalformed, "the proof has %d bytes, and the limit is %d", len(claim.Proof), MaxProof)
	}
	var id Identity
	switch claim.Cloud {
	case EC2:
		id, err = v.ec2.verify(ctx, claim, now)
	case GCE:
		id, err = v.gce.verify(ctx, claim, now)
	default:
		id, err = v.azure.verify(ctx, claim, now)
	}
	if err != nil {
		return Identity{}, err
	}
	if !instanceID.MatchString(id.InstanceID) {
		return Identity{}, refuse(CodeMalformed, "the proof names no instance, but %.70q", id.InstanceID)
	}
	return id, nil
}

var (
	instanceID        = regexp.MustCompile(`^[0-9a-z][0-9a-z-]{0,62}$`)
	ec2Account        = regexp.MustCompile(`^\d{4}-?\d{4}-?\d{4}$`)
	gceProject        = regexp.MustCompile(`^(\d{1,20}|([a-z0-9.-]{1,253}:)?[a-z][a-z0-9-]{4,28}[a-z0-9])$`)
	azureSubscription = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

// ParseAccount returns an account, project or subscription as its cloud signs it, from the way that people copy it.
func ParseAccount(cloud, text string) (string, error) {
	account := strings.ToLower(strings.TrimSpace(text))
	var want string
	switch cloud {
	case EC2:
		if want = "an AWS account's id, which has 12 digits"; ec2Account.MatchString(account) {
			return strings.ReplaceAll(account, "-", ""), nil
		}
	case GCE:
		if want = "a Google Cloud project's id or number"; gceProject.MatchString(account) {
			return account, nil
		}
	case Azure:
		account = strings.TrimPrefix(account, "/subscriptions/")
		if want = "an Azure subscription's id, which is a UUID"; azureSubscription.MatchString(account) {
			return account, nil
		}
	default:
		want = "an account of ec2, gce or azure"
	}
	return "", fmt.Errorf("%.70q is not %s", text, want)
}

// checkAge is for a proof that was made on request.
func checkAge(made, expires, now time.Time) error {
	switch age := now.Sub(made); {
	case age < -maxSkew:
		return refuse(CodeEarly, "the proof is dated %s ahead: check the controller's clock", age.Abs().Round(time.Second))
	case age > maxAge+maxSkew:
		return refuse(CodeOld, "the proof was made %s ago, and is good for %s: if it is new, check the controller's clock", age.Round(time.Second), maxAge)
	case now.Sub(expires) > maxSkew:
		return refuse(CodeOld, "the proof expired at %s", expires.UTC().Format(time.RFC3339))
	}
	return nil
}
