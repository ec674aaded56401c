package endpoint

import (
	"cmp"
	"sync"

	"github.com/legate/legate/internal/wire"
)

// defaultLogLevel applies to a legacy client that has not chosen one.
const defaultLogLevel = "info"

// logFilter is the least severe level that an exchange's client wants.
type logFilter struct {
	once  sync.Once
	level string // "" for none
}

// notify sends the client a notification about its request. A client that
// stops reading loses its connection, which cancels the request.
func (x *exchange) notify(method string, params wire.Object) {
	if method == "notifications/message" {
		// Only here does a legacy call read its session's level, so that a call that logs nothing pays nothing.
		x.logs.once.Do(func() {
			level, _ := x.e.sessions.LogLevel(x.r.Context(), x.session)
			x.logs.level = cmp.Or(level, defaultLogLevel)
		})
		if x.logs.level == "" || wire.Severity(params.Text("level")) < wire.Severity(x.logs.level) {
			return
		}
	}
	_ = x.reply.event(wire.Message{Method: method, Params: params})
}
