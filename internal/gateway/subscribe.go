package gateway

import (
	"context"
	"maps"
	"time"

	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/catalog"
	"github.com/legate/legate/internal/config"
	"github.com/legate/legate/internal/policy"
	"github.com/legate/legate/internal/upstream"
	"github.com/legate/legate/internal/wire"
)

// MaxSubscribedURI is the longest URI that can be subscribed to.
const MaxSubscribedURI = 8 << 10

type topicKind int

const (
	resourceTopic topicKind = iota + 1 // named by the client's URI
	taskTopic                          // named by the client's task id
	logTopic                           // a connection's messages outside any call
	listTopic                          // a connection's list of resources
)

// topic is something that a client wants to hear of, in its own terms.
type topic struct {
	kind topicKind
	name string
}

// topicCall returns the call whose decision says whether who may follow a topic, and what to ask its server for.
func (g *Gateway) topicCall(ctx context.Context, req Request, who *caller.Caller, t topic) (*call, upstream.Filter) {
	switch t.kind {
	case resourceTopic:
		req.Method = "resources/subscribe"
		c := newCall(&req, g.wantResource(ctx, &req, t.name))
		c.check = g.decide
		return c, upstream.Filter{URIs: []string{c.name}}
	case taskTopic:
		req.Method = "tasks/get"
		c, task := g.taskCall(&req, who, t.name)
		return c, upstream.Filter{Tasks: []string{task.ID}}
	}
	return newCall(&req, want{kind: policy.Resource, connection: t.name, check: g.checkAccess, missing: errNothingListed}), upstream.Filter{Resources: t.kind == listTopic}
}

// follows decides from memory whether who may follow a topic. The call is nil if not.
func (s *Stream) follows(ctx context.Context, who *caller.Caller, t topic) (*call, upstream.Filter) {
	c, filter := s.g.topicCall(ctx, s.request, who, t)
	if c.caller = who; c.check(c) != nil {
		return nil, filter
	}
	return c, filter
}

func (s *Stream) mayHear(ctx context.Context, who *caller.Caller, n Notice) bool {
	t := n.topic
	if t.kind == resourceTopic {
		// It may be a part of what was subscribed to, with rules of its own.
		t.name = n.Params.Text("uri")
	}
	c, _ := s.follows(ctx, who, t)
	return c != nil
}

// subscribe decides, records and opens a subscription to a resource, which a Stream then joins.
func (g *Gateway) subscribe(ctx context.Context, req *Request) error {
	uri, err := needText(req, req.Params, "uri")
	if err != nil {
		return err
	}
	if len(uri) > MaxSubscribedURI {
		return wire.Errorf(wire.CodeInvalidParams, "A subscription's uri may have %d bytes", MaxSubscribedURI)
	}
	c, filter := g.topicCall(ctx, lasting(req), nil, topic{kind: resourceTopic, name: uri})
	defer g.inFlight.release(c)
	record, refused, err := g.admit(ctx, c, g.clear)
	if err != nil {
		return err
	}
	if refused != nil {
		_, err = refused.answer(c)
		return err
	}
	started := time.Now()
	err = g.awaitFeed(ctx, c, filter)
	g.finish(ctx, record, nil, err, time.Since(started))
	if err != nil {
		_, err = g.answerFailure(ctx, c, err)
	}
	return err
}

// Subscribe follows a resource, for as long as the caller may read it.
func (s *Stream) Subscribe(uri string) { s.want(topic{kind: resourceTopic, name: uri}) }

// Unsubscribe undoes Subscribe.
func (s *Stream) Unsubscribe(uri string) {
	s.g.relay.streams.mu.Lock()
	defer s.g.relay.streams.mu.Unlock()
	s.drop(topic{kind: resourceTopic, name: uri})
}

// FollowTask follows a task, and reports whether its server will announce its changes.
func (s *Stream) FollowTask(ctx context.Context, id string) bool {
	t, all := topic{kind: taskTopic, name: id}, &s.g.relay.streams
	f := s.want(t)
	if f != nil {
		select {
		case <-f.opened:
		case <-ctx.Done():
		}
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if f == nil || f.err != nil {
		s.drop(t)
	}
	return s.topics[t] != nil
}

// FollowLogs follows what servers log outside any call. Only a legacy HTTP session has such messages, and a subject to whom they belong.
func (s *Stream) FollowLogs() {
	who, err := s.g.Authenticate(context.Background(), s.request.Credential)
	if err != nil {
		return
	}
	room := maxLogFeeds
	for _, conn := range s.g.addressed(who, &s.request) {
		if info := s.g.described(conn); room > 0 && info.Era == wire.Legacy && info.Capabilities.Get("logging") != nil && conn.Transport != config.TransportStdio {
			s.want(topic{kind: logTopic, name: conn.Name})
			room--
		}
	}
}

// followLists follows the lists of resources that no probe hears about.
func (s *Stream) followLists(connections []string) {
	for _, name := range connections {
		if s.lists.Resources {
			s.want(topic{kind: listTopic, name: name})
		}
	}
}

// announcesPrivately reports whether a connection tells of changed resources only those who listen with their own account.
func (g *Gateway) announcesPrivately(conn *catalog.Connection) bool {
	if !conn.Personal() {
		return false
	}
	info := g.described(conn)
	return info.Era == wire.Modern && string(info.Capabilities.Object("resources").Get("listChanged")) == "true"
}

func (s *Stream) want(t topic) *feed {
	all, ctx := &s.g.relay.streams, context.Background()
	all.mu.Lock()
	if _, open := all.open[s]; open && s.topics[t] == nil {
		if s.topics == nil {
			s.topics = map[topic]*feed{}
		}
		s.topics[t] = nil
	}
	all.mu.Unlock()
	who, err := s.g.Authenticate(ctx, s.request.Credential)
	if err != nil {
		return nil
	}
	return s.join(ctx, who, t)
}

// join puts a wanted topic on the feed that who may have for it now, if any.
func (s *Stream) join(ctx context.Context, who *caller.Caller, t topic) *feed {
	c, filter := s.follows(ctx, who, t)
	all := &s.g.relay.streams
	all.mu.Lock()
	defer all.mu.Unlock()
	f, wanted := s.topics[t]
	if !wanted || f != nil && c != nil && f.err == nil && f.key == keyOf(c, filter) {
		return f
	}
	s.drop(t)
	if s.topics[t] = nil; c == nil {
		return nil
	}
	f = s.g.feedFor(c, filter)
	s.topics[t], f.listeners[s], f.held = f, t, false
	return f
}

// drop forgets a topic. The caller holds the streams' mu.
func (s *Stream) drop(t topic) {
	if f := s.topics[t]; f != nil {
		delete(f.listeners, s)
		s.g.relay.streams.closeIfUnused(f)
	}
	delete(s.topics, t)
}

// renew decides the stream's topics again after a change, and retries those whose feed has failed.
func (s *Stream) renew(ctx context.Context, who *caller.Caller, changed bool) {
	s.g.relay.streams.mu.Lock()
	due := maps.Clone(s.topics)
	maps.DeleteFunc(due, func(_ topic, f *feed) bool {
		return !changed && (f == nil || f.err == nil || time.Since(f.failed) < feedRetry)
	})
	s.g.relay.streams.mu.Unlock()
	for t := range due {
		s.join(ctx, who, t)
	}
}
