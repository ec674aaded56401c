package verify

import (
	"cmp"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	keysFresh    = time.Minute      // Legate's Cache-Control
	keysUsable   = 10 * time.Minute // how long they outlast a failure to fetch them again
	fetchTimeout = 10 * time.Second
	maxKeysSize  = 1 << 20
)

type publicKey struct {
	algorithm string
	key       crypto.PublicKey
}

func (k publicKey) signed(input, encodedSignature string) bool {
	signature, err := encoding.DecodeString(encodedSignature)
	if err != nil {
		return false
	}
	digest := sha256.Sum256([]byte(input))
	switch key := k.key.(type) {
	case *ecdsa.PublicKey:
		return len(signature) == 64 && ecdsa.Verify(key, digest[:], new(big.Int).SetBytes(signature[:32]), new(big.Int).SetBytes(signature[32:]))
	case *rsa.PublicKey:
		return rsa.VerifyPKCS1v15(key, crypto.SHA256, digest[:], signature) == nil
	}
	return false
}

// parseKeys returns a JWKS document's usable keys by id. RFC 7517 has the others ignored.
func parseKeys(document []byte) (map[string]publicKey, error) {
	var set struct {
		Keys []jsontext.Value `json:"keys"`
	}
	if err := json.Unmarshal(document, &set); err != nil || set.Keys == nil {
		return nil, errors.New("the keys are not a JWKS document")
	}
	keys := map[string]publicKey{}
	for _, raw := range set.Keys {
		var jwk jose.JSONWebKey
		if jwk.UnmarshalJSON(raw) != nil || jwk.Use != "" && jwk.Use != "sig" {
			continue
		}
		if algorithm := Algorithm(jwk.Key); algorithm != "" && (jwk.Algorithm == "" || jwk.Algorithm == algorithm) {
			keys[jwk.KeyID] = publicKey{algorithm, jwk.Key}
		}
	}
	return keys, nil
}

// Algorithm returns ES256 for a P-256 public key, RS256 for an RSA public key
// of at least 2048 bits, and "" for any key that Legate's tokens cannot use.
func Algorithm(key crypto.PublicKey) string {
	switch key := key.(type) {
	case *ecdsa.PublicKey:
		if key.Curve == elliptic.P256() {
			return ES256
		}
	case *rsa.PublicKey:
		if key.N.BitLen() >= 2048 {
			return RS256
		}
	}
	return ""
}

// keySet is a fixed set of keys, or the cache of a published one.
type keySet struct {
	url      string // empty for a fixed set
	client   *http.Client
	cooldown time.Duration
	now      func() time.Time
	latest   atomic.Pointer[fetched]

	mu      sync.Mutex // held while fetching
	tried   time.Time
	failure error
}

type fetched struct {
	keys map[string]publicKey
	at   time.Time
}

func newKeySet(o Options) (*keySet, error) {
	s := &keySet{url: o.KeysURL, client: o.Client, cooldown: cmp.Or(o.Cooldown, 5*time.Second), now: o.Now}
	if (o.Keys == nil) == (o.KeysURL == "") {
		return nil, errors.New("exactly one of KeysURL and Keys is required")
	}
	if o.Keys != nil {
		keys, err := parseKeys(o.Keys)
		s.latest.Store(&fetched{keys: keys})
		return s, err
	}
	u, err := url.Parse(o.KeysURL)
	if err != nil || u.Host == "" || u.Scheme != "https" && (u.Scheme != "http" || !loopback(u.Hostname())) {
		return nil, errors.New("the address of the keys must be HTTPS, or HTTP on loopback")
	}
	if s.client == nil {
		s.client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	}
	s.latest.Store(&fetched{})
	return s, nil
}

func loopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func (s *keySet) find(ctx context.Context, id string) (publicKey, error) {
	if key, ok := s.cached(id, keysFresh); ok {
		return key, nil
	}
	if !s.mu.TryLock() {
		// Another request is fetching. Only one that has no usable key waits for it.
		if key, ok := s.cached(id, keysUsable); ok {
			return key, nil
		}
		s.mu.Lock()
	}
	err := s.refresh(ctx)
	s.mu.Unlock()
	if key, ok := s.cached(id, keysUsable); ok {
		return key, nil
	}
	if err != nil {
		return publicKey{}, fmt.Errorf("verify: fetch the keys: %w", err)
	}
	return publicKey{}, refuse(CheckKey, "key %.64q is not among the trusted keys", id)
}

func (s *keySet) cached(id string, maxAge time.Duration) (publicKey, bool) {
	latest := s.latest.Load()
	key, known := latest.keys[id]
	return key, known && (s.url == "" || s.now().Sub(latest.at) < maxAge)
}

// refresh fetches the keys unless that was just tried, and returns the latest attempt's error.
func (s *keySet) refresh(ctx context.Context) error {
	if s.url == "" || s.now().Sub(s.tried) < s.cooldown {
		return s.failure
	}
	// Other requests share the result, so the one that happens to fetch cannot cancel it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout)
	defer cancel()
	keys, err := s.fetch(ctx)
	if s.tried, s.failure = s.now(), err; err == nil {
		s.latest.Store(&fetched{keys, s.tried})
	}
	return err
}

func (s *keySet) fetch(ctx context.Context) (map[string]publicKey, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered with status %d", req.URL.Redacted(), resp.StatusCode)
	}
	document, err := io.ReadAll(io.LimitReader(resp.Body, maxKeysSize))
	if err != nil {
		return nil, err
	}
	return parseKeys(document)
}
