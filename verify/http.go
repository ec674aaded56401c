package verify

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Middleware lets in only requests with a valid context, which ContextFrom then returns.
func (v *ContextVerifier) Middleware(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c, err := v.Verify(r.Context(), v.Token(r.Header))
		if err != nil {
			writeRefusal(w, err)
			return
		}
		next.ServeHTTP(w, r.WithContext(c.Attach(r.Context())))
	})
}

// Token returns the context token among a request's headers, or "" unless there is exactly one.
func (v *ContextVerifier) Token(h http.Header) string { return headerToken(h, ContextHeader) }

// Middleware guards an MCP endpoint. It lets in only requests with a valid
// identity, which IdentityFrom then returns. It reads the body, of at most
// 32 MiB, to check a tool call's name and arguments, and passes it on unchanged.
func (v *IdentityVerifier) Middleware(next http.Handler) http.Handler {
	return guard(next, func(w http.ResponseWriter, r *http.Request) (*Identity, error) {
		// The body is read only once the token is known to be Legate's.
		return v.verify(r.Context(), v.Token(r.Header), func(id *Identity) error {
			m, err := readMessage(w, r)
			if err != nil {
				return err
			}
			if m.Method != "tools/call" {
				return id.forNoTool()
			}
			var call toolCall
			if err := json.Unmarshal(m.Params, &call, unambiguous); err != nil {
				return refuse(CheckArguments, "the tool call's parameters are malformed or ambiguous")
			}
			return id.forCall(call.Name, call.Arguments)
		})
	})
}

// Backend guards a route of an API behind the MCP server, which passes the token
// on as "Authorization: Bearer". The token must have been issued for one of tools.
func (v *IdentityVerifier) Backend(next http.Handler, tools ...string) http.Handler {
	return guard(next, func(_ http.ResponseWriter, r *http.Request) (*Identity, error) {
		return v.VerifyTool(r.Context(), headerToken(r.Header, "Authorization"), tools...)
	})
}

func guard(next http.Handler, identify func(http.ResponseWriter, *http.Request) (*Identity, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r = r.WithContext(r.Context()) // a copy, as its body may be replaced
		id, err := identify(w, r)
		if err != nil {
			writeRefusal(w, err)
			return
		}
		next.ServeHTTP(w, r.WithContext(id.Attach(r.Context())))
	})
}

const maxBodySize = 32 << 20

type message struct {
	Method string         `json:"method"`
	Params jsontext.Value `json:"params"`
}

type toolCall struct {
	Name      string         `json:"name"`
	Arguments jsontext.Value `json:"arguments"`
}

// unambiguous reads "Method" as "method", as the next handler might, and so refuses a message with both.
var unambiguous = json.JoinOptions(json.MatchCaseInsensitiveNames(true), jsontext.AllowInvalidUTF8(true))

func readMessage(w http.ResponseWriter, r *http.Request) (message, error) {
	var m message
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodySize))
	if err != nil {
		return m, refuse(CheckArguments, "the request's body cannot be read: %v", err)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	if len(body) > 0 && json.Unmarshal(body, &m, unambiguous) != nil {
		return m, refuse(CheckArguments, "the request's body is not one unambiguous JSON-RPC message")
	}
	return m, nil
}

func headerToken(h http.Header, name string) string {
	values := h.Values(name)
	if len(values) != 1 {
		return ""
	}
	if scheme, token, _ := strings.Cut(values[0], " "); strings.EqualFold(name, "Authorization") && strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return values[0]
}

// writeRefusal answers 401 for a bad token, 403 for a sound one that does not
// allow this request, and 503 if the token could not be checked.
func writeRefusal(w http.ResponseWriter, err error) {
	refusal, ok := errors.AsType[*Error](err)
	if !ok {
		http.Error(w, "the token cannot be checked now", http.StatusServiceUnavailable)
		return
	}
	switch refusal.Check {
	case CheckConnection, CheckProject, CheckAuthMode, CheckTrust, CheckTool, CheckArguments:
		http.Error(w, refusal.Error(), http.StatusForbidden)
	default:
		w.Header().Set("WWW-Authenticate", `Bearer error="invalid_token"`)
		http.Error(w, refusal.Error(), http.StatusUnauthorized)
	}
}
