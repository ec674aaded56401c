package pairing

import (
	"context"
	"slices"
	"strings"

	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/fault"
)

// PublishedScopes names the scopes that anyone may learn of: the default organization's.
func (s *Service) PublishedScopes() []string {
	return scopeNames(s.deps.Scopes(s.deps.Directory.DefaultOrg()))
}

func scopeNames(scopes []caller.Scope) []string {
	names := make([]string, len(scopes))
	for i, scope := range scopes {
		names[i] = scope.Name
	}
	return names
}

// meaningful drops repeats, and the OpenID Connect scopes that clients add out of habit.
func meaningful(asked []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(asked))), func(name string) bool {
		return name == "offline_access" || name == "openid" || name == "profile" || name == "email"
	})
}

// askedScopes checks what an agent asks for before anyone knows whose access it
// will be. An empty result means whatever the person can offer: an agent that
// asks for everything published has only repeated the metadata.
func (s *Service) askedScopes(ctx context.Context, asked []string) ([]string, error) {
	if err := s.db.Feed.CatchUp(ctx); err != nil {
		return nil, err
	}
	asked = meaningful(asked)
	published := s.PublishedScopes()
	if slices.Equal(asked, meaningful(published)) {
		return nil, nil
	}
	unknown := slices.Clone(asked)
	for _, org := range s.deps.Directory.OrgIDs() {
		known := scopeNames(s.deps.Scopes(org))
		if unknown = slices.DeleteFunc(unknown, func(name string) bool { return slices.Contains(known, name) }); len(unknown) == 0 {
			return asked, nil
		}
	}
	return nil, InvalidScope.Errorf("there is no scope '%.64s'; ask for any of: %s", unknown[0], strings.Join(published, " "))
}

// offer returns the scopes that a person of org may grant to an agent that asked for these.
func (s *Service) offer(org string, asked []string) []caller.Scope {
	return slices.DeleteFunc(slices.Clone(s.deps.Scopes(org)), func(scope caller.Scope) bool {
		return len(asked) > 0 && !slices.Contains(asked, scope.Name)
	})
}

// chooseScopes returns the chosen scopes in the order of the offer, which must hold them all.
func chooseScopes(offered []caller.Scope, chosen []string) ([]string, error) {
	names := scopeNames(offered)
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			return nil, fault.Field("scopes", "%.64q is not among the scopes on offer: %s", name, strings.Join(names, ", "))
		}
	}
	if len(chosen) == 0 {
		return nil, fault.Field("scopes", "choose at least one thing that the agent may do")
	}
	return slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(chosen, name) }), nil
}
