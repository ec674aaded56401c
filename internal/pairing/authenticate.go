package pairing

import (
	"context"
	"crypto/sha256"
	"strings"
	"time"

	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/fault"
)

// ErrExpired refuses an access token whose hour is over although its pairing is live.
var ErrExpired = fault.Unauthenticated.Errorf("the access token has expired; refresh it")

// admission is the caller that a token yielded, which holds until the change log moves.
type admission struct {
	access   *access
	caller   *caller.Caller
	position int64
	until    time.Time // when to look again: the token's expiry, or sooner to note its use
}

// Authenticate returns the person behind an access token, narrowed by its
// pairing, or an Unauthenticated fault. resource is the MCP address that was called.
//
// An acceptance is as new as the change log's position in memory; the caller
// checks that position before acting on it. A refusal is always up to date.
func (s *Service) Authenticate(ctx context.Context, token, resource string) (*caller.Caller, error) {
	key := sha256.Sum256(append(make([]byte, 0, 64), token...)) // on the stack
	a, known := s.admitted.Get(key)
	if !known || a.position != s.db.Feed.Position() || !s.deps.Now().Before(a.until) {
		var err error
		if a, err = s.readmit(ctx, token, a); err != nil {
			s.admitted.Remove(key)
			return nil, err
		}
		s.admitted.Add(key, a)
	}
	if !covers(a.access.resource, resource) {
		return nil, fault.Unauthenticated.Errorf("the token was issued for %s and works nowhere else", a.access.resource)
	}
	return a.caller, nil
}

// readmit decides from memory if that accepts the token, and otherwise from the database.
func (s *Service) readmit(ctx context.Context, token string, last *admission) (*admission, error) {
	if last != nil {
		if a, err := s.admit(ctx, last.access); err == nil {
			return a, nil
		}
	}
	unknown := fault.Unauthenticated.Errorf("the token is unknown or has expired")
	if !strings.HasPrefix(token, TokenPrefix) {
		return nil, unknown
	}
	stored, err := loadAccess(ctx, s.db, token)
	if err != nil {
		return nil, orElse(err, unknown)
	}
	// The person may have been added on another replica a moment ago.
	if err := s.db.Feed.CatchUp(ctx); err != nil {
		return nil, err
	}
	a, err := s.admit(ctx, stored)
	return a, orElse(err, unknown)
}

func (s *Service) admit(ctx context.Context, token *access) (*admission, error) {
	position, now := s.db.Feed.Position(), s.now()
	g, err := s.grants.Get(ctx, token.pairing)
	if err != nil {
		return nil, err
	}
	if status := g.status(s.deps.Directory.Person(g.person), now); status != Live {
		return nil, fault.Unauthenticated.Errorf("%s", status.explain())
	}
	if !now.Before(token.expires) {
		return nil, ErrExpired
	}
	var teams []string // nil means all of the person's
	if !g.allTeams {
		teams = append([]string{}, g.teams...)
	}
	c, err := s.deps.Directory.CallerFor(g.person, teams)
	if err != nil {
		return nil, fault.Unauthenticated.Errorf("%s", Suspended.explain())
	}
	c.Kind, c.Credential, c.Agent = caller.KindPairing, g.id, g.id
	c.Scopes, c.Expires = token.scopes, token.expires
	s.usage.note(g.id)
	return &admission{access: token, caller: c, position: position, until: earlier(token.expires, now.Add(usageGrain))}, nil
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
