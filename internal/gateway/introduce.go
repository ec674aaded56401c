package gateway

import (
	"context"
	"fmt"
	"strings"

	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/catalog"
	"github.com/legate/legate/internal/policy"
	"github.com/legate/legate/internal/upstream"
	"github.com/legate/legate/internal/wire"
)

// maxInstructions bounds what all connections' instructions together add to a model's context.
const maxInstructions = 32 << 10

// features are the capabilities that Legate relays, as it announces them.
var features = wire.Object{
	{Name: "tools", Value: wire.Raw(`{"listChanged":true}`)},
	{Name: "prompts", Value: wire.Raw(`{"listChanged":true}`)},
	{Name: "resources", Value: wire.Raw(`{"listChanged":true,"subscribe":true}`)},
	{Name: "completions", Value: wire.Raw(`{}`)},
	{Name: "logging", Value: wire.Raw(`{}`)},
}

// introduce returns the capabilities and instructions of the endpoint addressed.
func (g *Gateway) introduce(ctx context.Context, req *Request) (wire.Object, error) {
	g.awaitTools(ctx, req, req.Connection)
	who, err := g.confirm(ctx, req.Credential)
	if err != nil {
		return nil, err
	}
	conns := g.addressed(who, req)
	if req.Connection != "" && conns == nil {
		return nil, wire.Errorf(wire.CodeInvalidParams, "No connection named %.64q is available to this caller", req.Connection)
	}
	result := wire.Object{}.With("capabilities", g.capabilities(req, conns).Raw())
	if text := g.instructions(who, req, conns); text != "" {
		result = result.With("instructions", wire.Quote(text))
	}
	return result, nil
}

func (g *Gateway) capabilities(req *Request, conns []*catalog.Connection) wire.Object {
	offered := features
	if req.Connection != "" {
		// Tools stay, as Legate may have its own to list there.
		offered = features.WithoutFunc(func(name string) bool { return name != "tools" && g.lacks(conns[0], name) })
	}
	var extensions wire.Object
	for _, conn := range conns {
		own := g.described(conn).Capabilities
		for _, m := range own.Object("extensions") {
			if m.Name == appsExtension || m.Name == TasksExtension && req.Client.Modern {
				extensions = extensions.With(m.Name, m.Value)
			}
		}
		if own.Get("tasks") != nil && req.Client.Version == wire.LegacyVersion {
			// Without tasks/list, which could show one caller another's tasks.
			offered = offered.With("tasks", wire.Raw(`{"cancel":{},"requests":{"tools":{"call":{}}}}`))
		}
	}
	if extensions != nil {
		offered = offered.With("extensions", extensions.Raw())
	}
	return offered
}

// described returns what a connection's server last said of itself, if anything.
func (g *Gateway) described(conn *catalog.Connection) upstream.Info {
	l := g.links.existing(conn.ID)
	if l == nil {
		return upstream.Info{}
	}
	return l.info()
}

// lacks reports whether a connection's server is known not to have a capability.
func (g *Gateway) lacks(conn *catalog.Connection, capability string) bool {
	info := g.described(conn)
	return info.Era != "" && info.Capabilities.Get(capability) == nil
}

// instructions returns the reviewed instructions of the connections that who can use.
func (g *Gateway) instructions(who *caller.Caller, req *Request, conns []*catalog.Connection) string {
	if req.Compact {
		return compactInstructions
	}
	var all strings.Builder
	for _, conn := range conns {
		text := g.Registry.Instructions(conn, viewerOf(conn, who))
		switch {
		case text == "" || !g.usesAny(who, conn):
		case req.Connection != "":
			return text
		case all.Len()+len(text) <= maxInstructions:
			fmt.Fprintf(&all, "## %s\n\nIts tools and prompts are named %[1]s%s<name>.\n\n%s\n\n", conn.Name, separator, text)
		}
	}
	return strings.TrimSpace(all.String())
}

func (g *Gateway) usesAny(who *caller.Caller, conn *catalog.Connection) bool {
	for _, kind := range []policy.Kind{policy.Tool, policy.Prompt} {
		for range g.visible(who, conn, kind) {
			return true
		}
	}
	return !conn.DefaultDeny && g.browses(who, conn)
}
