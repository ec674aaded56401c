package gateway

import (
	"context"
	"errors"
	"maps"
	"net/http"

	"github.com/legate/legate/internal/account"
	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/catalog"
	"github.com/legate/legate/internal/fault"
	"github.com/legate/legate/internal/upstream"
	"github.com/legate/legate/internal/wire"
)

// Try implements account.Gateway.
func (g *Gateway) Try(ctx context.Context, c *caller.Caller, conn *catalog.Connection, credential http.Header) error {
	client := g.newClient(g.specOf(conn))
	defer client.Close()
	who := *c
	who.Agent = string(caller.KindLegate)
	_, err := client.Do(ctx, &upstream.Request{Method: "tools/list", Auth: trial{&proof{g: g, conn: conn, who: &who}, credential}})
	if e, ok := errors.AsType[*wire.Error](err); err == nil || ok && e.Code == wire.CodeMethodNotFound {
		return nil
	}
	if f, ok := errors.AsType[*upstream.Failure](err); ok && (f.Status == http.StatusUnauthorized || f.Status == http.StatusForbidden) {
		return &account.Refusal{Challenge: f.Challenge}
	}
	words, _ := g.probeCause(conn, err)
	return fault.Unavailable.Errorf("%s", words)
}

// trial is a proof with a credential that is not stored yet.
type trial struct {
	proof      *proof
	credential http.Header
}

func (t trial) Authorize(ctx context.Context, h http.Header, purpose upstream.Purpose) error {
	maps.Copy(h, t.credential)
	return t.proof.sign(ctx, h, purpose)
}

func (trial) Rejected(context.Context, http.Header, *http.Response) (bool, error) { return false, nil }

// Connected implements account.Gateway. The tools are listed before it returns,
// so they are there when the person goes back to their agent. A failure shows in the connection's health.
func (g *Gateway) Connected(ctx context.Context, c *caller.Caller, conn *catalog.Connection) {
	l := g.acquire(conn)
	defer l.release()
	g.probe(context.WithoutCancel(ctx), l, conn, viewerOf(conn, c))
}
