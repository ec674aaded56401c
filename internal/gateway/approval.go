package gateway

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/legate/legate/internal/approval"
	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/fault"
	"github.com/legate/legate/internal/store"
	"github.com/legate/legate/internal/wire"
	"github.com/legate/legate/verify"
)

// approvalPatience is how long a call waits for a decision or another's run, unless it
// says otherwise. Clients commonly give up on a call after a minute.
const approvalPatience = 25 * time.Second

// claim is a call's dealings with its approval, which outlast each decision of the call.
type claim struct {
	named *approval.Request // the request that legate_approval_wait resumes
	until time.Time         // when the call stops waiting

	// Set while the call holds the one right to run.
	held *approval.Request
	stop func()
}

// gate lets a call through only if it wins its approval's one run. Anything else
// is a refusal, or store.ErrStale when the call must be decided again.
func (g *Gateway) gate(ctx context.Context, c *call) error {
	if c.claim == nil {
		c.claim = &claim{until: time.Now().Add(approvalPatience)}
	}
	ask := g.approvalCall(ctx, c)
	if held := c.claim.held; held != nil {
		if held.Permits(ask) {
			return nil
		}
		g.giveBack(ctx, c)
	}
	r, err := g.requestOf(ctx, c, ask)
	if err != nil {
		return err
	}
	left := time.Until(c.claim.until)
	switch {
	case r.Status == approval.Approved:
		return g.take(ctx, c, r)
	case r.Status == approval.Completed:
		return g.replay(ctx, r)
	case left > 0 && (r.Status == approval.Running || r.Status == approval.Pending && (c.claim.named != nil || c.openedURL())):
		if err = g.Approvals.Wait(ctx, r, left); err == nil {
			return store.ErrStale // access is checked again after any wait
		}
		if ctx.Err() == nil {
			return err
		}
	}
	return standing(c, r)
}

// regate lets a continuation through only if its first round passed every gate that the call meets now.
func (g *Gateway) regate(ctx context.Context, c *call) error {
	if c.approval != nil {
		r, err := g.Approvals.Own(ctx, c.caller, c.approval.ID)
		if err != nil || r.Permits(g.approvalCall(ctx, c)) {
			return err
		}
	}
	return &refusal{
		step: StepApproval, status: "denied", why: "a gate applies that its first round did not pass",
		words: "This call now needs an approval that it did not need when it began, so it was not continued. Make the call again from the start.",
	}
}

func (g *Gateway) approvalCall(ctx context.Context, c *call) *approval.Call {
	return &approval.Call{
		Caller: c.caller, RequesterName: func() string { return g.requesterName(ctx, c.caller) }, Team: c.team, Account: c.account,
		Connection: c.conn.Name, ConnectionID: c.conn.ID, Address: c.conn.Address, Tool: c.item.Name, Fingerprint: c.item.Fingerprint,
		Arguments: c.args, ArgsSHA256: c.argsHash, Gates: c.gates, Position: c.position,
		Charge: func() error { return g.charge(c) },
	}
}

func (g *Gateway) requesterName(ctx context.Context, who *caller.Caller) string {
	if who.Kind == caller.KindRun {
		if agent := g.Directory.Agent(who.Agent); agent != nil {
			return agent.Name + " (run by " + who.Host + ")"
		}
	} else if paired, err := g.Pairings.Get(ctx, who, who.Credential); err == nil {
		return paired.Name
	}
	return who.Agent
}

func (g *Gateway) requestOf(ctx context.Context, c *call, ask *approval.Call) (r *approval.Request, err error) {
	if c.claim.named != nil {
		r, err = g.Approvals.Resume(ctx, c.claim.named, ask)
	} else {
		r, err = g.Approvals.Ask(ctx, ask)
	}
	if large, ok := errors.AsType[*approval.TooLargeError](err); ok {
		return nil, &refusal{
			status: "too_large_for_approval",
			words:  fmt.Sprintf("This call needs approval, but %v. Retrying will not help; send less.", large),
		}
	}
	if errors.Is(err, fault.TooMany) {
		return nil, &refusal{
			status: "too_many_approvals", retry: true,
			words: fmt.Sprintf("This call needs approval, but %v. Retry when one of them has been decided.", err),
		}
	}
	if err == nil && c.claim.named != nil && r.ID != c.claim.named.ID {
		c.claim.named, c.claim.until = r, time.Time{} // the agent must hear of the new id at once
	}
	return r, err
}

// take claims an approved request. Whoever loses is decided again, and then waits for the winner.
func (g *Gateway) take(ctx context.Context, c *call, r *approval.Request) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	stop, won, err := g.Approvals.Claim(context.WithoutCancel(ctx), r.ID)
	if err != nil {
		return err
	}
	if !won {
		return store.ErrStale
	}
	c.claim.held, c.claim.stop = r, stop
	c.approval = &verify.Approval{ID: r.ID, Approver: r.Approver()}
	return nil
}

// giveBack returns a claim whose call never left.
func (g *Gateway) giveBack(ctx context.Context, c *call) {
	c.claim.stop()
	g.Approvals.Release(ctx, c.approval.ID)
	c.claim.held, c.approval = nil, nil
}

// settle stores how an approved call, or a continuation of one, has ended.
func (g *Gateway) settle(ctx context.Context, c *call, result wire.Object, err error) {
	if c.approval == nil {
		return
	}
	if !c.resumed {
		if !c.sent {
			g.giveBack(ctx, c)
			return
		}
		c.claim.stop()
	}
	failure, _ := errors.AsType[*wire.Error](err)
	switch {
	case !c.answered || result == nil && failure == nil:
		g.Approvals.Interrupt(ctx, c.approval.ID)
	case result.Text("resultType") == "input_required":
		g.Approvals.Hold(ctx, c.approval.ID, continuationLife)
	default:
		answer := wire.Message{ID: wire.Raw("0"), Result: result, Error: failure}
		g.Approvals.Complete(ctx, c.approval.ID, answer.Append(nil))
	}
}
