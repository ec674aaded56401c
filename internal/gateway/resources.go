package gateway

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/catalog"
	"github.com/legate/legate/internal/fault"
	"github.com/legate/legate/internal/policy"
	"github.com/legate/legate/internal/wire"
)

const (
	// A page on /mcp joins one page each from this many connections, asked at once.
	connectionsPerPage = 32
	// A server that takes longer than briskList is left for the next page, where it has patientList.
	briskList     = time.Second
	patientList   = 10 * time.Second
	cursorPurpose = "resource cursor"
)

func (g *Gateway) readResource(ctx context.Context, req *Request) (wire.Object, error) {
	uri, err := needText(req, req.Params, "uri")
	if err != nil {
		return nil, err
	}
	c := newCall(req, g.wantResource(ctx, req, uri))
	c.params = c.params.With("uri", wire.Quote(c.name))
	result, err := g.send(ctx, c)
	if failure, ok := errors.AsType[*wire.Error](err); ok && c.name != uri {
		if data, _ := wire.ParseObject(failure.Data); data.Text("uri") == c.name {
			return nil, &wire.Error{Code: failure.Code, Message: failure.Message, Data: data.With("uri", wire.Quote(uri)).Raw()}
		}
	}
	return result, err
}

// anyResource stands for a connection's resources as a whole. A default of deny
// does not close it, since rules may open some of them.
func anyResource(conn *catalog.Connection) policy.Target {
	t := targetOf(conn, policy.Resource, nil, "")
	t.DefaultDeny = false
	return t
}

// browses reports whether who may ask a connection what resources it has.
func (g *Gateway) browses(who *caller.Caller, conn *catalog.Connection) bool {
	_, connected := g.Accounts.For(conn, who)
	step, _ := g.screen(who, conn, nil, anyResource(conn))
	return connected && step == "" && !g.lacks(conn, "resources")
}

// checkAccess decides a request that has no arguments of its own for rules to read.
func (g *Gateway) checkAccess(c *call) error {
	if err := g.find(c); err != nil {
		return err
	}
	target := anyResource(c.conn)
	if c.item != nil {
		target = targetOf(c.conn, c.kind, c.item, "")
	}
	switch step, _ := g.screen(c.caller, c.conn, c.item, target); step {
	case "":
		return nil
	case StepPolicy:
		return c.hidden(step, "a rule denies it")
	default:
		return g.screenedOut(c, step)
	}
}

// resourceList names the members of one of the two lists: its array, and each entry's URI.
type resourceList struct{ field, uri string }

// listPosition is how far a list has got. Sealed, it is the client's cursor.
type listPosition struct {
	Pages   int        `json:"pages"`
	After   string     `json:"after"` // the last connection that has been begun
	Pending []listPart `json:"pending"`
}

// listPart is one page to ask of one connection.
type listPart struct {
	Connection string `json:"connection"`
	Cursor     []byte `json:"cursor,omitempty"` // the server's own, as JSON
	Slow       bool   `json:"slow,omitzero"`

	entries []wire.Raw
	more    bool
	err     error
}

// listResources asks the servers themselves, as resources are too many and too
// short-lived to keep, and shows only those that the caller could read.
func (g *Gateway) listResources(ctx context.Context, req *Request, list resourceList) (wire.Object, error) {
	who, err := g.confirm(ctx, req.Credential)
	if err != nil {
		return nil, err
	}
	owner := who.Credential + " " + req.Method + " " + req.Connection
	at, err := g.openCursor(owner, req.Params.Text("cursor"))
	if err != nil {
		return nil, err
	}
	parts, unbegun := g.nextParts(who, req, &at)
	var asking sync.WaitGroup
	for i := range parts {
		asking.Go(func() { g.listOne(ctx, req, list, &parts[i], len(parts) == 1 && !unbegun) })
	}
	asking.Wait()

	var entries []wire.Raw
	at.Pages, at.Pending = at.Pages+1, nil
	for _, part := range parts {
		// On /mcp, one server's failure must not hide the others.
		if part.err != nil && (req.Connection != "" || errors.Is(part.err, fault.Unauthenticated)) {
			return nil, part.err
		}
		if entries = append(entries, part.entries...); part.more {
			at.Pending = append(at.Pending, part)
		}
	}
	result := wire.Object{{Name: list.field, Value: wire.Array(entries)}}
	if unbegun || at.Pending != nil {
		result = result.With("nextCursor", wire.Quote(seal(g, cursorPurpose, owner, at)))
	}
	return result, ctx.Err()
}

