package vouch

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// DefaultGCEKeys is where Google publishes the keys that sign identity tokens.
const DefaultGCEKeys = "https://www.googleapis.com/oauth2/v3/certs"

const gceIssuer = "https://accounts.google.com"

type gceVerifier struct{ keys *source[jose.JSONWebKeySet] }

func newGCE(place string) (gceVerifier, error) {
	keys, err := newSource("GCE's keys", place, parseKeySet)
	return gceVerifier{keys}, err
}

func parseKeySet(data []byte) (set jose.JSONWebKeySet, err error) {
	err = json.Unmarshal(data, &set)
	set.Keys = slices.DeleteFunc(set.Keys, func(key jose.JSONWebKey) bool { return weak(key.Key) })
	if err != nil || len(set.Keys) == 0 {
		return set, errors.New("it is not a JSON Web Key Set with a public RSA key of 2048 bits or more, like " + DefaultGCEKeys)
	}
	return set, nil
}

type gceClaims struct {
	jwt.Claims
	Google struct {
		Instance struct {
			ID            string      `json:"instance_id"`
			Name          string      `json:"instance_name"`
			Created       int64       `json:"instance_creation_timestamp"`
			Project       string      `json:"project_id"`
			ProjectNumber json.Number `json:"project_number"`
			Zone          string      `json:"zone"`
		} `json:"compute_engine"`
	} `json:"google"`
}

func (v gceVerifier) verify(ctx context.Context, claim Claim, now time.Time) (Identity, error) {
	payload, err := v.signedPayload(ctx, claim.Proof, now)
	if err != nil {
		return Identity{}, err
	}
	var claims gceClaims
	err = json.Unmarshal(payload, &claims)
	instance := claims.Google.Instance
	switch {
	case err != nil || claims.IssuedAt == nil || claims.Expiry == nil || instance.ID == "":
		return Identity{}, refuse(CodeMalformed, "the proof is a token of Google's, but not an instance's identity token of the format \"full\"")
	case claims.Issuer != gceIssuer:
		return Identity{}, refuse(CodeSigner, "the proof's issuer is %.70q, and not %s", claims.Issuer, gceIssuer)
	case claim.Account != instance.Project && claim.Account != instance.ProjectNumber.String():
		return Identity{}, otherAccount("project", instance.Project)
	case len(claims.Audience) != 1 || !strings.HasPrefix(claims.Audience[0], audiencePrefix):
		return Identity{}, refuse(CodeAudience, "the proof was made for another program, with the audience %.70q", strings.Join(claims.Audience, " "))
	}
	if err := checkAge(claims.IssuedAt.Time(), claims.Expiry.Time(), now); err != nil {
		return Identity{}, err
	}
	return Identity{
		Cloud: GCE, Account: instance.Project, InstanceID: instance.ID, Name: instance.Name,
		Location: instance.Zone, Started: time.Unix(instance.Created, 0).UTC(), Bound: true,
	}, claim.Binding.check(strings.TrimPrefix(claims.Audience[0], audiencePrefix))
}

func (v gceVerifier) signedPayload(ctx context.Context, proof string, now time.Time) ([]byte, error) {
	token, err := jose.ParseSignedCompact(proof, []jose.SignatureAlgorithm{jose.RS256})
	if err != nil {
		return nil, refuse(CodeMalformed, "the token is for gce, and the proof is not a JWT signed with RS256, as that cloud's is")
	}
	name := token.Signatures[0].Header.KeyID
	set, err := v.keys.get(ctx, now, keepFor)
	if err == nil && len(set.Key(name)) == 0 {
		// Google may have a new key.
		set, err = v.keys.get(ctx, now, 0)
	}
	if err != nil {
		return nil, err
	}
	keys := set.Key(name)
	if len(keys) == 0 {
		return nil, refuse(CodeSigner, "the proof is signed with the key %.70q, which is not in the key set that the controller trusts", name)
	}
	payload, err := token.Verify(keys[0].Key)
	if err != nil {
		return nil, badSignature()
	}
	return payload, nil
}
