// Package workspace is a small MCP server for a team's boards, documents and
// client inbox, made to stand behind Legate.
//
// It has no accounts, sessions or scopes of its own. Legate decides what an
// agent may call; the server learns who is calling, in which team and with whose
// approval from the tokens alone, through package verify.
package workspace

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	_ "modernc.org/sqlite" // registers the driver

	"github.com/legate/legate/verify"
	"github.com/legate/legate/verify/mcpverify"
)

var (
	//go:embed legate.yaml
	legateConfig string
	//go:embed schema.sql
	schema string
	//go:embed samples.sql
	samples string
)

// What legate.yaml says of this server.
const (
	DefaultAddress = "127.0.0.1:8750"
	serverID       = "workspace"
)

// LegateConfig returns a Legate configuration file for a workspace served at a URL.
func LegateConfig(serverURL string) string {
	return strings.Replace(legateConfig, "http://"+DefaultAddress+"/mcp", serverURL, 1)
}

// Workspace is the server's data.
type Workspace struct{ db *sql.DB }

// Open opens a SQLite file, creating it if need be, or ":memory:".
func Open(ctx context.Context, path string) (*Workspace, error) {
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+"?_pragma=busy_timeout(5000)&_pragma=foreign_keys(ON)&_txlock=immediate")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	return &Workspace{db}, nil
}

// Close closes the database.
func (w *Workspace) Close() error { return w.db.Close() }

// Handler serves the workspace at serverURL to the Legate at legateURL, and to nobody else.
func (w *Workspace) Handler(legateURL, serverURL string) (http.Handler, error) {
	legateURL = strings.TrimSuffix(legateURL, "/")
	trust := verify.Options{Issuer: legateURL, Audience: serverURL}
	contexts, err := verify.NewContextVerifier(verify.ContextOptions{
		Options: trust, ServerIDs: []string{serverID}, ProjectIDs: []string{verify.Any}, AuthModes: []string{verify.ModeLead},
	})
	if err != nil {
		return nil, err
	}
	trust.KeysURL, trust.Replay = legateURL+verify.IdentityKeysPath(serverID), verify.NewReplayCache(200_000)
	identities, err := verify.NewIdentityVerifier(verify.IdentityOptions{Options: trust})
	if err != nil {
		return nil, err
	}
	server := w.server(mcpverify.Context(contexts), mcpverify.Identity(identities))
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true}), nil
}

func (w *Workspace) server(checks ...mcp.Middleware) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "workspace", Version: "1"}, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
	})
	server.AddReceivingMiddleware(checks...)
	mcp.AddTool(server, describe("whoami", reads, "Show who Legate says is calling: the verified identity and context of this call."), whoami)
	t := toolbox{server, w.db}
	t.addBoards()
	t.addDocuments()
	t.addClients()
	return server
}

// Caller is the result of the tool whoami.
type Caller struct {
	Identity *verify.Identity `json:"identity"`
	Context  *verify.Context  `json:"context"`
}

func whoami(ctx context.Context, _ *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
	return nil, Caller{verify.IdentityFrom(ctx), verify.ContextFrom(ctx)}, nil
}