func (g *Gateway) openCursor(owner, cursor string) (at listPosition, err error) {
	if cursor != "" && !unseal(g, cursorPurpose, owner, cursor, &at) {
		return at, wire.Errorf(wire.CodeInvalidParams, "Invalid cursor: it was altered, or belongs to another caller or list")
	}
	if limit := g.limits().ListPages; at.Pages >= limit {
		return at, wire.Errorf(wire.CodeInternal, "The list has more than %d pages (limits.list_pages)", limit)
	}
	return at, nil
}

// nextParts returns what this page asks for, and whether connections are left over.
func (g *Gateway) nextParts(who *caller.Caller, req *Request, at *listPosition) (parts []listPart, unbegun bool) {
	// Half of the caller's room stays free for its calls.
	room := max(min(connectionsPerPage, g.limits().CallsPerCaller/2), 1)
	parts = at.Pending
	for _, conn := range g.addressed(who, req) {
		if conn.Name <= at.After || !g.browses(who, conn) || req.Connection == "" && !conn.Personal() && g.Health(conn).State == Down {
			continue
		}
		if len(parts) >= room {
			return parts, true
		}
		parts, at.After = append(parts, listPart{Connection: conn.Name}), conn.Name
	}
	return parts, false
}

// listOne fills in a part, and moves it on to its next page.
func (g *Gateway) listOne(ctx context.Context, req *Request, list resourceList, part *listPart, alone bool) {
	brisk := !part.Slow && !alone
	if req.Connection == "" {
		limit := patientList
		if brisk {
			limit = briskList
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	quiet := *req
	quiet.Notify, quiet.Ask = nil, nil
	c := newCall(&quiet, want{kind: policy.Resource, connection: part.Connection, check: g.checkAccess, missing: errNothingListed})
	c.params = c.params.With("cursor", part.Cursor)
	result, err := g.send(ctx, c)
	if err != nil {
		if part.Slow = brisk && ctx.Err() != nil; part.Slow {
			part.more = true
		} else if failure, ok := errors.AsType[*wire.Error](err); !ok || failure.Code != wire.CodeMethodNotFound {
			part.err = err
		}
		return
	}
	part.entries = g.readable(c, list, result)
	next := result.Get("nextCursor")
	if part.more = result.Text("nextCursor") != ""; part.more && string(next) == string(part.Cursor) {
		part.more, part.err = false, wire.Errorf(wire.CodeInternal, "%s repeats one cursor for ever", c.conn.Name)
	}
	part.Cursor = next
}

// errNothingListed is what a server without the list would say.
var errNothingListed = wire.Errorf(wire.CodeMethodNotFound, "Method not found")

// readable returns the entries of a page that the call's caller may read.
func (g *Gateway) readable(c *call, list resourceList, page wire.Object) []wire.Raw {
	var kept []wire.Raw
	entries, _ := wire.ParseArray(page.Get(list.field))
	for _, raw := range entries {
		entry, _ := wire.ParseObject(raw)
		uri := entry.Text(list.uri)
		if step, _ := g.screen(c.caller, c.conn, nil, targetOf(c.conn, policy.Resource, nil, uri)); uri == "" || step != "" {
			continue
		}
		if c.Connection == "" {
			raw = qualifyMember(c.conn.Name, entry, list.uri).Raw()
		}
		kept = append(kept, raw)
	}
	return kept
}
