// Package verifytest stands in for Legate in the tests of a server that verifies its tokens.
package verifytest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"

	"github.com/legate/legate/verify"
)

// Issuer signs tokens with a key of its own.
type Issuer struct {
	// Options make a verifier trust this issuer.
	Options verify.Options

	t   testing.TB
	key jose.JSONWebKey
}

// NewIssuer makes an issuer with a new key.
func NewIssuer(t testing.TB) *Issuer {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	key := jose.JSONWebKey{Key: private, KeyID: rand.Text(), Algorithm: verify.ES256}
	keys, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{key.Public()}})
	if err != nil {
		t.Fatal(err)
	}
	return &Issuer{verify.Options{Issuer: "https://legate.example", Audience: "https://server.example/mcp", Keys: keys}, t, key}
}

// Claims returns the claims of a token that is valid for the next minute.
func (i *Issuer) Claims() verify.Claims {
	now := time.Now().Unix()
	return verify.Claims{Issuer: i.Options.Issuer, Audience: verify.Audience{i.Options.Audience}, IssuedAt: now, Expires: now + 60, ID: rand.Text()}
}

// Person returns the identity of an authenticated person, to be changed as needed and signed.
func (i *Issuer) Person(subject string) *verify.Identity {
	return &verify.Identity{Claims: i.Claims(), Subject: subject, Trust: verify.Authenticated, ChannelType: "web"}
}

// Call returns an identity token for one call of a tool.
func (i *Issuer) Call(id *verify.Identity, tool string, args []byte) string {
	i.t.Helper()
	hash, err := verify.ArgsSHA256(args)
	if err != nil {
		i.t.Fatal(err)
	}
	bound := *id
	bound.Tool, bound.ArgsSHA256 = tool, hash
	return i.Sign(verify.IdentityType, &bound)
}

// Sign returns a token of any type with any claims.
func (i *Issuer) Sign(typ string, claims any) string {
	i.t.Helper()
	must := func(err error) {
		i.t.Helper()
		if err != nil {
			i.t.Fatal(err)
		}
	}
	payload, err := json.Marshal(claims)
	must(err)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: i.key}, new(jose.SignerOptions).WithType(jose.ContentType(typ)))
	must(err)
	signed, err := signer.Sign(payload)
	must(err)
	token, err := signed.CompactSerialize()
	must(err)
	return token
}
