package verify

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"
)

// ContextLifetime is how long a context token lasts.
const ContextLifetime = 5 * time.Minute

// The values of "auth_mode".
const (
	ModeProject = "project" // the request uses a shared credential, or none
	ModeLead    = "lead"    // the request uses the caller's own credential or identity
)

// Any stands for every connection, or every project, in ContextOptions.
const Any = "*"

// Context is a verified context token. Its ids are opaque, and empty when they
// do not apply. LeadID tells callers apart but does not prove who one is.
type Context struct {
	Claims
	Version   int    `json:"v"`
	ServerID  string `json:"mcp_server_id"`
	AuthMode  string `json:"auth_mode"`
	ProjectID string `json:"project_id,omitzero"`
	LeadID    string `json:"lead_id,omitzero"`
	AgentID   string `json:"agent_id,omitzero"`
	DialogID  string `json:"dialog_id,omitzero"`
	RequestID string `json:"request_id,omitzero"`
}

// ContextOptions configure a ContextVerifier. KeysURL defaults to ContextKeysPath under Issuer.
type ContextOptions struct {
	Options

	// One key signs the context of every connection, and anyone who may add a
	// connection can point it at this server. So both lists are required.
	ServerIDs  []string
	ProjectIDs []string

	AuthModes []string // the default is both
}

// ContextVerifier checks context tokens. It is safe for concurrent use.
type ContextVerifier struct {
	common                   *verifier
	servers, projects, modes []string
}

// NewContextVerifier checks the options. It fetches nothing yet.
func NewContextVerifier(o ContextOptions) (*ContextVerifier, error) {
	if len(o.ServerIDs) == 0 || len(o.ProjectIDs) == 0 || slices.Contains(o.ServerIDs, "") || slices.Contains(o.ProjectIDs, "") {
		return nil, errors.New("verify: ServerIDs and ProjectIDs are required; verify.Any allows all")
	}
	if o.KeysURL == "" && o.Keys == nil {
		o.KeysURL = strings.TrimSuffix(o.Issuer, "/") + ContextKeysPath
	}
	if len(o.AuthModes) == 0 {
		o.AuthModes = []string{ModeProject, ModeLead}
	}
	common, err := newVerifier(o.Options, ContextType, ContextLifetime, ES256)
	if err != nil {
		return nil, err
	}
	return &ContextVerifier{common, o.ServerIDs, o.ProjectIDs, o.AuthModes}, nil
}

// Verify checks the value of a ContextHeader.
func (v *ContextVerifier) Verify(ctx context.Context, token string) (*Context, error) {
	c := new(Context)
	err := v.common.open(ctx, token, c, &c.Claims)
	switch {
	case err != nil:
	case c.Version != 1:
		err = refuse(CheckClaims, "its version is %d, not 1", c.Version)
	case c.ServerID == "" || c.AuthMode == "":
		err = refuse(CheckClaims, "it lacks mcp_server_id or auth_mode")
	case !allows(v.servers, c.ServerID):
		err = refuse(CheckConnection, "connection %q is not an expected one", c.ServerID)
	case !allows(v.projects, c.ProjectID):
		err = refuse(CheckProject, "project %q is not an expected one", c.ProjectID)
	case !slices.Contains(v.modes, c.AuthMode):
		err = refuse(CheckAuthMode, "its auth_mode is %q, not %s", c.AuthMode, strings.Join(v.modes, " or "))
	default:
		err = v.common.spend(ctx, &c.Claims)
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

func allows(allowed []string, id string) bool {
	return slices.Contains(allowed, id) || slices.Contains(allowed, Any)
}

type contextKey struct{}

// Attach returns a ctx from which ContextFrom returns c.
func (c *Context) Attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, contextKey{}, c)
}

// ContextFrom returns the context token that middleware verified for this request, or nil.
func ContextFrom(ctx context.Context) *Context {
	c, _ := ctx.Value(contextKey{}).(*Context)
	return c
}
