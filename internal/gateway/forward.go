package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/legate/legate/internal/account"
	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/catalog"
	"github.com/legate/legate/internal/config"
	"github.com/legate/legate/internal/fault"
	"github.com/legate/legate/internal/upstream"
	"github.com/legate/legate/internal/wire"
)

// forward attests to a recorded call and sends it.
func (g *Gateway) forward(ctx context.Context, c *call) (wire.Object, error) {
	req, err := g.upstreamRequest(ctx, c)
	if err != nil {
		return nil, err
	}
	l := g.acquire(c.conn)
	defer l.release()
	offered := offerTask(c, l, req)
	result, err := l.client.Do(ctx, req)
	began := offered && err == nil
	if began {
		result, err = g.awaitTask(ctx, c, l, req, result)
	}
	_, answered := errors.AsType[*wire.Error](err)
	failure, failed := errors.AsType[*upstream.Failure](err)
	c.answered = err == nil || answered
	c.sent = began || c.answered || failed && failure.Sent
	if failed && ctx.Err() == nil && !c.conn.Personal() {
		l.probes.request("")
	}
	return result, err
}

func (g *Gateway) upstreamRequest(ctx context.Context, c *call) (*upstream.Request, error) {
	req := g.requestFor(c.caller, c.conn, c.account)
	req.Method, req.Params = c.Method, c.params
	req.Capabilities, req.LogLevel, req.Notify, req.Ask = c.Client.Capabilities, c.Client.LogLevel, c.Notify, c.Ask
	req.RootsVersion = c.RootsVersion
	if c.args != nil {
		req.Params = req.Params.With("arguments", c.args)
	}
	p := proof{g: g, conn: c.conn, who: c.caller, account: c.account, team: c.team}
	if c.isTool() {
		req.Params, req.Mirrors = req.Params.With("name", wire.Quote(c.item.Name)), c.item.Mirrors
		p.tool, p.argsHash, p.approval = c.item.Name, c.argsHash, c.approval
	}
	req.Params, p.traceparent = c.watch.Send(req.Params)
	req.Auth = &p
	var err error
	req.Params, err = p.embed(ctx, req.Params)
	return req, err
}

// requestFor starts an upstream request on behalf of who. Its session belongs
// to one credential and subject, and to all else that the session's own tokens say.
func (g *Gateway) requestFor(who *caller.Caller, conn *catalog.Connection, accountID string) *upstream.Request {
	session := who.Subject + " " + accountID + " " + who.Project
	if conn.Identity != nil {
		session += " " + who.Agent + " " + who.ChannelType
	}
	return &upstream.Request{Session: session, Caller: who.Credential, Auth: &proof{g: g, conn: conn, who: who, account: accountID}}
}

// subjectOf returns whose session it is.
func subjectOf(session string) string {
	subject, _, _ := strings.Cut(session, " ")
	return subject
}

// answerFailure words a call that was allowed but brought no result.
func (g *Gateway) answerFailure(ctx context.Context, c *call, err error) (wire.Object, error) {
	if _, answered := errors.AsType[*wire.Error](err); answered || ctx.Err() != nil {
		return nil, err
	}
	if connect, ok := errors.AsType[*account.ConnectError](err); ok {
		return mustConnect(c.conn, connect.Message, connect.URL).answer(c)
	}
	status := refusedWith(c.conn, err)
	if status == http.StatusUnauthorized && c.conn.Personal() {
		return mustConnect(c.conn, c.conn.Name+" no longer accepts the person's account.", g.Accounts.ConnectURL(c.conn)).answer(c)
	}
	r := &refusal{status: "upstream_failed", retry: !c.sent || !c.mayWrite()}
	advice := "It was not carried out, so it is safe to retry."
	if c.sent {
		advice = "It may have been carried out, and Legate does not send it twice: check before you retry."
	} else if status != 0 {
		r.retry, advice = false, "It was not carried out, and a retry will not help until the credential or its permissions are changed."
	}
	r.words = fmt.Sprintf("The call to %s failed: %s. %s", c.conn.Name, g.cause(c.conn, err), advice)
	if !c.isTool() {
		return nil, wire.Errorf(wire.CodeInternal, "%s", r.words)
	}
	return r.answer(c)
}

// refusedWith returns the status by which a server refused the credential for
// good. It is 0 for any other failure, such as a provider that could not renew a token just now.
func refusedWith(conn *catalog.Connection, err error) int {
	failure, ok := errors.AsType[*upstream.Failure](err)
	if !ok || failure.Status != http.StatusUnauthorized && failure.Status != http.StatusForbidden ||
		conn.Auth.Method == config.AuthOAuth && failure.Unwrap() != nil {
		return 0
	}
	return failure.Status
}

// cause returns the words of an error that are safe to show, and logs any other.
func (g *Gateway) cause(conn *catalog.Connection, err error) string {
	if failure, ok := errors.AsType[*upstream.Failure](err); ok {
		return failure.Error()
	}
	if f, ok := fault.As(err); ok {
		return f.Message
	}
	g.Log.Error("could not make a request", "connection", conn.Name, "error", err)
	return "Legate could not prepare the request"
}
