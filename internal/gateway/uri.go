package gateway

import (
	"bytes"
	"context"
	"strings"

	"github.com/legate/legate/internal/catalog"
	"github.com/legate/legate/internal/policy"
	"github.com/legate/legate/internal/wire"
)

// On /mcp a resource's URI names its connection: legate://<connection>/<URI>. A
// prefix keeps a template a template. An MCP App's must keep its own scheme, so
// ui://<path> becomes ui://<connection>/<path>.
const (
	ownScheme = "legate://"
	appScheme = "ui://"
)

func qualifyURI(connection, uri string) string {
	if path, ok := strings.CutPrefix(uri, appScheme); ok {
		return appScheme + connection + "/" + path
	}
	return ownScheme + connection + "/" + uri
}

// splitURI undoes qualifyURI.
func splitURI(qualified string) (connection, uri string, ok bool) {
	if rest, isApp := strings.CutPrefix(qualified, appScheme); isApp {
		connection, path, ok := strings.Cut(rest, "/")
		return connection, appScheme + path, ok
	}
	rest, isOwn := strings.CutPrefix(qualified, ownScheme)
	connection, uri, ok = strings.Cut(rest, "/")
	return connection, uri, isOwn && ok && uri != ""
}

// wantResource is a request for a resource by the URI that this endpoint lists.
func (g *Gateway) wantResource(ctx context.Context, req *Request, uri string) want {
	w := want{kind: policy.Resource, connection: req.Connection, name: uri, missing: noSuchResource(uri)}
	if req.Connection != "" {
		return w
	}
	who, err := g.Authenticate(ctx, req.Credential)
	if err != nil {
		return w // The call will find that out for itself.
	}
	connection, own, qualified := splitURI(uri)
	if qualified && (!strings.HasPrefix(uri, appScheme) || g.Catalog.Find(who, connection) != nil) {
		w.connection, w.name = connection, own
		return w
	}
	// A server's own URI, which a model may have read in a result, will do where only one server can be meant.
	var meant []*catalog.Connection
	for _, conn := range g.Catalog.Reaching(who) {
		if !g.lacks(conn, "resources") {
			meant = append(meant, conn)
		}
	}
	if len(meant) == 1 {
		w.connection = meant[0].Name
	}
	return w
}

func noSuchResource(uri string) *wire.Error {
	return &wire.Error{Code: wire.CodeResourceNotFound, Message: "Resource not found", Data: wire.Object{}.With("uri", wire.Quote(uri)).Raw()}
}

func qualifyMember(connection string, o wire.Object, name string) wire.Object {
	if uri := o.Text(name); uri != "" {
		return o.With(name, wire.Quote(qualifyURI(connection, uri)))
	}
	return o
}

// qualifyResult rewrites the URIs in a result that a client will want to read through /mcp.
func qualifyResult(connection, method string, result wire.Object) wire.Object {
	link := func(block wire.Object) wire.Object {
		// A web address is for the client to open itself.
		if uri := block.Text("uri"); block.Text("type") != "resource_link" || strings.HasPrefix(uri, "https://") || strings.HasPrefix(uri, "http://") {
			return block
		}
		return qualifyMember(connection, block, "uri")
	}
	switch {
	case method == "resources/read":
		return rewriteEach(result, "contents", func(o wire.Object) wire.Object { return qualifyMember(connection, o, "uri") })
	case method == "tasks/get" && result.Object("result") != nil:
		return result.With("result", qualifyResult(connection, "tools/call", result.Object("result")).Raw())
	case mayHoldLink(result.Get("content")):
		return rewriteEach(result, "content", link)
	case mayHoldLink(result.Get("messages")):
		return rewriteEach(result, "messages", func(message wire.Object) wire.Object {
			if block := message.Object("content"); block != nil {
				return message.With("content", link(block).Raw())
			}
			return message
		})
	}
	return result
}

// mayHoldLink spares most results from being parsed. It looks for the rarest part of the type's name.
func mayHoldLink(value wire.Raw) bool { return bytes.Contains(value, []byte(`_link"`)) }

// rewriteEach applies rewrite to the objects in an array member, and leaves anything else as it is.
func rewriteEach(o wire.Object, name string, rewrite func(wire.Object) wire.Object) wire.Object {
	elements, _ := wire.ParseArray(o.Get(name))
	if len(elements) == 0 {
		return o
	}
	for i, element := range elements {
		if members, _ := wire.ParseObject(element); members != nil {
			elements[i] = rewrite(members).Raw()
		}
	}
	return o.With(name, wire.Array(elements))
}
