package gateway

import (
	"context"
	"strings"

	"github.com/legate/legate/internal/policy"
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
	if !c.isTool() {
		c.params = withoutReservedArguments(c.params)
		if completing := c.params.Object("context"); completing != nil {
			c.params = c.params.With("context", withoutReservedArguments(completing).Raw())
		}
	}
	return c
}

// withoutReservedArguments is for requests other than tool calls, whose arguments a decision need not read.
func withoutReservedArguments(o wire.Object) wire.Object {
	for _, m := range o {
		name, _, _ := strings.Cut(m.Name, "\x00")
		if !strings.EqualFold(name, "arguments") {
			continue
		}
		if inner, _ := wire.ParseObject(m.Value); inner != nil {
			o = o.With(m.Name, inner.WithoutFunc(verify.Reserved).Raw())
		}
	}
	return o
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
