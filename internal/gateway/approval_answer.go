package gateway

import (
	"context"
	"fmt"
	"time"

	"github.com/legate/legate/internal/approval"
	"github.com/legate/legate/internal/audit"
	"github.com/legate/legate/internal/plain"
	"github.com/legate/legate/internal/wire"
)

// approvalMeta is the key of _meta that marks a replayed result.
const approvalMeta = "io.legate/approval"

func aboutRequest(r *approval.Request, status string) *refusal {
	return &refusal{
		status: status, rule: r.Gates[0].Rule, approval: r.ID,
		facts: wire.Object{{Name: "approvalId", Value: wire.Quote(r.ID)}},
	}
}

// standing tells an agent where a request stands that it cannot run now.
func standing(c *call, r *approval.Request) *refusal {
	resume := "repeat the same call"
	if c.Connection == "" {
		resume = fmt.Sprintf("call %s with approvalId %q, or %s", approvalWaitTool, r.ID, resume)
	}
	if r.Status == approval.Pending {
		return awaiting(c, r, resume)
	}
	answer := aboutRequest(r, string(r.Status))
	switch r.Status {
	case approval.Running:
		answer.retry, answer.why = true, "the approved call is already running"
		answer.words = "The approved call is already running, or is waiting for input that it asked for. It will not be sent twice. For its result, " + resume + "."
	case approval.Rejected:
		answer.why, answer.words = "an approver rejected it", "This call was rejected by its approver and was not carried out. "
		if r.Reason != "" {
			answer.words += fmt.Sprintf("Their reason: %q. ", r.Reason)
			answer.facts = answer.facts.With("reason", wire.Quote(r.Reason))
		}
		answer.words += "Retrying the same call will not help."
	case approval.Expired:
		answer.why = "the approval request expired"
		answer.words = "The approval request expired, and the call was not carried out. Call the tool again to ask anew."
	case approval.Withdrawn:
		answer.why = r.Reason
		answer.words = "The approval request was withdrawn, and the call was not carried out: " + r.Reason + ". Call the tool again to ask anew."
	default:
		answer.why = "the approved call was interrupted"
		answer.words = "The approved call was interrupted, and it is unknown whether it was carried out. Legate will not send it again. " +
			"Retrying will not help: check its effect, or tell the person."
	}
	return answer
}

func awaiting(c *call, r *approval.Request, resume string) *refusal {
	answer := aboutRequest(r, "awaiting_approval")
	answer.outcome, answer.retry, answer.why = audit.Awaiting, true, "waiting for "+r.Awaited()
	expires := r.ExpiresAt.Format(time.RFC3339)
	answer.words = fmt.Sprintf("This call has not been carried out yet: it needs the approval of %s, at %s, before %s. ", r.Awaited(), r.URL, expires)
	for _, gate := range r.Gates {
		if gate.Reason != "" && gate.Answer == nil {
			answer.words += "Why: " + sentence(gate.Reason)
		}
	}
	answer.words += "Give the person that link, then " + resume + ". It runs once, after it has been approved."
	answer.facts = answer.facts.With("url", wire.Quote(r.URL)).With("expiresAt", wire.Quote(expires))
	if c.claim.named == nil { // an agent that is waiting has been given the page already
		answer.url = r.URL
		answer.invitation = fmt.Sprintf("The call to %s needs the approval of %s.", plain.Line(r.Name(), 200), r.Awaited())
	}
	return answer
}

// replay answers with what the approved call returned when it ran, and says so.
func (g *Gateway) replay(ctx context.Context, r *approval.Request) error {
	stored, err := g.Approvals.Result(ctx, r)
	if err != nil {
		return err
	}
	answer := aboutRequest(r, "replayed")
	answer.outcome, answer.why = audit.Replayed, "the approved call had already run"
	if stored == nil {
		answer.words = "The approved call has already been carried out, and its result was too large to keep. It was not sent again."
		return answer
	}
	message, err := wire.ParseUpstream(stored)
	if err != nil {
		return fmt.Errorf("read the result of %s: %v", r.ID, err) //nolint:errorlint // it must not pass for the client's own protocol error
	}
	note := "Replayed: this is what the approved call returned when it ran. It was not sent again."
	if message.Error != nil {
		message.Error.Message += " (" + note + ")"
		answer.err = message.Error
		return answer
	}
	result := message.Result
	if content := result.Get("content"); content != nil {
		if blocks, err := wire.ParseArray(content); err == nil {
			block := wire.Object{{Name: "type", Value: wire.Quote("text")}, {Name: "text", Value: wire.Quote(note)}}
			result = result.With("content", wire.Array(append(blocks, block.Raw())))
		}
	}
	answer.result = result.With("_meta", result.Object("_meta").With(approvalMeta, answer.facts.With("replayed", wire.Raw("true")).Raw()).Raw())
	return answer
}
