// Package mcpverify adds Legate's token checks to a server on the MCP Go SDK,
// over stdio or streamable HTTP:
//
//	v, err := verify.NewIdentityVerifier(verify.IdentityOptions{Options: verify.FromEnv()})
//	…
//	server.AddReceivingMiddleware(mcpverify.Identity(v))
//
// A handler then learns its caller from verify.IdentityFrom(ctx).
package mcpverify

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/legate/legate/verify"
)

// Identity requires a valid identity token, by whichever carrier, and checks a
// tool call's name and arguments against it. The reserved arguments are removed
// before the tool's schema is applied.
//
// The handshake and the lists are let through without a token, because Legate
// makes those requests for itself. Their handlers get a nil identity.
func Identity(v *verify.IdentityVerifier) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if forNobody(method) {
				return next(ctx, method, req)
			}
			id, err := identify(ctx, v, req)
			if err != nil {
				return refusal(req, err)
			}
			return next(id.Attach(ctx), method, req)
		}
	}
}

// Context requires a valid context token on every message, which verify.ContextFrom
// then returns. Only streamable HTTP shows the SDK a message's headers: for
// HTTP+SSE, use the verifier's own Middleware.
func Context(v *verify.ContextVerifier) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			c, err := v.Verify(ctx, v.Token(headers(req)))
			if err != nil {
				return refusal(req, err)
			}
			return next(c.Attach(ctx), method, req)
		}
	}
}

func forNobody(method string) bool {
	switch method {
	case "initialize", "server/discover", "ping", "logging/setLevel", "subscriptions/listen",
		"tools/list", "prompts/list", "resources/list", "resources/templates/list":
		return true
	}
	return strings.HasPrefix(method, "notifications/")
}

func headers(req mcp.Request) http.Header {
	if extra := req.GetExtra(); extra != nil {
		return extra.Header
	}
	return nil
}

func identify(ctx context.Context, v *verify.IdentityVerifier, req mcp.Request) (*verify.Identity, error) {
	token := v.Token(headers(req))
	if token == "" && mcp.HasParams(req) {
		token, _ = req.GetParams().GetMeta()[verify.IdentityMeta].(string)
	}
	call, ok := req.GetParams().(*mcp.CallToolParamsRaw)
	if !ok || call == nil {
		return v.Verify(ctx, token)
	}
	args, carried := withoutReserved(call.Arguments)
	call.Arguments = args
	return v.VerifyCall(ctx, cmp.Or(token, carried), call.Name, args)
}

// withoutReserved returns args without the reserved keys, and the token among
// them. Arguments that are not an object come back as they are.
func withoutReserved(args []byte) (rest []byte, token string) {
	d := jsontext.NewDecoder(bytes.NewBuffer(args), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if open, err := d.ReadToken(); err != nil || open.Kind() != '{' {
		return args, ""
	}
	var members [][]byte
	for d.PeekKind() != '}' {
		from := d.InputOffset()
		quoted, err := d.ReadToken()
		if err != nil {
			return args, ""
		}
		name := quoted.String()
		value, err := d.ReadValue()
		switch {
		case err != nil:
			return args, ""
		case name == verify.TokenArgument:
			_ = json.Unmarshal(value, &token) // anything but a string is no token
		case !verify.Reserved(name):
			members = append(members, bytes.TrimLeft(args[from:d.InputOffset()], ", \t\r\n"))
		}
	}
	return append(append([]byte{'{'}, bytes.Join(members, []byte{','})...), '}'), token
}

// refusal answers a tool call with a result, which the model gets to read, and anything else with an error.
func refusal(req mcp.Request, err error) (mcp.Result, error) {
	if _, refused := errors.AsType[*verify.Error](err); !refused {
		err = errors.New("the token cannot be checked now: try again shortly")
	}
	if _, ok := req.GetParams().(*mcp.CallToolParamsRaw); !ok {
		return nil, err
	}
	result := new(mcp.CallToolResult)
	result.SetError(err)
	return result, nil
}
