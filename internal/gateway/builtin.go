package gateway

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/catalog"
	"github.com/legate/legate/internal/wire"
)

const (
	builtinPrefix = "legate_"
	whoamiTool    = builtinPrefix + "whoami"
	teamListTool  = builtinPrefix + "team_list"
	noArguments   = `{"type":"object","properties":{}}`
)

// builtin is a tool that Legate answers itself. It needs no scope.
type builtin struct {
	name        string
	description string
	schema      string
	readOnly    bool
	run         func(g *Gateway, ctx context.Context, req *Request, who *caller.Caller) (wire.Object, error)
}

func builtins() []builtin {
	return append([]builtin{
		{whoamiTool, "Say whom this connection acts for, with which scopes, and until when.", noArguments, true, (*Gateway).whoami},
		{teamListTool, "List the teams that this connection covers. Tools with a teamId argument take one of these ids.", noArguments, true, (*Gateway).teamList},
	}, approvalTools()...)
}

func findBuiltin(name string) *builtin {
	if !strings.HasPrefix(name, builtinPrefix) {
		return nil
	}
	for _, tool := range builtins() {
		if tool.name == name {
			return &tool
		}
	}
	return nil
}

// shadowed reports whether the one server addressed has a tool of this name, as another Legate would.
func (g *Gateway) shadowed(ctx context.Context, c *call) bool {
	if c.exposed {
		return false
	}
	var err error
	c.caller, err = g.Authenticate(ctx, c.Credential)
	return err == nil && g.find(c) == nil
}

// builtinDefinitions returns Legate's own tools for a list. One connection's
// endpoint lists only its own, and the way to learn a teamId if they take one.
func builtinDefinitions(who *caller.Caller, req *Request, conns []*catalog.Connection) []wire.Raw {
	var definitions []wire.Raw
	for _, tool := range builtins() {
		if req.Connection == "" || tool.name == teamListTool && len(conns) == 1 && conns[0].TeamAware && len(who.Teams) > 1 {
			definitions = append(definitions, definition(tool.name, tool.description, tool.schema, tool.readOnly))
		}
	}
	return definitions
}

func definition(name, description, schema string, readOnly bool) wire.Raw {
	return wire.Object{
		{Name: "name", Value: wire.Quote(name)},
		{Name: "description", Value: wire.Quote(description)},
		{Name: "inputSchema", Value: wire.Raw(schema)},
		{Name: "annotations", Value: wire.Raw(`{"readOnlyHint":` + strconv.FormatBool(readOnly) + `}`)},
	}.Raw()
}

// callBuiltin records the call like any other, which also confirms the caller.
func (g *Gateway) callBuiltin(ctx context.Context, req *Request, tool *builtin) (wire.Object, error) {
	c := &call{Request: req, want: want{name: tool.name}}
	record, _, err := g.admit(ctx, c, func(context.Context, *call) error { return nil })
	if err != nil {
		return nil, err
	}
	started := time.Now()
	result, err := tool.run(g, ctx, req, c.caller)
	g.finish(ctx, record, result, err, time.Since(started))
	return result, err
}

// structuredResult is a tool result that gives v both as data and as text.
func structuredResult[T any](v T) (wire.Object, error) {
	data, err := json.Marshal(v)
	return textResult(string(data)).With("structuredContent", data), err
}

type teamInfo struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Project string `json:"project"`
}

func (g *Gateway) teamsOf(who *caller.Caller) []teamInfo {
	var teams []teamInfo
	for _, id := range who.Teams {
		if team := g.Directory.Team(id); team != nil {
			teams = append(teams, teamInfo{id, team.Name, g.Directory.PlaceName(caller.Place{Level: caller.LevelProject, ID: team.Parent})})
		}
	}
	slices.SortFunc(teams, func(a, b teamInfo) int { return strings.Compare(a.Name, b.Name) })
	return teams
}

func (g *Gateway) teamList(_ context.Context, _ *Request, who *caller.Caller) (wire.Object, error) {
	return structuredResult(struct {
		Teams []teamInfo `json:"teams"`
	}{g.teamsOf(who)})
}

type identityInfo struct {
	Sub           string       `json:"sub"`
	Trust         caller.Trust `json:"trust"`
	Email         string       `json:"email,omitempty"`
	Name          string       `json:"name,omitempty"`
	Role          caller.Role  `json:"role,omitempty"`
	Organization  string       `json:"organization"`
	Via           caller.Kind  `json:"via"`
	Agent         string       `json:"agent"`
	ChannelType   string       `json:"channelType"`
	Teams         []teamInfo   `json:"teams"`
	Scopes        []string     `json:"scopes"`
	MissingScopes []string     `json:"missingScopes,omitempty"`
	ExpiresAt     time.Time    `json:"expiresAt,omitzero"`
}

func (g *Gateway) whoami(ctx context.Context, _ *Request, who *caller.Caller) (wire.Object, error) {
	info := identityInfo{
		Sub: who.Subject, Trust: who.Trust, Email: who.Email, Name: who.Name, Role: who.Role,
		Organization: g.Directory.PlaceName(caller.Place{Level: caller.LevelOrganization, ID: who.Org}),
		Via:          who.Kind, Agent: who.Agent, ChannelType: who.ChannelType,
		Teams: g.teamsOf(who), Scopes: who.Scopes, ExpiresAt: who.Expires,
	}
	if who.Kind != caller.KindPairing {
		return structuredResult(info)
	}
	// An access token lasts an hour, but the pairing that renews it lasts longer.
	pairing, err := g.Pairings.Get(ctx, who, who.Credential)
	if err != nil {
		return nil, err
	}
	info.ExpiresAt = pairing.ExpiresAt
	for _, scope := range g.Catalog.Scopes(who.Org) {
		if !who.HasScope(scope.Name) {
			info.MissingScopes = append(info.MissingScopes, scope.Name)
		}
	}
	return structuredResult(info)
}
