package gateway

import (
	"context"
	"iter"
	"strings"

	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/catalog"
	"github.com/legate/legate/internal/policy"
	"github.com/legate/legate/internal/registry"
	"github.com/legate/legate/internal/wire"
	"github.com/legate/legate/verify"
)

const separator = "__"

// newCall starts a call for what a request wants, without what only Legate may say.
func newCall(req *Request, w want) *call {
	c := &call{Request: req, want: w, params: req.Params}
	if meta := req.Params.Object("_meta"); meta != nil {
		if kept := meta.WithoutFunc(reservedMeta); len(kept) != len(meta) {
			c.params = c.params.With("_meta", kept.Raw())
		}
	}
	if req.Params.Object("inputResponses").Get(elicitationKey) != nil {
		c.params = c.params.Without("inputResponses")
	}
	c.params = c.params.WithoutFunc(verify.Reserved)
	return c
}

func reservedMeta(key string) bool {
	prefix, _, _ := strings.Cut(key, "/")
	return strings.EqualFold(prefix, "io.legate") || verify.Reserved(key)
}

// wantNamed is a request for a tool or prompt by the name that this endpoint lists.
func wantNamed(req *Request, kind policy.Kind, name string) want {
	w := want{kind: kind, connection: req.Connection, name: name, exposed: req.Connection == ""}
	if w.exposed {
		w.connection, _, _ = strings.Cut(name, separator)
	}
	w.missing = unknown{kind, name}
	return w
}

// unknown is the protocol's error for a name, worded only if it is needed.
type unknown struct {
	kind policy.Kind
	name string
}

func (u unknown) Error() string { return u.Unwrap().Error() }

func (u unknown) Unwrap() error {
	return wire.Errorf(wire.CodeInvalidParams, "Unknown %s: %.200s", itemKind(u.kind), u.name)
}

func (g *Gateway) callTool(ctx context.Context, req *Request) (wire.Object, error) {
	req = g.appCall(ctx, req)
	name := req.Params.Text("name")
	if name == "" {
		return nil, wire.Errorf(wire.CodeInvalidParams, "tools/call needs the tool's name as a string")
	}
	c := newCall(req, wantNamed(req, policy.Tool, name))
	if tool := findBuiltin(name); tool != nil && !g.shadowed(ctx, c) {
		return g.callBuiltin(ctx, req, tool)
	}
	g.awaitTools(ctx, req, c.connection)
	return g.send(ctx, c)
}

func (g *Gateway) listTools(ctx context.Context, req *Request) (wire.Object, error) {
	if !wire.IsNull(req.Params.Get("cursor")) && req.Params.Text("cursor") != "" {
		return nil, wire.Errorf(wire.CodeInvalidParams, "Invalid cursor: the list of tools comes in one page")
	}
	if req.Connection != "" {
		g.awaitTools(ctx, req, req.Connection)
	}
	who, err := g.confirm(ctx, req.Credential)
	if err != nil {
		return nil, err
	}
	qualified := req.Connection == ""
	var (
		items []*registry.Item
		own   []wire.Raw
		size  int
	)
	conns := g.addressed(who, req)
	for _, conn := range conns {
		if g.mayConnect(who, conn) {
			own = append(own, connectDefinition(conn, qualified))
		}
		for item := range g.visible(who, conn, policy.Tool) {
			items, size = append(items, item), size+item.ListedSize()+1
		}
	}
	own = append(own, builtinDefinitions(who, req, conns)...)
	list := append(make([]byte, 0, size+len(own)<<10+2), '[')
	for _, item := range items {
		list = append(item.AppendListed(list, req.Client.Modern, qualified), ',')
	}
	for _, definition := range own {
		list = append(append(list, definition...), ',')
	}
	list = append(list[:max(len(list)-1, 1)], ']')
	return wire.Object{{Name: "tools", Value: list}}, nil
}

// addressed returns the connections that a request is for and that admit who.
func (g *Gateway) addressed(who *caller.Caller, req *Request) []*catalog.Connection {
	if req.Connection == "" {
		return g.Catalog.Reaching(who)
	}
	if conn := g.Catalog.Find(who, req.Connection); conn != nil {
		return []*catalog.Connection{conn}
	}
	return nil
}

// visible yields the tools or prompts of a connection that who may use, each with its standing.
func (g *Gateway) visible(who *caller.Caller, conn *catalog.Connection, kind policy.Kind) iter.Seq2[*registry.Item, policy.Standing] {
	return func(yield func(*registry.Item, policy.Standing) bool) {
		if _, connected := g.Accounts.For(conn, who); !connected {
			return
		}
		// A tool that is closed in one team may be open to a call that names another.
		views := []*caller.Caller{who}
		for _, team := range who.Teams {
			if conn.TeamAware && kind == policy.Tool {
				if view := g.inTeam(who, team); conn.Admits(view) {
					views = append(views, view)
				}
			}
		}
		for _, item := range g.Registry.Items(conn, viewerOf(conn, who), itemKind(kind)) {
			for _, view := range views {
				if step, standing := g.screen(view, conn, item, targetOf(conn, kind, item, "")); step == "" {
					if !yield(item, standing) {
						return
					}
					break
				}
			}
		}
	}
}
