package gateway

import (
	"context"

	"github.com/legate/legate/internal/policy"
	"github.com/legate/legate/internal/wire"
)

var noCompletions = wire.Object{{Name: "completion", Value: wire.Raw(`{"values":[]}`)}}

// listPrompts answers from the reviewed definitions, as listTools does.
func (g *Gateway) listPrompts(ctx context.Context, req *Request) (wire.Object, error) {
	g.awaitTools(ctx, req, req.Connection)
	who, err := g.confirm(ctx, req.Credential)
	if err != nil {
		return nil, err
	}
	if req.Params.Text("cursor") != "" {
		return nil, wire.Errorf(wire.CodeInvalidParams, "Invalid cursor: the list of prompts comes in one page")
	}
	var prompts []wire.Raw
	for _, conn := range g.addressed(who, req) {
		for item := range g.visible(who, conn, policy.Prompt) {
			prompts = append(prompts, item.AppendListed(nil, req.Client.Modern, req.Connection == ""))
		}
	}
	return wire.Object{{Name: "prompts", Value: wire.Array(prompts)}}, nil
}

// promptCall starts a call about the prompt that the client knows by name.
// rename is given the server's own name for it.
func (g *Gateway) promptCall(ctx context.Context, req *Request, name string, rename func(c *call, own wire.Raw)) *call {
	c := newCall(req, wantNamed(req, policy.Prompt, name))
	g.awaitTools(ctx, req, c.connection)
	c.check = func(c *call) error {
		err := g.decide(c)
		if err == nil {
			rename(c, wire.Quote(c.item.Name))
		}
		return err
	}
	return c
}

func (g *Gateway) getPrompt(ctx context.Context, req *Request) (wire.Object, error) {
	name, err := needText(req, req.Params, "name")
	if err != nil {
		return nil, err
	}
	return g.send(ctx, g.promptCall(ctx, req, name, func(c *call, own wire.Raw) { c.params = c.params.With("name", own) }))
}

// complete asks for the values of an argument, if the caller may use the prompt or template that takes it.
func (g *Gateway) complete(ctx context.Context, req *Request) (wire.Object, error) {
	c, err := g.completionCall(ctx, req, req.Params.Object("ref"))
	if err != nil {
		return nil, err
	}
	check := c.check
	c.check = func(c *call) error {
		err := check(c)
		if err == nil && g.lacks(c.conn, "completions") && g.described(c.conn).Version != "2024-11-05" {
			// /mcp announces completions for all its servers. The first revision had them unannounced.
			return &refusal{status: "unsupported", why: "the server has no completions", result: noCompletions}
		}
		return err
	}
	return g.send(ctx, c)
}

func (g *Gateway) completionCall(ctx context.Context, req *Request, ref wire.Object) (*call, error) {
	switch ref.Text("type") {
	case "ref/prompt":
		name, err := needText(req, ref, "name")
		if err != nil {
			return nil, err
		}
		return g.promptCall(ctx, req, name, func(c *call, own wire.Raw) {
			c.params = c.params.With("ref", ref.Without("uri").With("name", own).Raw())
		}), nil
	case "ref/resource":
		uri, err := needText(req, ref, "uri")
		if err != nil {
			return nil, err
		}
		c := newCall(req, g.wantResource(ctx, req, uri))
		c.params, c.check = c.params.With("ref", ref.Without("name").With("uri", wire.Quote(c.name)).Raw()), g.decide
		return c, nil
	}
	return nil, wire.Errorf(wire.CodeInvalidParams, `ref.type must be "ref/prompt" or "ref/resource"`)
}
