// Package demo is what `legate demo` shows: two small servers to put behind a
// gateway, and a first few calls made through it like any client's.
package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"github.com/legate/legate/examples/workspace"
	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/core"
	"github.com/legate/legate/internal/pairing"
)

// Owner is the person whom the demo signs in and calls as.
const Owner = "owner@example.com"

// Servers are the demo's upstreams, on one loopback port.
type Servers struct {
	url       string
	web       *http.Server
	workspace *workspace.Workspace
}

// StartServers serves the workspace, which trusts the Legate at legateURL, and a clock.
func StartServers(ctx context.Context, legateURL string) (*Servers, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Servers{url: "http://" + listener.Addr().String()}
	if s.workspace, err = workspace.Open(ctx, ":memory:"); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	handler, err := s.workspace.Handler(legateURL, s.url+"/workspace")
	if err != nil {
		return nil, errors.Join(err, listener.Close(), s.workspace.Close())
	}
	mux := http.NewServeMux()
	mux.Handle("/workspace", handler)
	mux.Handle("/clock", clock())
	s.web = &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go s.web.Serve(listener) //nolint:errcheck // it ends with Close
	return s, nil
}

// Close stops the servers.
func (s *Servers) Close() error { return errors.Join(s.web.Close(), s.workspace.Close()) }

// Config returns Legate's file for the servers. The clock's tool is left to be reviewed.
func (s *Servers) Config() string {
	return workspace.LegateConfig(s.url+"/workspace") + "  clock:\n    url: " + s.url + "/clock\n"
}

func clock() http.Handler {
	type zone struct {
		Zone string `json:"zone,omitempty" jsonschema:"An IANA time zone, such as Europe/Kyiv. The default is UTC."`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "clock", Version: "1"}, nil)
	tool := &mcp.Tool{Name: "time_now", Description: "Tell the time in a time zone.", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}
	mcp.AddTool(server, tool, func(_ context.Context, _ *mcp.CallToolRequest, in zone) (*mcp.CallToolResult, any, error) {
		location, err := time.LoadLocation(in.Zone)
		if err != nil {
			return nil, nil, err
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: time.Now().In(location).Format(time.RFC3339)}}}, nil, nil
	})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
}

// Tour is what the demo's first calls brought.
type Tour struct {
	Token    string         // of the pairing that made them
	Verified jsontext.Value // the tokens' claims, as the workspace server verified them
	SignIn   string         // the owner's one-time link
}

// Take pairs an agent for the owner and makes two calls through the running
// gateway: one that is answered, and one that is left waiting for approval.
func Take(ctx context.Context, l *core.Legate) (*Tour, error) {
	op := caller.Operator(l.Directory.DefaultOrg())
	paired, err := l.Pairings.Create(ctx, op, pairing.NewPairing{Person: Owner, Name: "Demo agent"})
	if err != nil {
		return nil, err
	}
	transport := &mcp.StreamableClientTransport{
		Endpoint:   l.Config().PublicURL + "/mcp",
		HTTPClient: oauth2.NewClient(ctx, oauth2.StaticTokenSource(&oauth2.Token{AccessToken: paired.Token})),
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "demo", Version: l.Version}, nil).Connect(ctx, transport, nil)
	if err != nil {
		return nil, fmt.Errorf("connect to the gateway: %w", err)
	}
	defer session.Close() //nolint:errcheck // the calls are over
	who, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "workspace__whoami"})
	if err != nil {
		return nil, fmt.Errorf("call whoami: %w", err)
	}
	verified, err := json.Marshal(who.StructuredContent)
	if err != nil || who.IsError {
		return nil, errors.Join(fmt.Errorf("call whoami: %s", verified), err)
	}
	publication := struct {
		DocumentID int    `json:"documentId"`
		Revision   int    `json:"revision"`
		Title      string `json:"title"`
	}{1, 1, "Release notes"}
	if _, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "workspace__doc_publish", Arguments: publication}); err != nil {
		return nil, fmt.Errorf("call doc_publish: %w", err)
	}
	link, err := l.SignIn.CreateLink(ctx, op, Owner)
	if err != nil {
		return nil, err
	}
	return &Tour{Token: paired.Token, Verified: verified, SignIn: link.URL}, nil
}
