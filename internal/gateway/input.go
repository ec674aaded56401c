package gateway

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/legate/legate/internal/store"
	"github.com/legate/legate/internal/wire"
	"github.com/legate/legate/verify"
)

const (
	continuationPurpose = "continuation"
	continuationLife    = time.Hour
)

// continuation is the requestState that a client gets in place of a server's own.
// Bringing it back makes the repeat the same call: it is decided and recorded
// again, but waits for no second approval. It can be spent once.
type continuation struct {
	ID       string           `json:"id"`
	Expires  time.Time        `json:"expires"`
	State    []byte           `json:"state,omitempty"` // the server's, as JSON
	Approval *verify.Approval `json:"approval,omitempty"`
}

// continuationOwner ties a continuation to all that its first round was allowed for.
func (c *call) continuationOwner() string {
	arguments, what := c.argsHash, c.name
	if !c.isTool() {
		arguments, _ = verify.ArgsSHA256(c.args)
	}
	if c.item != nil {
		what = c.item.Fingerprint
	}
	return strings.Join([]string{c.caller.Credential, c.conn.ID, c.conn.Address, c.account, c.team, c.Method, arguments, what}, "\n")
}

func (g *Gateway) sealContinuation(c *call, result wire.Object) wire.Object {
	next := continuation{ID: store.NewID("round"), Expires: time.Now().Add(continuationLife), State: result.Get("requestState"), Approval: c.approval}
	return result.With("requestState", wire.Quote(seal(g, continuationPurpose, c.continuationOwner(), next)))
}

// resume spends a call's continuation, if it has one, and gives the server its own state back.
func (g *Gateway) resume(ctx context.Context, c *call) error {
	if given := c.Params.Get("requestState"); wire.IsNull(given) || string(given) == `""` {
		return nil
	}
	// A call that is decided again must still be the one that the state was sealed for.
	var state continuation
	if !unseal(g, continuationPurpose, c.continuationOwner(), c.Params.Text("requestState"), &state) {
		return ErrForeignState
	}
	if c.resumed {
		return nil
	}
	if err := SpendState(ctx, g.DB, state.ID, state.Expires); err != nil {
		return err
	}
	c.resumed, c.approval, c.params = true, state.Approval, c.params.With("requestState", state.State)
	return nil
}

// asksForSampling reports whether a result, or a task's state, wants the client's model.
func asksForSampling(result wire.Object) bool {
	return slices.ContainsFunc(result.Object("inputRequests"), func(entry wire.Member) bool {
		// Every member that some client could take for the method counts.
		request, _ := wire.ParseObject(entry.Value)
		return slices.ContainsFunc(request, func(m wire.Member) bool {
			method, _ := wire.Unquote(m.Value)
			return strings.EqualFold(m.Name, "method") && strings.HasPrefix(method, "sampling/")
		})
	})
}

func samplingOff(c *call) *refusal {
	return &refusal{
		status: "sampling_disabled",
		words:  fmt.Sprintf("%s asked to use the client's model, which is off until its connection says sampling: true. Retrying will not help.", c.conn.Name),
	}
}
