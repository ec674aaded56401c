package gateway

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/legate/legate/internal/approval"
	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/fault"
	"github.com/legate/legate/internal/policy"
	"github.com/legate/legate/internal/registry"
	"github.com/legate/legate/internal/store"
	"github.com/legate/legate/internal/vault"
	"github.com/legate/legate/internal/wire"
)

const (
	approvalWaitTool = builtinPrefix + "approval_wait"
	approvalListTool = builtinPrefix + "approval_list"
	longestWait      = 55 * time.Second
)

func approvalTools() []builtin {
	return []builtin{{
		name: approvalWaitTool,
		description: "Wait for a person to decide on a call that answered awaiting_approval. Once approved, this runs that call, once, and returns its result. " +
			"Calling it again fetches the same result. If it answers awaiting_approval again, nobody has decided yet.",
		schema: `{"type":"object","properties":{"approvalId":{"type":"string"},` +
			`"timeoutSeconds":{"type":"number","minimum":0,"description":"How long to wait: 25 by default, 55 at most."}},"required":["approvalId"]}`,
		run: (*Gateway).approvalWait,
	}, {
		name:        approvalListTool,
		description: "List the approval requests that this connection has made, newest first, with where each stands.",
		schema: `{"type":"object","properties":{"status":{"type":"string","enum":["pending","approved","rejected","expired","withdrawn","running","completed","unknown"]},` +
			`"cursor":{"type":"string","description":"The next of an earlier answer."}}}`,
		readOnly: true,
		run:      (*Gateway).approvalList,
	}}
}

// ownArguments reads the arguments of one of these tools, and reports whether they fit.
func ownArguments[T any](req *Request, into *T) bool {
	arguments := req.Params.Get("arguments")
	return wire.IsNull(arguments) || json.Unmarshal(arguments, into) == nil
}

func mistake(req *Request, status, words string) (wire.Object, error) {
	return (&refusal{status: status, words: words}).answer(&call{Request: req})
}

// approvalWait rebuilds a suspended call from its sealed arguments and sends it down the one path.
func (g *Gateway) approvalWait(ctx context.Context, req *Request, who *caller.Caller) (wire.Object, error) {
	in := struct {
		ID      string  `json:"approvalId"`
		Seconds float64 `json:"timeoutSeconds"`
	}{Seconds: approvalPatience.Seconds()}
	if !ownArguments(req, &in) || in.ID == "" || in.Seconds < 0 {
		return mistake(req, "invalid_arguments", "Give approvalId as a string and, if you like, timeoutSeconds as a number from 0 to 55.")
	}
	r, err := g.Approvals.Own(ctx, who, in.ID)
	if errors.Is(err, fault.NotFound) {
		return mistake(req, statusHidden, "This connection has made no approval request with that id. "+approvalListTool+" lists those that it has made.")
	}
	if err != nil {
		return nil, err
	}
	arguments, err := g.Approvals.Arguments(ctx, r)
	if errors.Is(err, vault.ErrGone) { // it has ended without a result, perhaps just now
		r, err = g.Approvals.Own(ctx, who, in.ID)
	}
	if err != nil {
		return nil, err
	}
	waiter := &claim{named: r, until: time.Now().Add(time.Duration(min(in.Seconds, longestWait.Seconds()) * float64(time.Second)))}
	if r.Ended() {
		c := &call{Request: req, claim: waiter}
		return standing(c, r).answer(c)
	}
	c := g.resumption(req, r, arguments)
	c.claim = waiter
	result, err := g.send(ctx, c)
	// The resumed tool may have an output schema; this one has none.
	if facts := result.Object("_meta").Get(refusalMeta); facts != nil && result.Get("structuredContent") == nil {
		result = result.With("structuredContent", facts)
	}
	return result, err
}

// resumption returns the call that r suspended, as req would make it.
func (g *Gateway) resumption(req *Request, r *approval.Request, arguments wire.Raw) *call {
	if conn := g.Catalog.Get(r.ConnectionID); conn != nil && conn.TeamAware && r.Team != "" {
		members, _ := wire.ParseObject(arguments) // it was parsed when it was first sent
		arguments = members.With(registry.TeamArgument, wire.Quote(r.Team)).Raw()
	}
	inner := *req
	inner.Compact = true // the client cannot mirror arguments that it did not send
	inner.Params = req.Params.With("name", wire.Quote(r.Tool)).Without("arguments")
	if len(arguments) > 0 {
		inner.Params = inner.Params.With("arguments", arguments)
	}
	c := newCall(&inner, want{
		kind: policy.Tool, connection: r.Connection, name: r.Tool,
		missing: wire.Errorf(wire.CodeInvalidParams, "The tool of this approval request is no longer available to this connection, so retrying will not help"),
		check: func(c *call) error {
			if req.Connection != "" && req.Connection != r.Connection {
				return c.hidden(StepConnection, "the request is for another connection than this endpoint's")
			}
			err := g.decide(c)
			// Even if no rule asks for approval any more, this id must not run its call twice.
			if len(c.gates) == 0 {
				c.gates = c.claim.named.Demands()
			}
			return err
		},
	})
	c.charged = true // when it was asked for
	return c
}

type approvalInfo struct {
	ID         string          `json:"approvalId"`
	Status     approval.Status `json:"status"`
	Tool       string          `json:"tool"`
	URL        string          `json:"url"`
	WaitingFor string          `json:"waitingFor,omitempty"`
	Reason     string          `json:"reason,omitempty"`
	CreatedAt  time.Time       `json:"createdAt"`
	ExpiresAt  time.Time       `json:"expiresAt"`
}

func (g *Gateway) approvalList(ctx context.Context, req *Request, who *caller.Caller) (wire.Object, error) {
	var in struct {
		Status approval.Status `json:"status"`
		Cursor string          `json:"cursor"`
	}
	if !ownArguments(req, &in) {
		return mistake(req, "invalid_arguments", "Give status and cursor as strings, or leave them out.")
	}
	list, err := g.Approvals.Owned(ctx, who, in.Status, store.Page{Cursor: in.Cursor, Limit: 20})
	if f, ok := fault.As(err); ok {
		return mistake(req, "invalid_arguments", f.Message)
	}
	if err != nil {
		return nil, err
	}
	infos := make([]approvalInfo, len(list.Items))
	for i, r := range list.Items {
		infos[i] = approvalInfo{r.ID, r.Status, r.Name(), r.URL, r.Awaited(), r.Reason, r.CreatedAt, r.ExpiresAt}
	}
	return structuredResult(struct {
		Approvals []approvalInfo `json:"approvals"`
		Next      string         `json:"next,omitempty"`
	}{infos, list.Next})
}
