package gateway

import (
	"context"
	"net/http"

	"github.com/legate/legate/internal/wire"
)

// Credential is what a client presented. It is checked again whenever a call is decided.
type Credential struct {
	Token    string
	Resource string // the address it was presented at
}

// Client is what a client says of itself.
type Client struct {
	Modern       bool
	Version      string
	Capabilities wire.Raw
	LogLevel     string
}

// Request is one JSON-RPC request from a client.
type Request struct {
	Credential Credential
	Connection string // the one connection addressed, or empty for all
	Compact    bool

	Method string
	Params wire.Object
	Header http.Header // read for mirrored parameters and trace context; never passed on
	Client Client

	// Notify sends the client a notification about this request. Ask sends it a
	// request and waits for the answer. Either is nil where that is impossible.
	Notify func(method string, params wire.Object)
	Ask    func(ctx context.Context, method string, params wire.Object) (wire.Object, error)

	RootsVersion func() string // as in upstream.Request
}
