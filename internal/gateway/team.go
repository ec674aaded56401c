package gateway

import (
	"fmt"
	"slices"
	"strings"

	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/registry"
	"github.com/legate/legate/internal/wire"
)

// takeTeam removes Legate's teamId from the arguments and narrows the caller to
// that team. A call that names none meets the rules of all the caller's teams.
func (g *Gateway) takeTeam(c *call, args wire.Object) (wire.Object, error) {
	if len(c.caller.Teams) == 1 && (c.conn.TeamAware || c.caller.Kind == caller.KindRun) {
		c.team = c.caller.Teams[0]
	}
	if !c.conn.TeamAware || !c.isTool() {
		return args, nil
	}
	named := args.Get(registry.TeamArgument)
	args = args.Without(registry.TeamArgument)
	if slices.ContainsFunc(args, func(m wire.Member) bool { return strings.EqualFold(m.Name, registry.TeamArgument) }) {
		return nil, invalid("write the argument " + registry.TeamArgument + " in exactly that letter case")
	}
	if wire.IsNull(named) {
		return args, nil
	}
	name, _ := wire.Unquote(named)
	for _, id := range c.caller.Teams {
		if team := g.Directory.Team(id); team != nil && (id == name || strings.EqualFold(team.Name, name)) {
			if narrowed := g.inTeam(c.caller, id); c.conn.Admits(narrowed) {
				c.caller, c.team = narrowed, id
				return args, nil
			}
		}
	}
	return nil, &refusal{
		step: StepArguments, status: "unknown_team",
		words: fmt.Sprintf("%s is not a team in which this credential may use %s. Call %s for the teams that it covers.", registry.TeamArgument, c.conn.Name, teamListTool),
	}
}

// inTeam returns who as they are within just one of their teams.
func (g *Gateway) inTeam(who *caller.Caller, team string) *caller.Caller {
	narrowed := *who
	narrowed.Teams = []string{team}
	narrowed.Projects = []string{g.Directory.ProjectOf(caller.Place{Level: caller.LevelTeam, ID: team})}
	narrowed.Channels = slices.DeleteFunc(slices.Clone(who.Channels), func(id string) bool {
		channel := g.Directory.Channel(id)
		return channel == nil || channel.Parent != team
	})
	return &narrowed
}
