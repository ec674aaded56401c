package gateway

import (
	"context"

	"github.com/legate/legate/internal/wire"
)

// relayState is what the features beyond a plain tool call keep in memory.
type relayState struct {
	streams streams
	indexes indexes
}

// handleOther serves everything but a plain endpoint's tools.
func (g *Gateway) handleOther(ctx context.Context, req *Request) (wire.Object, error) {
	switch req.Method {
	case "initialize", "server/discover":
		return g.introduce(ctx, req)
	case "tools/list":
		return g.listCompact(ctx, req)
	case "tools/call":
		return g.callCompact(ctx, req)
	case "prompts/list":
		return g.listPrompts(ctx, req)
	case "prompts/get":
		return g.getPrompt(ctx, req)
	case "completion/complete":
		return g.complete(ctx, req)
	case "resources/list":
		return g.listResources(ctx, req, resourceList{"resources", "uri"})
	case "resources/templates/list":
		return g.listResources(ctx, req, resourceList{"resourceTemplates", "uriTemplate"})
	case "resources/read":
		return g.readResource(ctx, req)
	case "resources/subscribe":
		return nil, g.subscribe(ctx, req)
	case "tasks/get", "tasks/update", "tasks/cancel", "tasks/result":
		return g.callTask(ctx, req)
	}
	if _, err := g.confirm(ctx, req.Credential); err != nil || req.Method == "ping" {
		return nil, err
	}
	return nil, wire.Errorf(wire.CodeMethodNotFound, "Legate does not know the method %.64q", req.Method)
}

// relayResult puts what a server's result refers to in terms that only this
// caller can use, and that lead back to this connection.
func (g *Gateway) relayResult(_ context.Context, c *call, result wire.Object) (wire.Object, error) {
	if !c.conn.Sampling && asksForSampling(result) {
		return samplingOff(c).answer(c)
	}
	switch kind := result.Get("resultType"); {
	case kind != nil && result.Text("resultType") == "input_required":
		return g.sealContinuation(c, result), nil
	case c.isTool() && (kind != nil && result.Text("resultType") == "task" || c.Params.Get("task") != nil):
		result = g.sealTask(c, result)
	}
	// A client that asked for a resource by the server's own URI gets it back under that.
	if c.Connection == "" && (c.Method != "resources/read" || c.name != c.Params.Text("uri")) {
		result = qualifyResult(c.conn.Name, c.Method, result)
	}
	return result, nil
}

// needText returns a request's parameter that must be a string.
func needText(req *Request, params wire.Object, name string) (string, error) {
	if text := params.Text(name); text != "" {
		return text, nil
	}
	return "", wire.Errorf(wire.CodeInvalidParams, "%s needs %s as a string", req.Method, name)
}
