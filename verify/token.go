package verify

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// Options are the settings that both kinds of verifier share.
type Options struct {
	Issuer   string // required: Legate's public address, unless the connection sets another
	Audience string // required: this server's address without its query, or the connection's audience

	// KeysURL is where the keys are published: HTTPS, or HTTP on loopback. They
	// are fetched on first use and again when a minute old.
	KeysURL string
	// Keys is a JWKS document to use in place of KeysURL.
	Keys []byte
	// Client fetches the keys. The default follows no redirect.
	Client *http.Client
	// Cooldown is the least time between fetches, however many unknown key ids arrive. The default is 5 s.
	Cooldown time.Duration

	// Leeway allows for clocks that differ. The default is 30 s; a negative value means none.
	Leeway time.Duration
	// Replay, if set, refuses a token that was seen before. A model provider that
	// calls in direct mode sends one context many times, so leave it nil for that.
	Replay Replay
	// Now is the clock. The default is time.Now.
	Now func() time.Time
}

// Check names the test that a token failed.
type Check string

// The checks, in the order they are made.
const (
	CheckForm       Check = "form"
	CheckType       Check = "type"
	CheckAlgorithm  Check = "algorithm"
	CheckKey        Check = "key"
	CheckSignature  Check = "signature"
	CheckClaims     Check = "claims"
	CheckIssuer     Check = "issuer"
	CheckAudience   Check = "audience"
	CheckTime       Check = "time"
	CheckConnection Check = "connection"
	CheckProject    Check = "project"
	CheckAuthMode   Check = "auth_mode"
	CheckTrust      Check = "trust"
	CheckTool       Check = "tool"
	CheckArguments  Check = "arguments"
	CheckReplay     Check = "replay"
)

// Error says why a token is refused. Any other error from a verifier means that
// it could not tell, as when the keys cannot be fetched. Refuse the request either way.
type Error struct {
	Check  Check
	Reason string
}

func (e *Error) Error() string { return "token refused: " + e.Reason }

func refuse(check Check, format string, args ...any) error {
	return &Error{Check: check, Reason: fmt.Sprintf(format, args...)}
}

// Claims are what every token holds. Times are Unix seconds.
type Claims struct {
	Issuer    string   `json:"iss"`
	Audience  Audience `json:"aud"`
	IssuedAt  int64    `json:"iat"`
	Expires   int64    `json:"exp"`
	NotBefore int64    `json:"nbf,omitzero"`
	ID        string   `json:"jti"`
}

// Audience is the "aud" claim, which may be written as one string or as a list.
type Audience []string

// UnmarshalJSON reads either form.
func (a *Audience) UnmarshalJSON(text []byte) error {
	if text[0] != '"' {
		return json.Unmarshal(text, (*[]string)(a))
	}
	*a = make(Audience, 1)
	return json.Unmarshal(text, &(*a)[0])
}

// verifier makes the checks that do not depend on the kind of token.
type verifier struct {
	Options
	typ         string
	algorithms  []string
	maxLifetime time.Duration
	keys        *keySet
}

func newVerifier(o Options, typ string, maxLifetime time.Duration, algorithms ...string) (*verifier, error) {
	if o.Issuer == "" || o.Audience == "" {
		return nil, errors.New("verify: Issuer and Audience are required")
	}
	if o.Leeway == 0 {
		o.Leeway = 30 * time.Second
	}
	o.Leeway = max(o.Leeway, 0)
	if o.Now == nil {
		o.Now = time.Now
	}
	keys, err := newKeySet(o)
	if err != nil {
		return nil, fmt.Errorf("verify: %w", err)
	}
	return &verifier{Options: o, typ: typ, algorithms: algorithms, maxLifetime: maxLifetime, keys: keys}, nil
}

const maxTokenSize = 64 << 10

type header struct {
	Algorithm string   `json:"alg"`
	Type      string   `json:"typ"`
	KeyID     string   `json:"kid"`
	Critical  []string `json:"crit"`
}

// open checks the token's signature, reads its payload into dst, and checks the Claims within dst.
func (v *verifier) open(ctx context.Context, token string, dst any, claims *Claims) error {
	if token == "" {
		return refuse(CheckForm, "there is no token")
	}
	if len(token) > maxTokenSize || strings.Count(token, ".") != 2 || strings.ContainsAny(token, " \r\n") {
		return refuse(CheckForm, "it is not a compact JWT of three parts, with no prefix")
	}
	head, rest, _ := strings.Cut(token, ".")
	payload, signature, _ := strings.Cut(rest, ".")
	var h header
	switch err := decodePart(head, &h); {
	case err != nil:
		return refuse(CheckForm, "its header is not base64url JSON")
	case h.Critical != nil:
		return refuse(CheckForm, "its header demands extensions")
	case h.Type != v.typ:
		return refuse(CheckType, "its type is %.64q, not %q", h.Type, v.typ)
	case !slices.Contains(v.algorithms, h.Algorithm):
		return refuse(CheckAlgorithm, "its algorithm is %.64q, not %s", h.Algorithm, strings.Join(v.algorithms, " or "))
	case h.KeyID == "":
		return refuse(CheckKey, "it names no key")
	}
	key, err := v.keys.find(ctx, h.KeyID)
	if err != nil {
		return err
	}
	if key.algorithm != h.Algorithm {
		return refuse(CheckAlgorithm, "key %q is for %s, not %s", h.KeyID, key.algorithm, h.Algorithm)
	}
	if !key.signed(token[:len(head)+1+len(payload)], signature) {
		return refuse(CheckSignature, "key %q did not sign it, or it was changed since", h.KeyID)
	}
	if err := decodePart(payload, dst); err != nil {
		return refuse(CheckClaims, "its claims cannot be read: %v", err)
	}
	return v.checkClaims(claims)
}

var encoding = base64.RawURLEncoding.Strict()

func decodePart(part string, dst any) error {
	text, err := encoding.DecodeString(part)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, dst)
}

func (v *verifier) checkClaims(c *Claims) error {
	now, leeway := v.Now().Unix(), int64(v.Leeway/time.Second)
	switch start := max(c.IssuedAt, c.NotBefore); {
	case c.IssuedAt <= 0 || c.Expires <= 0 || c.ID == "":
		return refuse(CheckClaims, "it lacks iat, exp or jti")
	case c.Issuer != v.Issuer:
		return refuse(CheckIssuer, "its issuer is %q, not %q", c.Issuer, v.Issuer)
	case !slices.Contains(c.Audience, v.Audience):
		return refuse(CheckAudience, "it is meant for %q, not %q", strings.Join(c.Audience, ", "), v.Audience)
	case c.Expires <= c.IssuedAt || c.Expires-c.IssuedAt > int64(v.maxLifetime/time.Second):
		return refuse(CheckTime, "it claims to last %d s, and at most %s is allowed", c.Expires-c.IssuedAt, v.maxLifetime)
	case start > now+leeway:
		return refuse(CheckTime, "it is not valid for another %d s: compare the clocks", start-now)
	case c.Expires <= now-leeway:
		return refuse(CheckTime, "it expired %d s ago", now-c.Expires)
	}
	return nil
}

// spend is the last check, so that a token refused for another reason is not used up.
func (v *verifier) spend(ctx context.Context, c *Claims) error {
	if v.Replay == nil {
		return nil
	}
	first, err := v.Replay.Spend(ctx, c.ID, time.Unix(c.Expires, 0).Add(v.Leeway).Sub(v.Now()))
	if err != nil {
		return fmt.Errorf("verify: check for replay: %w", err)
	}
	if !first {
		return refuse(CheckReplay, "it was used before")
	}
	return nil
}
