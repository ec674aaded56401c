package signin

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/config"
	"github.com/legate/legate/internal/directory"
)

// claims is an ID token's or UserInfo's members. One of an unexpected type counts as absent.
type claims map[string]json.RawMessage

// find returns the claim of this name or, failing that, the one at this dotted path.
func (c claims) find(name string) json.RawMessage {
	if value, ok := c[name]; ok {
		return value
	}
	var inner claims
	if outer, rest, nested := strings.Cut(name, "."); nested && json.Unmarshal(c[outer], &inner) == nil {
		return inner.find(rest)
	}
	return nil
}

func (c claims) text(name string) string {
	var text string
	if json.Unmarshal(c.find(name), &text) != nil {
		return ""
	}
	return text
}

// isTrue also accepts the text "true", which some providers send.
func (c claims) isTrue(name string) bool {
	return string(c.find(name)) == "true" || c.text(name) == "true"
}

// list returns a list of texts, or one text as a list, or nil if the claim is absent.
func (c claims) list(name string) []string {
	if text := c.text(name); text != "" {
		return []string{text}
	}
	var list []string
	if json.Unmarshal(c.find(name), &list) != nil {
		return nil
	}
	return list
}

// identity is what the provider says of one person.
type identity struct {
	subject string
	email   string // only if verified
	name    string
	groups  []string // nil until a source has the claim
}

// learn fills in what is still missing. An email counts only if the same source says that it is verified.
func (who *identity) learn(cfg *config.OIDC, said claims) {
	if who.email == "" && said.isTrue(cfg.EmailVerifiedClaim) && strings.Contains(said.text("email"), "@") {
		who.email = directory.Fold(said.text("email"))
	}
	who.name = cmp.Or(who.name, said.text("name"))
	if who.groups == nil {
		who.groups = said.list(cfg.GroupsClaim)
	}
}

func (who *identity) inAny(groups []string) bool {
	return slices.ContainsFunc(groups, func(group string) bool { return slices.Contains(who.groups, group) })
}

// namedGroups returns every group that the file mentions.
func (p *provider) namedGroups() []string {
	lists := append(slices.Collect(maps.Values(p.cfg.Teams)), p.cfg.AllowedGroups)
	if roles := p.cfg.Roles; roles != nil {
		lists = append(lists, roles.Owner, roles.Admin, roles.Member)
	}
	return slices.Concat(lists...)
}

func (p *provider) usesGroups() bool { return len(p.namedGroups()) > 0 }

// allows reports whether someone may use Legate at all.
func (p *provider) allows(who *identity) bool {
	return len(p.cfg.AllowedGroups) == 0 || who.inAny(p.cfg.AllowedGroups)
}

// welcomes reports whether someone without an account gets one. It takes more than
// the provider's word, as at a public provider anyone has that.
func (p *provider) welcomes(who *identity) bool {
	domain := who.email[strings.LastIndexByte(who.email, '@')+1:]
	return who.inAny(p.namedGroups()) ||
		slices.ContainsFunc(p.cfg.SignupDomains, func(allowed string) bool { return directory.Fold(allowed) == domain })
}

// profile maps groups to a role and teams.
func (p *provider) profile(who *identity) directory.Profile {
	profile := directory.Profile{Subject: who.subject, Email: who.email, Name: who.name}
	switch roles := p.cfg.Roles; {
	case roles == nil:
	case who.inAny(roles.Owner):
		profile.Role = caller.Owner
	case who.inAny(roles.Admin):
		profile.Role = caller.Admin
	default:
		profile.Role = caller.Member
	}
	for _, team := range slices.Sorted(maps.Keys(p.cfg.Teams)) {
		if who.inAny(p.cfg.Teams[team]) {
			profile.Teams = append(profile.Teams, team)
		}
	}
	return profile
}
