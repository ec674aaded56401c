package endpoint

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/legate/legate/internal/fault"
	"github.com/legate/legate/internal/gateway"
	"github.com/legate/legate/internal/mailbox"
	"github.com/legate/legate/internal/session"
	"github.com/legate/legate/internal/wire"
)

// openStream returns a stream and the function that closes it.
func (x *exchange) openStream(r *gateway.Request, lists gateway.Lists) (*gateway.Stream, func(), error) {
	select {
	case <-x.e.draining:
		return nil, nil, errShutdown
	default:
	}
	if limit := x.config.Limits.Streams; !x.e.streams.take("", limit) {
		return nil, nil, fault.TooMany.Errorf("%d streams are open, which is the limit (limits.open_streams)", limit)
	}
	stream, err := x.e.Gateway.Listen(x.ctx, r, lists)
	if err != nil {
		x.e.streams.release("")
		return nil, nil, err
	}
	return stream, func() {
		stream.Close()
		x.e.streams.release("")
	}, nil
}

// relay sends a stream's notices until it ends. It returns nil if Legate is shutting down.
func (x *exchange) relay(stream *gateway.Stream, send func(gateway.Notice) error) error {
	ticker := time.NewTicker(keepAliveInterval)
	defer ticker.Stop()
	for {
		select {
		case <-stream.Ready():
			notices, err := stream.Take(x.ctx)
			if err != nil {
				return err
			}
			for _, notice := range notices {
				if send(notice) != nil {
					return errCancelled
				}
			}
		case <-ticker.C:
			if x.reply.keepAlive() != nil {
				return errCancelled
			}
		case <-x.e.draining:
			return nil
		case <-x.ctx.Done():
			return errCancelled
		}
	}
}

// listen serves subscriptions/listen.
func (x *exchange) listen(id wire.Raw, r *gateway.Request) (wire.Object, error) {
	filter := r.Params.Object("notifications")
	if filter == nil || !x.reply.acceptsEvents {
		return nil, wire.Errorf(wire.CodeInvalidParams, "subscriptions/listen needs the object notifications, and an Accept that allows text/event-stream")
	}
	agreed := filter.WithoutFunc(func(name string) bool {
		return string(filter.Get(name)) != "true" || !slices.Contains([]string{"toolsListChanged", "promptsListChanged", "resourcesListChanged"}, name)
	})
	stream, closeStream, err := x.openStream(r, gateway.Lists{
		Tools: agreed.Get("toolsListChanged") != nil, Prompts: agreed.Get("promptsListChanged") != nil, Resources: agreed.Get("resourcesListChanged") != nil,
	})
	if err != nil {
		return nil, err
	}
	defer closeStream()
	uris, err := agree(filter, "resourceSubscriptions", func(uri string) bool {
		_, err := x.e.Gateway.Handle(x.ctx, x.request("resources/subscribe", wire.Object{}.With("uri", wire.Quote(uri)), r.Client))
		if err == nil {
			stream.Subscribe(uri)
		}
		return err == nil
	})
	if err != nil {
		return nil, err
	}
	tasks, err := agree(filter, "taskIds", func(task string) bool { return stream.FollowTask(x.ctx, task) })
	if err != nil {
		return nil, err
	}
	tagged := func(params wire.Object) wire.Object {
		return params.With("_meta", params.Object("_meta").With(wire.MetaSubscription, id).Raw())
	}
	send := func(n gateway.Notice) error {
		return x.reply.event(wire.Message{Method: n.Method, Params: tagged(n.Params)})
	}
	agreed = agreed.With("resourceSubscriptions", uris).With("taskIds", tasks)
	if send(gateway.Notice{Method: "notifications/subscriptions/acknowledged", Params: wire.Object{}.With("notifications", agreed.Raw())}) != nil {
		return nil, errCancelled
	}
	return tagged(nil), x.relay(stream, send)
}

