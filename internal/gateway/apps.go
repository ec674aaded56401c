package gateway

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/legate/legate/internal/registry"
	"github.com/legate/legate/internal/wire"
)

const appsExtension = "io.modelcontextprotocol/ui"

// appCall lets an MCP App on /mcp call its server's tools by the only names it
// knows, their own. It returns the request under the listed name, provided that
// the client runs apps and just one connection that has apps has such a tool.
func (g *Gateway) appCall(ctx context.Context, req *Request) *Request {
	if req.Connection != "" || !bytes.Contains(req.Client.Capabilities, []byte("/ui")) {
		return req
	}
	name := req.Params.Text("name")
	declared, _ := wire.ParseObject(req.Client.Capabilities)
	if strings.Contains(name, separator) || findBuiltin(name) != nil || declared.Object("extensions").Get(appsExtension) == nil {
		return req
	}
	who, err := g.Authenticate(ctx, req.Credential)
	if err != nil {
		return req
	}
	var meant []*registry.Item
	for _, conn := range g.Catalog.Reaching(who) {
		viewer := viewerOf(conn, who)
		if tool := g.Registry.Lookup(conn, viewer, registry.Tool, name, false); tool != nil && slices.ContainsFunc(g.Registry.Items(conn, viewer, registry.Tool), hasApp) {
			meant = append(meant, tool)
		}
	}
	if len(meant) != 1 {
		return req
	}
	renamed := *req
	renamed.Params = req.Params.With("name", wire.Quote(meant[0].Exposed))
	return &renamed
}

func hasApp(tool *registry.Item) bool {
	meta := tool.Definition().Object("_meta")
	return meta.Object("ui").Get("resourceUri") != nil || meta.Get("ui/resourceUri") != nil
}

// isForModel reports whether a tool is meant for the model, and not just for its app.
func isForModel(tool *registry.Item) bool {
	audiences, _ := wire.ParseArray(tool.Definition().Object("_meta").Object("ui").Get("visibility"))
	return audiences == nil || slices.ContainsFunc(audiences, func(audience wire.Raw) bool { return string(audience) == `"model"` })
}
