package run

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/fault"
	"github.com/legate/legate/internal/store"
)

var (
	errHostKey = fault.Unauthenticated.Errorf("the host key is unknown, was replaced, or its host is disabled")
	errAgent   = fault.Forbidden.Errorf("the host may not run this agent, or the agent is not active")
	// One answer for every cause, so that a host learns nothing about people beyond its reach.
	errNotAPerson = fault.Forbidden.Errorf("on the web channel the subject must be an active person who belongs to the run's place")
)

// AuthenticateHost returns the caller for a host's key.
func (s *Service) AuthenticateHost(ctx context.Context, key string) (*caller.Caller, error) {
	h, err := store.One(ctx, s.db, "host", scanHost, `SELECT `+hostColumns+` FROM hosts WHERE key_digest = $1`, caller.Digest(key))
	if errors.Is(err, fault.NotFound) || err == nil && !s.enabled(h) {
		return nil, errHostKey
	}
	if err != nil {
		return nil, err
	}
	return &caller.Caller{
		Kind: caller.KindHost, Credential: h.credential(), Org: h.org, Subject: "host:" + h.name, Trust: caller.System, Host: h.name,
	}, nil
}

// credential names the host's present key.
func (h *host) credential() string { return h.name + "/" + strconv.FormatInt(h.epoch+1, 10) }

func (s *Service) enabled(h *host) bool {
	org := s.dir.Org(h.org)
	return h.active && org != nil && !org.Disabled
}

// admission is the caller that a run yields, as of a position in the change log.
type admission struct {
	position int64
	caller   *caller.Caller
}

// Authenticate returns the caller for a run's token. After its first use, a
// token that works is checked in memory alone.
func (s *Service) Authenticate(ctx context.Context, token string) (*caller.Caller, error) {
	digest, position := caller.Digest(token), s.db.Feed.Position()
	c, err := s.authenticate(ctx, digest, position)
	if !errors.Is(err, fault.Unauthenticated) {
		return c, err
	}
	// The run may rest on a host, a person or an extension that this replica has not seen yet.
	if err := s.db.Feed.CatchUp(ctx); err != nil {
		return nil, err
	}
	if latest := s.db.Feed.Position(); latest != position {
		return s.authenticate(ctx, digest, latest)
	}
	return nil, err
}

func (s *Service) authenticate(ctx context.Context, digest string, position int64) (*caller.Caller, error) {
	r, err := s.runs.Get(ctx, digest)
	if errors.Is(err, fault.NotFound) {
		return nil, fault.Unauthenticated.Errorf("the run token is not valid")
	}
	if err != nil {
		return nil, err
	}
	if known := r.admitted.Load(); known != nil && known.position == position && s.now().Before(r.expires) {
		return known.caller, nil
	}
	c, err := s.admit(r)
	if err != nil {
		return nil, fault.Unauthenticated.Errorf("the run token no longer works: %v", err)
	}
	r.admitted.Store(&admission{position, c})
	return c, nil
}

// admit returns the run's caller if everything that the run rests on holds now. It reads memory only.
func (s *Service) admit(r *run) (*caller.Caller, error) {
	h := s.hosts.Get(r.host)
	switch {
	case r.ended || h == nil || h.epoch != r.hostEpoch || !s.enabled(h):
		return nil, fault.Forbidden.Errorf("the run has ended")
	case !s.now().Before(r.expires):
		return nil, fault.Forbidden.Errorf("the run has expired")
	}
	if err := s.withinLimits(h, r); err != nil {
		return nil, err
	}
	c := &caller.Caller{Org: h.org, Subject: r.subject, Trust: r.trust}
	if r.trust == caller.Authenticated {
		var err error
		if c, err = s.personIn(r); err != nil {
			return nil, err
		}
	}
	c.Kind, c.Credential, c.Expires = caller.KindRun, r.id, r.expires
	c.Agent, c.Scopes, c.ChannelType = r.agent, h.scopes, r.channelType
	c.Projects, c.Teams, c.Channels = only(r.project), only(r.team), only(r.channel)
	c.Host, c.Project, c.Dialog, c.ExternalID = h.name, r.project, r.dialog, r.externalID
	return c, nil
}

func only(id string) []string {
	if id == "" {
		return nil
	}
	return []string{id}
}

func (s *Service) withinLimits(h *host, r *run) error {
	agent := s.dir.Agent(r.agent)
	switch {
	case !slices.Contains(h.agents, r.agent) || agent == nil || !agent.Active:
		return errAgent
	case !slices.Contains(h.channelTypes, r.channelType):
		return fault.Forbidden.Errorf("the host may not use the channel type %q, only: %s", r.channelType, strings.Join(h.channelTypes, ", "))
	case !h.covers(r.place):
		return fault.Forbidden.Errorf("the run must name a project, team or channel within those that the host was given")
	case !s.stands(r.place):
		return fault.Forbidden.Errorf("the run's place has been disabled or moved")
	}
	return nil
}

// stands reports whether each part of p is in use, and still held by the one above.
func (s *Service) stands(p place) bool {
	team, channel := s.dir.Team(p.team), s.dir.Channel(p.channel)
	return (p.project == "" || s.dir.Project(p.project) != nil) &&
		(p.team == "" || team != nil && team.Parent == p.project) &&
		(p.channel == "" || channel != nil && channel.Parent == p.team)
}

// personIn returns a caller for the run's person, who must belong to its place.
func (s *Service) personIn(r *run) (*caller.Caller, error) {
	c, err := s.dir.CallerFor(r.subject, nil)
	if err != nil || s.dir.Person(r.subject).TokenVersion != r.personVersion {
		return nil, errNotAPerson
	}
	belongs := func(id string, theirs []string) bool { return id == "" || slices.Contains(theirs, id) }
	if !belongs(r.project, c.Projects) || !belongs(r.team, c.Teams) || !belongs(r.channel, c.Channels) {
		return nil, errNotAPerson
	}
	return c, nil
}
