package verify

import "strings"

// Where Legate puts its tokens.
const (
	ContextHeader  = "X-Senler-MCP-Context" // the context, on every HTTP request
	IdentityHeader = "X-Senler-Identity"    // the identity over HTTP, unless the connection names another header
	IdentityMeta   = "io.legate/identity"   // the identity over stdio, as a key of params._meta
	TokenArgument  = "__mateclaw_token__"   //nolint:gosec // the name of the argument that can carry the identity instead
	UserArgument   = "__mateclaw_user__"    // the unsigned "<trust>:<sub>", as an argument
)

// The "typ" of each token.
const (
	ContextType  = "senler-mcp-context+jwt"
	IdentityType = "senler-lead+jwt"
)

// The signature algorithms. The context is always ES256.
const (
	ES256 = "ES256"
	RS256 = "RS256"
)

// The variables in which Legate tells a stdio server how to verify its identity tokens.
const (
	EnvIssuer   = "LEGATE_ISSUER"
	EnvAudience = "LEGATE_AUDIENCE"
	EnvJWKSURL  = "LEGATE_JWKS_URL"
)

// ContextKeysPath is where, under Legate's public address, the keys of the context are published.
const ContextKeysPath = "/.well-known/senler-mcp-jwks.json"

// IdentityKeysPath returns where the keys of one connection's identity tokens are published.
func IdentityKeysPath(serverID string) string {
	return "/.well-known/legate/" + serverID + "/jwks.json"
}

// Reserved reports whether only Legate may set the argument named key. It allows
// for the ways in which servers read a name: in any letter case, and up to a NUL.
func Reserved(key string) bool {
	if !strings.HasPrefix(key, "__") {
		return false
	}
	key, _, _ = strings.Cut(key, "\x00")
	return strings.EqualFold(key, TokenArgument) || strings.EqualFold(key, UserArgument)
}
