package bridge

import (
	"context"
	"net/http"
	"time"

	"github.com/legate/legate/internal/wire"
)

// session is what a legacy handshake settled. It is zero before one, and for a modern client.
type session struct {
	id, version string
	hello       message // the client's initialize request
}

func (s session) identify(h http.Header) {
	if s.version != "" {
		h.Set(wire.HeaderVersion, s.version)
	}
	if s.id != "" {
		h.Set(wire.HeaderSession, s.id)
	}
}

func (r *relay) currentSession() session {
	r.state.Lock()
	defer r.state.Unlock()
	return r.session
}

func (r *relay) openSession(hello message, got reply) {
	r.state.Lock()
	defer r.state.Unlock()
	r.session = session{id: got.session, version: got.Result.Text("protocolVersion"), hello: hello}
}

// renewSession repeats the handshake, which a client on stdio never does. A
// session belongs to one pairing, so it is lost when the person pairs again.
func (r *relay) renewSession(ctx context.Context, lost session) error {
	if r.currentSession().id != lost.id {
		return nil
	}
	got, err := r.post(ctx, lost.hello, r.currentToken(), session{})
	if err == nil && got.Result != nil {
		r.openSession(lost.hello, got)
	}
	return err
}

// listen keeps open the stream on which a legacy client hears of changed lists and resources.
func (r *relay) listen() {
	const first, longest = time.Second, 30 * time.Second
	for pause := first; ; pause = min(2*pause, longest) {
		s, h := r.currentSession(), http.Header{"Accept": {"text/event-stream"}}
		s.identify(h)
		switch got, _ := r.do(r.ctx, http.MethodGet, nil, h, r.currentToken()); got.status {
		case http.StatusMethodNotAllowed:
			return
		case http.StatusOK:
			pause = first
		}
		select {
		case <-r.ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}
