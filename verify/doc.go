// Package verify checks, in your own server, the tokens that Legate sends to it.
//
// The context token comes with every HTTP request and holds opaque ids: which
// connection, project and run the request belongs to. The identity token comes
// only if the connection asks for it, and says who the call is for and how far
// that can be trusted. On a tool call it is good for that tool and those
// arguments alone.
//
// Make one ContextVerifier or IdentityVerifier per process: each caches keys.
// Use its Middleware with net/http, or package mcpverify with the MCP Go SDK.
// Keys come from the options alone, never from an address inside a token.
package verify
