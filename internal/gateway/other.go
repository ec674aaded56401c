package gateway

import (
	"context"

	"github.com/legate/legate/internal/catalog"
	"github.com/legate/legate/internal/wire"
)

type relayState struct{}

func (g *Gateway) handleOther(ctx context.Context, req *Request) (wire.Object, error) {
	if _, err := g.confirm(ctx, req.Credential); err != nil {
		return nil, err
	}
	switch req.Method {
	case "ping":
		return nil, nil
	case "initialize", "server/discover":
		return wire.Object{{Name: "capabilities", Value: wire.Raw(`{"tools":{}}`)}}, nil
	}
	return nil, wire.Errorf(wire.CodeMethodNotFound, "Method not found")
}

func (*Gateway) appCall(_ context.Context, req *Request) *Request { return req }

func (*Gateway) resume(context.Context, *call) error { return nil }

func (*Gateway) onNotice(*catalog.Connection, string, string, wire.Object) {}

func checkMirrors(*call) error { return nil }

func (*Gateway) relayResult(_ context.Context, _ *call, result wire.Object) (wire.Object, error) {
	return result, nil
}