// agree returns those of a filter's names that follow accepts, as an array, or nil.
func agree(filter wire.Object, member string, follow func(name string) bool) (wire.Raw, error) {
	names, err := wire.ParseArray(filter.Get(member))
	if err != nil || len(names) > session.MaxSubscriptions {
		return nil, wire.Errorf(wire.CodeInvalidParams, "%s must be an array of at most %d strings", member, session.MaxSubscriptions)
	}
	names = slices.DeleteFunc(names, func(raw wire.Raw) bool {
		name, ok := wire.Unquote(raw)
		return !ok || !follow(name)
	})
	if len(names) == 0 {
		return nil, nil
	}
	return wire.Array(names), nil
}

// What a session's stream is told, wherever it is, when the session's settings change.
const (
	subscribed   = "subscribe "
	unsubscribed = "unsubscribe "
	levelChosen  = "level "
)

func (x *exchange) streamAddress() mailbox.Address {
	return mailbox.Address{Owner: x.session.Owner, Topic: "stream " + x.session.ID}
}

func (x *exchange) tellStream(change, value string) error {
	return x.e.mail.Send(x.ctx, x.streamAddress(), []byte(change+value))
}

// get serves a legacy session's own stream.
func (x *exchange) get() {
	client, ok := x.legacyClient(nil)
	if !ok {
		return
	}
	stream, closeStream, err := x.openStream(x.request("", nil, client), gateway.Lists{Tools: true, Prompts: true, Resources: true})
	if err != nil {
		x.fail(nil, err)
		return
	}
	defer closeStream()
	defer x.e.mail.Close(x.e.mail.Open(x.streamAddress(), func(letter []byte) { x.applyChange(stream, string(letter)) }))
	if err := x.restoreSettings(stream); err != nil {
		x.fail(nil, err)
		return
	}
	if x.reply.keepAlive() != nil {
		return
	}
	_ = x.relay(stream, func(n gateway.Notice) error {
		if !x.logs.passes(n.Method, n.Params) {
			return nil
		}
		return x.reply.event(wire.Message{Method: n.Method, Params: n.Params})
	})
	x.reply.end()
}

func (x *exchange) restoreSettings(stream *gateway.Stream) error {
	uris, err := x.e.sessions.Subscriptions(x.ctx, x.session)
	if err != nil {
		return fmt.Errorf("read a session's subscriptions: %w", err)
	}
	for _, uri := range uris {
		stream.Subscribe(uri)
	}
	level, err := x.e.sessions.LogLevel(x.ctx, x.session)
	if level != "" {
		x.applyChange(stream, levelChosen+level)
	}
	return err
}

func (x *exchange) applyChange(stream *gateway.Stream, letter string) {
	change, value, _ := strings.Cut(letter, " ")
	switch change + " " {
	case subscribed:
		stream.Subscribe(value)
	case unsubscribed:
		stream.Unsubscribe(value)
	case levelChosen:
		x.logs.set(value)
		stream.FollowLogs(x.ctx)
	}
}

// changeSession serves the requests by which a legacy client sets up its stream.
func (x *exchange) changeSession(r *gateway.Request) error {
	uri, level := r.Params.Text("uri"), r.Params.Text("level")
	if r.Method == "resources/subscribe" {
		if _, err := x.e.Gateway.Handle(x.ctx, r); err != nil {
			return err
		}
		if err := x.e.sessions.Subscribe(x.ctx, x.session, uri); err != nil {
			return err
		}
		return x.tellStream(subscribed, uri)
	}
	if err := x.confirm(); err != nil {
		return err
	}
	switch {
	case r.Method == "resources/unsubscribe":
		return errors.Join(x.e.sessions.Unsubscribe(x.ctx, x.session, uri), x.tellStream(unsubscribed, uri))
	case wire.Severity(level) == 0:
		return errLogLevel
	}
	return errors.Join(x.e.sessions.SetLogLevel(x.ctx, x.session, level), x.tellStream(levelChosen, level))
}

// wantsStream reports whether the request is a GET that a legacy session can answer with its stream.
func (x *exchange) wantsStream() bool {
	return x.r.Method == http.MethodGet && x.reply.acceptsEvents && x.header(wire.HeaderSession) != ""
}
