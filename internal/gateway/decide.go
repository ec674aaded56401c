package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/catalog"
	"github.com/legate/legate/internal/policy"
	"github.com/legate/legate/internal/registry"
	"github.com/legate/legate/internal/wire"
	"github.com/legate/legate/verify"
)

// Step is one of the questions that a decision asks.
type Step string

// The steps, in order.
const (
	StepConnection Step = "connection" // does its level reach the caller, and does it accept their trust?
	StepAccount    Step = "account"    // is there a credential to call it with?
	StepTool       Step = "tool"       // does the server list it?
	StepArguments  Step = "arguments"  // are they an object, naming no team but the caller's?
	StepReview     Step = "review"     // has this very definition been approved?
	StepGrant      Step = "grant"      // is it open to this role and agent?
	StepScope      Step = "scope"      // does the credential carry the scope?
	StepPolicy     Step = "policy"     // what do the rules say?
)

// structuralExpiry is how long a gate that an entry declares waits for its answer.
const structuralExpiry = 24 * time.Hour

// decide works out from memory, and with no effect, whether c.caller may make
// the call and which gates stand in its way. Its error is a *refusal.
func (g *Gateway) decide(c *call) error {
	if err := g.find(c); err != nil {
		return err
	}
	if err := g.readArguments(c); err != nil {
		return err
	}
	target := targetOf(c.conn, c.kind, c.item, c.name)
	step, _ := g.screen(c.caller, c.conn, c.item, target)
	if step != "" && step != StepPolicy {
		return g.screenedOut(c, step)
	}
	c.verdict = g.Policy.Decide(policy.Call{Caller: c.caller, Target: target, Args: c.args, Now: time.Now()})
	if step == StepPolicy {
		return c.hidden(StepPolicy, denial(&c.verdict))
	}
	if c.verdict.Effect == policy.Deny {
		return denied(&c.verdict)
	}
	if c.isTool() {
		c.gates = append(structuralGates(c.conn, c.item), c.verdict.Gates...)
	}
	if c.item != nil && (c.verdict.ReadsArgs || len(c.gates) > 0) {
		if err := policy.CheckKeys(c.args, c.item.Definition().Get("inputSchema"), c.mentioned()); err != nil {
			return invalid(err.Error())
		}
	}
	return nil
}

// mentioned returns the argument names that a condition or an approver reads.
func (c *call) mentioned() []string {
	names := slices.Clone(c.verdict.Keys)
	for _, gate := range c.gates {
		for _, path := range gate.Show {
			names = append(names, strings.Split(path, ".")...)
		}
	}
	return names
}

// find looks up the connection, the credential and the definition.
func (g *Gateway) find(c *call) error {
	if c.conn = g.Catalog.Find(c.caller, c.connection); c.conn == nil {
		return c.hidden(StepConnection, "no connection of that name both reaches this caller and accepts their trust")
	}
	var connected bool
	if c.account, connected = g.Accounts.For(c.conn, c.caller); !connected {
		return g.unconnected(c)
	}
	if c.kind == policy.Resource {
		return nil
	}
	if c.item = g.Registry.Lookup(c.conn, viewerOf(c.conn, c.caller), itemKind(c.kind), c.name, c.exposed); c.item == nil {
		return cmp.Or(c.alreadyConnected(), c.hidden(StepTool, "the server does not list it"))
	}
	return nil
}

func itemKind(kind policy.Kind) registry.Kind {
	if kind == policy.Prompt {
		return registry.Prompt
	}
	return registry.Tool
}

// viewerOf returns whose listing of a connection applies to who.
func viewerOf(conn *catalog.Connection, who *caller.Caller) string {
	if conn.Personal() {
		return who.Person
	}
	return ""
}

func targetOf(conn *catalog.Connection, kind policy.Kind, item *registry.Item, name string) policy.Target {
	t := policy.Target{Kind: kind, Connection: conn.Name, Name: name, ReadOnly: kind != policy.Tool, DefaultDeny: conn.DefaultDeny}
	if item != nil {
		t.Name, t.ReadOnly = item.Name, t.ReadOnly || item.ReadOnly
	}
	return t
}

// screen asks the questions that need no arguments, for lists and calls alike.
// It returns the step that fails, if one does. item is nil for a resource.
func (g *Gateway) screen(who *caller.Caller, conn *catalog.Connection, item *registry.Item, target policy.Target) (Step, policy.Standing) {
	if item != nil && item.Status != registry.Active {
		return StepReview, policy.Closed
	}
	if granted, _ := g.Registry.Granted(conn, item, who); !granted {
		return StepGrant, policy.Closed
	}
	standing := g.Policy.Standing(who, target)
	if standing == policy.Closed {
		return StepPolicy, standing
	}
	if scope, available := scopeOf(conn, target); !available || !who.HasScope(scope) {
		return StepScope, policy.Closed
	}
	return "", standing
}

func scopeOf(conn *catalog.Connection, target policy.Target) (scope string, available bool) {
	if target.Kind != policy.Tool {
		return caller.ScopeRead, true
	}
	return conn.ScopeFor(target.Name, target.ReadOnly)
}

func (g *Gateway) screenedOut(c *call, step Step) *refusal {
	switch step {
	case StepReview:
		return c.hidden(step, fmt.Sprintf("its status is %s", c.item.Status))
	case StepGrant:
		_, why := g.Registry.Granted(c.conn, c.item, c.caller)
		return c.hidden(step, why)
	default:
		if scope, available := scopeOf(c.conn, targetOf(c.conn, c.kind, c.item, c.name)); available {
			return missingScope(scope)
		}
		return c.hidden(step, "none of the scopes that the connection declares includes it")
	}
}

func structuralGates(conn *catalog.Connection, tool *registry.Item) []policy.Gate {
	var gates []policy.Gate
	for _, gate := range conn.GatesFor(tool.Name) {
		gates = append(gates, policy.Gate{
			Rule: conn.Name + " gate", Reason: cmp.Or(gate.Description, "This tool always needs approval."),
			Expires: structuralExpiry, Show: gate.Show, Structural: true,
		})
	}
	return gates
}

// readArguments removes what only Legate may say from a request's arguments,
// takes out the team that they name, and hashes the rest.
func (g *Gateway) readArguments(c *call) error {
	given := c.Params.Get("arguments")
	args, err := wire.ParseObject(given)
	if err != nil {
		return invalid("arguments must be a JSON object")
	}
	kept := args.WithoutFunc(verify.Reserved)
	if kept, err = g.takeTeam(c, kept); err != nil {
		return err
	}
	if c.args = given; len(kept) != len(args) {
		c.args = kept.Raw()
	}
	if !c.isTool() {
		return nil
	}
	if c.argsHash, err = verify.ArgsSHA256(c.args); err != nil {
		return invalid("the arguments cannot be hashed: " + err.Error())
	}
	return nil
}
