package gateway

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/fault"
	"github.com/legate/legate/internal/policy"
	"github.com/legate/legate/internal/wire"
)

// Question describes a call that nobody has made.
type Question struct {
	User   string   `json:"user,omitempty" doc:"An email address or id. Default: yourself"`
	Tool   string   `json:"tool" doc:"<connection>__<tool>"`
	Args   wire.Raw `json:"args,omitempty"`
	Scopes []string `json:"scopes,omitempty" doc:"Default: all that are not sensitive"`
	Agent  string   `json:"agent,omitempty" doc:"A registered agent, or a pairing's id"`
}

// Explanation is how a call would be decided.
type Explanation struct {
	Decision policy.Effect  `json:"decision" enum:"allow,deny,approve"`
	Steps    []Finding      `json:"steps"`
	Rules    []policy.Match `json:"rules,omitempty" doc:"The rules whose patterns match; for admins"`
}

// Finding is one step's verdict. The steps after a refusal are not reached.
type Finding struct {
	Step    Step   `json:"step"`
	Verdict string `json:"verdict" enum:"pass,refuse,approve"`
	Detail  string `json:"detail"`
	Rule    string `json:"rule,omitempty"`
}

// StepApproval is the step, after a call is allowed, at which it waits for a person.
const StepApproval Step = "approval"

// Explain decides a call as a real one would be decided, and sends and records nothing.
// Admins may ask about anyone in their organization, and others about themselves.
func (g *Gateway) Explain(ctx context.Context, asker *caller.Caller, q Question) (*Explanation, error) {
	c, err := g.imagine(ctx, asker, q)
	if err != nil {
		return nil, err
	}
	refused, err := asRefusal(g.decide(c))
	if refused != nil && refused.step == StepTool {
		// Rules use the server's own name for a tool, so accept that as well.
		c.name, c.exposed = q.Tool[min(len(c.connection+separator), len(q.Tool)):], false
		refused, err = asRefusal(g.decide(c))
	}
	if err != nil {
		return nil, err
	}
	if refused != nil && refused.status == statusHidden && !asker.IsAdmin() && (c.conn == nil || !c.conn.ManagedBy(asker)) {
		return &Explanation{Decision: policy.Deny, Steps: []Finding{{Step: StepTool, Verdict: "refuse", Detail: "no such tool is open to you"}}}, nil
	}
	e := g.findings(c, refused)
	if asker.IsAdmin() && c.item != nil {
		_, e.Rules = g.Policy.Explain(policy.Call{Caller: c.caller, Target: targetOf(c.conn, c.kind, c.item, ""), Args: c.args, Now: time.Now()})
	}
	return e, nil
}

// imagine makes the call that a pairing of the person, covering all their teams, would make.
func (g *Gateway) imagine(ctx context.Context, asker *caller.Caller, q Question) (*call, error) {
	if q.User == "" {
		q.User = asker.Person
	}
	person, err := g.Directory.GetPerson(ctx, asker, q.User)
	if err != nil {
		return nil, err
	}
	who, err := g.Directory.CallerFor(person.ID, nil)
	if err != nil {
		return nil, fault.Conflict.Errorf("%s is not active, so every call is refused", person.Email)
	}
	who.Kind, who.Scopes = caller.KindPairing, q.Scopes
	for _, scope := range g.Catalog.Scopes(who.Org) {
		if len(q.Scopes) == 0 && !scope.Sensitive {
			who.Scopes = append(who.Scopes, scope.Name)
		}
	}
	if q.Agent != "" {
		if who.Agent, err = g.Directory.AgentID(ctx, g.DB, who.Org, q.Agent); err != nil {
			return nil, err
		}
	}
	if q.Tool == "" {
		return nil, fault.Field("tool", "name the tool as <connection>__<tool>")
	}
	req := &Request{Method: "tools/call", Params: wire.Object{}.With("name", wire.Quote(q.Tool)).With("arguments", q.Args)}
	if len(q.Args) > 0 && !q.Args.IsValid() {
		return nil, fault.Field("args", "the arguments must be one JSON object, with no key twice")
	}
	c := newCall(req, wantNamed(req, policy.Tool, q.Tool))
	c.caller = who
	return c, nil
}

func (g *Gateway) findings(c *call, refused *refusal) *Explanation {
	e := &Explanation{Decision: policy.Allow}
	rule := ""
	if c.verdict.Rule != nil {
		rule = c.verdict.Rule.Label()
	}
	steps := []Step{StepConnection, StepAccount, StepTool, StepArguments, StepReview, StepGrant, StepScope, StepPolicy}
	if refused != nil {
		steps = steps[:slices.Index(steps, refused.step)]
	}
	for _, step := range steps {
		e.Steps = append(e.Steps, Finding{Step: step, Verdict: "pass", Detail: g.passed(c, step)})
	}
	if refused != nil {
		detail := refused.Error()
		if c.verdict.Failed != nil {
			detail += ": " + c.verdict.Failed.Error()
		}
		e.Decision, e.Steps = policy.Deny, append(e.Steps, Finding{Step: refused.step, Verdict: "refuse", Detail: detail, Rule: rule})
		return e
	}
	e.Steps[len(e.Steps)-1].Rule = rule
	for _, gate := range c.gates {
		detail := fmt.Sprintf("it waits up to %s for %s", gate.Expires, g.Approvals.Deciders(c.caller, gate))
		e.Decision, e.Steps = policy.Approve, append(e.Steps, Finding{Step: StepApproval, Verdict: "approve", Detail: detail, Rule: gate.Rule})
	}
	return e
}

// passed says why a step let a call through.
func (g *Gateway) passed(c *call, step Step) string {
	switch step {
	case StepConnection:
		return fmt.Sprintf("%s is installed at the %s level (%s) and accepts %s callers", c.conn.Name, c.conn.Place.Level, g.Directory.PlaceName(c.conn.Place), c.caller.Trust)
	case StepAccount:
		if c.conn.Personal() {
			return "the person has connected their own account"
		}
		return "no account of the person's own is needed"
	case StepTool:
		return "the server lists " + c.item.Name
	case StepArguments:
		return "their hash is " + c.argsHash
	case StepReview:
		return "the definition " + c.item.Fingerprint + " is active"
	case StepGrant:
		_, why := g.Registry.Granted(c.conn, c.item, c.caller)
		return why
	case StepScope:
		scope, _ := c.conn.ScopeFor(c.item.Name, c.item.ReadOnly)
		return "the credential carries " + scope
	default:
		if c.verdict.Rule == nil {
			return "no rule denies it"
		}
		return fmt.Sprintf("no rule denies it, and a rule with the effect %s matches", c.verdict.Rule.Effect)
	}
}
