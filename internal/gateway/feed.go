package gateway

import (
	"cmp"
	"context"
	"time"

	"github.com/legate/legate/internal/upstream"
	"github.com/legate/legate/internal/wire"
)

const (
	resourceUpdated = "notifications/resources/updated"

	// feedHold is how long a new subscription waits for its client's stream to join it.
	feedHold = 10 * time.Second
	// feedRetry is how long a feed that failed is left alone.
	feedRetry = 5 * time.Second
	// maxFeeds is how many subscriptions one credential can have open at servers.
	maxFeeds = 1024
	// maxLogFeeds is how many servers one stream hears the log of, outside calls.
	maxLogFeeds = 32
)

// feedKey says which subscriptions are one and the same at the server.
type feedKey struct {
	credential, connection, dial, account string
	kind                                  topicKind
	name                                  string // the server's own
}

// feed is one subscription at a server, shared by the streams of one credential.
type feed struct {
	key    feedKey
	cancel context.CancelFunc
	opened chan struct{} // closed once the server has agreed, or err is set

	// These are guarded by the streams' mu.
	listeners map[*Stream]topic
	held      bool // it waits for its first stream
	err       error
	failed    time.Time
}

func (g *Gateway) awaitFeed(ctx context.Context, c *call, filter upstream.Filter) error {
	all := &g.relay.streams
	all.mu.Lock()
	f := g.feedFor(c, filter)
	f.held = len(f.listeners) == 0
	all.mu.Unlock()
	time.AfterFunc(feedHold, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		f.held = false
		all.closeIfUnused(f)
	})
	select {
	case <-f.opened:
	case <-ctx.Done():
		return ctx.Err()
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	return f.err
}

func keyOf(c *call, filter upstream.Filter) feedKey {
	key := feedKey{c.caller.Credential, c.conn.ID, c.conn.Dial, c.account, logTopic, ""}
	switch {
	case filter.URIs != nil:
		key.kind, key.name = resourceTopic, filter.URIs[0]
	case filter.Tasks != nil:
		key.kind, key.name = taskTopic, filter.Tasks[0]
	case filter.Resources:
		key.kind = listTopic
	}
	return key
}

// feedFor returns the feed for a decided call, starting it if need be. The caller holds the streams' mu.
func (g *Gateway) feedFor(c *call, filter upstream.Filter) *feed {
	all, key := &g.relay.streams, keyOf(c, filter)
	if f := all.feeds[key]; f != nil {
		return f
	}
	ctx, cancel := context.WithCancel(context.Background())
	f := &feed{key: key, cancel: cancel, opened: make(chan struct{}), listeners: map[*Stream]topic{}}
	if all.feedCount[key.credential] >= maxFeeds {
		all.fail(f, wire.Errorf(codeRefused, "This caller already has %d subscriptions, which is the limit", maxFeeds))
		return f
	}
	if all.feeds == nil {
		all.feeds, all.feedCount = map[feedKey]*feed{}, map[string]int{}
	}
	all.feeds[key] = f
	all.feedCount[key.credential]++
	go func() {
		err := g.runFeed(ctx, f, c, filter)
		all.mu.Lock()
		defer all.mu.Unlock()
		all.fail(f, cmp.Or[error](err, wire.Errorf(wire.CodeInternal, "The subscription to %s has ended", c.conn.Name)))
	}()
	return f
}

func (g *Gateway) runFeed(ctx context.Context, f *feed, c *call, filter upstream.Filter) error {
	req, err := g.upstreamRequest(ctx, c)
	if err != nil {
		return err
	}
	req.Meta = func() wire.Raw {
		// An identity in _meta expires long before the subscription does.
		if fresh, err := g.upstreamRequest(ctx, c); err == nil {
			return fresh.Params.Get("_meta")
		}
		return req.Params.Get("_meta")
	}
	if f.key.kind != logTopic {
		req.LogLevel = ""
	}
	all, name := &g.relay.streams, c.conn.Name
	req.Notify = func(method string, params wire.Object) {
		if method != upstream.Acknowledged {
			// Whoever was revoked before this happened must not hear of it.
			if f.key.kind.carries(method) && g.DB.Feed.CatchUp(ctx) == nil {
				all.publish(f, name, method, params)
			}
			return
		}
		all.mu.Lock()
		defer all.mu.Unlock()
		agreed := params.Object("notifications")
		uris, _ := wire.ParseArray(agreed.Get("resourceSubscriptions"))
		if tasks, _ := wire.ParseArray(agreed.Get("taskIds")); len(uris)+len(tasks) == 0 && f.key.name != "" {
			all.fail(f, wire.Errorf(wire.CodeMethodNotFound, "%s does not announce changes to this", name))
		}
		f.open()
	}
	l := g.acquire(c.conn)
	defer l.release()
	defer context.AfterFunc(l.ctx, f.cancel)()
	return l.client.Listen(ctx, req, filter)
}

func (k topicKind) carries(method string) bool {
	switch k {
	case resourceTopic:
		return method == resourceUpdated
	case taskTopic:
		return method == "notifications/tasks"
	case listTopic:
		return method == resourcesListChanged
	}
	return method == "notifications/message" || method == "notifications/elicitation/complete"
}

// open lets go those who wait for the feed. The caller holds the streams' mu.
func (f *feed) open() {
	select {
	case <-f.opened:
	default:
		close(f.opened)
	}
}

// fail ends a feed. Its streams try again later. The caller holds mu.
func (all *streams) fail(f *feed, why error) {
	if f.err == nil {
		f.err, f.failed = why, time.Now()
	}
	f.cancel()
	f.open()
	if all.feeds[f.key] == f {
		delete(all.feeds, f.key)
		if all.feedCount[f.key.credential]--; all.feedCount[f.key.credential] == 0 {
			delete(all.feedCount, f.key.credential)
		}
	}
}

func (all *streams) closeIfUnused(f *feed) {
	if len(f.listeners) == 0 && !f.held {
		all.fail(f, wire.Errorf(wire.CodeInternal, "The server did not take the subscription in time"))
	}
}

// publish gives a server's notification to a feed's streams, each in its own terms.
func (all *streams) publish(f *feed, connection, method string, params wire.Object) {
	all.mu.Lock()
	defer all.mu.Unlock()
	made := map[topic]Notice{}
	for s, t := range f.listeners {
		n, ok := made[t]
		if !ok {
			n = noticeOf(t, method, translate(f.key, t, connection, params))
			made[t] = n
		}
		if n.Params != nil && !s.tell(n, false) && t.kind == resourceTopic {
			// What does not fit still says that the subscribed resource has changed.
			s.tell(noticeOf(t, method, wire.Object{}.With("uri", wire.Quote(t.name))), true)
		}
	}
}

// translate returns a notification's parameters as the client of a topic knows things, or nil if they are not its to have.
func translate(key feedKey, t topic, connection string, params wire.Object) wire.Object {
	switch {
	case t.kind == listTopic:
		return wire.Object{}
	case t.kind == resourceTopic && t.name != key.name:
		return qualifyMember(connection, params, "uri")
	case t.kind == taskTopic && (params.Text("taskId") != key.name || asksForSampling(params)):
		return nil // A client that polls finds out whether sampling is allowed.
	case t.kind == taskTopic:
		return renameTask(params, key.name, wire.Quote(t.name))
	}
	return params
}

func noticeOf(t topic, method string, params wire.Object) Notice {
	return Notice{Method: method, Params: params, topic: t, text: t.name + string(params.Raw())}
}
