package gateway

import (
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/catalog"
	"github.com/legate/legate/internal/fault"
	"github.com/legate/legate/internal/pairing"
	"github.com/legate/legate/internal/policy"
	"github.com/legate/legate/internal/wire"
)

const (
	resourcesListChanged = "notifications/resources/list_changed"

	// reviewInterval is how often streams are checked for what the change log does not announce, such as expiry.
	reviewInterval = time.Second
	// What waits for a client that does not read. Past it, notices are merged or dropped.
	maxPendingNotices = 256
	maxPendingBytes   = 256 << 10

	maxKeptCapabilities = 4 << 10
)

// Lists says which lists a client wants to hear about.
type Lists struct{ Tools, Prompts, Resources bool }

// Notice is a notification for a client.
type Notice struct {
	Method string
	Params wire.Object

	topic topic // what must still be allowed when it is sent; zero for a list's change
	text  string
}

// Stream collects what one listening client is to be told.
type Stream struct {
	g       *Gateway
	request Request // without the parameters
	subject string
	lists   Lists
	ready   chan struct{}
	revoked func(error) // set for a stream that only stands guard over a call

	// These are guarded by the streams' mu.
	seen    outlook
	topics  map[topic]*feed // nil where the topic is closed to the caller, or its feed has failed
	pending []Notice
	weight  int
	err     error
}

// streams are the open streams of this process, and the feeds that serve them.
type streams struct {
	mu        sync.Mutex
	open      map[*Stream]struct{}
	feeds     map[feedKey]*feed
	feedCount map[string]int // by credential
	reviewing bool
}

// outlook is a digest of each of a caller's lists, at one position of the change log.
type outlook struct {
	position                  int64
	tools, prompts, resources uint64
	private                   []string // connections whose resources the stream must follow itself
}

var outlookSeed = maphash.MakeSeed()

// Listen opens a stream for the caller and endpoint of req. It must be closed.
func (g *Gateway) Listen(ctx context.Context, req *Request, lists Lists) (*Stream, error) {
	if err := g.DB.Feed.CatchUp(ctx); err != nil {
		return nil, err
	}
	position := g.DB.Feed.Position()
	who, err := g.Authenticate(ctx, req.Credential)
	if err != nil {
		return nil, err
	}
	s := &Stream{g: g, subject: who.Subject, lists: lists, ready: make(chan struct{}, 1), request: lasting(req)}
	seen := g.outlookOf(who, &s.request, position)
	s.seen = seen
	g.addStream(s)
	s.followLists(seen.private)
	return s, nil
}

// lasting returns what is worth keeping of a request, and pins no body in memory.
func lasting(req *Request) Request {
	kept := Request{Credential: req.Credential, Connection: req.Connection, Compact: req.Compact, Client: req.Client}
	if kept.Client.Capabilities = nil; len(req.Client.Capabilities) <= maxKeptCapabilities {
		kept.Client.Capabilities = req.Client.Capabilities.Clone()
	}
	return kept
}

// Guard calls revoked, once, if the credential is revoked before release is
// called. A token that merely runs out does not cut its call short.
func (g *Gateway) Guard(credential Credential, revoked func(error)) (release func()) {
	s := &Stream{g: g, request: Request{Credential: credential}, revoked: revoked}
	g.addStream(s)
	return s.Close
}

func (g *Gateway) addStream(s *Stream) {
	all := &g.relay.streams
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.open == nil {
		all.open = map[*Stream]struct{}{}
	}
	all.open[s] = struct{}{}
	if !all.reviewing {
		all.reviewing = true
		go g.reviewStreams()
	}
}

// Close ends the stream and its subscriptions.
func (s *Stream) Close() {
	all := &s.g.relay.streams
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.open, s)
	for t := range s.topics {
		s.drop(t)
	}
}

// Ready signals that Take has something to return.
func (s *Stream) Ready() <-chan struct{} { return s.ready }

// Take returns what has happened since it was last called, less anything that the
// caller has meanwhile lost the right to hear. An error ends the stream.
func (s *Stream) Take(ctx context.Context) ([]Notice, error) {
	s.g.relay.streams.mu.Lock()
	notices, err := s.pending, s.err
	s.pending, s.weight = nil, 0
	s.g.relay.streams.mu.Unlock()
	if err != nil {
		return nil, err
	}
	who, err := s.g.Authenticate(ctx, s.request.Credential)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(notices, func(n Notice) bool { return n.topic != topic{} && !s.mayHear(ctx, who, n) }), nil
}

// tell queues a notice, unless its like is waiting. It reports false if there
// is no room. The caller holds the streams' mu.
func (s *Stream) tell(n Notice, force bool) bool {
	if n.topic.kind != logTopic && slices.ContainsFunc(s.pending, func(p Notice) bool { return p.Method == n.Method && p.text == n.text }) {
		return true
	}
	if !force && (len(s.pending) >= maxPendingNotices || s.weight+len(n.text) > maxPendingBytes) {
		return false
	}
	s.pending, s.weight = append(s.pending, n), s.weight+len(n.text)
	nudge(s.ready)
	return true
}

func (g *Gateway) outlookOf(who *caller.Caller, req *Request, position int64) outlook {
	var tools, prompts, resources maphash.Hash
	var private []string
	for _, h := range []*maphash.Hash{&tools, &prompts, &resources} {
		h.SetSeed(outlookSeed)
	}
	for _, conn := range g.addressed(who, req) {
		if g.mayConnect(who, conn) {
			tools.WriteString(conn.Name)
		}
		for kind, h := range map[policy.Kind]*maphash.Hash{policy.Tool: &tools, policy.Prompt: &prompts} {
			for item := range g.visible(who, conn, kind) {
				h.WriteString(item.Exposed)
				h.WriteString(item.Fingerprint)
			}
		}
		if g.browses(who, conn) {
			resources.WriteString(conn.ID)
			if g.announcesPrivately(conn) {
				private = append(private, conn.Name)
			}
		}
	}
	return outlook{position, tools.Sum64(), prompts.Sum64(), resources.Sum64(), private}
}

// reviewStreams runs for as long as any stream is open.
func (g *Gateway) reviewStreams() {
	all, ctx := &g.relay.streams, context.Background()
	for {
		// If the database cannot be reached, no call goes through either. Streams wait for it.
		_ = g.DB.Feed.CatchUp(ctx)
		moved, began := g.DB.Feed.Moved(), time.Now()
		all.mu.Lock()
		open := slices.Collect(maps.Keys(all.open))
		all.reviewing = open != nil
		all.mu.Unlock()
		if open == nil {
			return
		}
		known := map[audience]outlook{}
		for _, s := range open {
			s.review(ctx, known)
		}
		// However many streams and changes there are, calls keep most of a processor.
		time.Sleep(3 * time.Since(began))
		select {
		case <-moved:
		case <-time.After(reviewInterval):
		}
	}
}

// audience is what streams with the same lists have in common.
type audience struct {
	credential Credential
	connection string
}

// review ends the stream of a revoked caller, and tells any other what has changed for them.
func (s *Stream) review(ctx context.Context, known map[audience]outlook) {
	g, position := s.g, s.g.DB.Feed.Position()
	who, err := g.Authenticate(ctx, s.request.Credential)
	if errors.Is(err, fault.Unauthenticated) {
		s.end(err)
	}
	if err != nil || s.revoked != nil {
		return
	}
	// Only this goroutine writes seen once the stream is open.
	moved := s.seen.position != position
	if moved {
		key := audience{s.request.Credential, s.request.Connection}
		now, ok := known[key]
		if !ok {
			now = g.outlookOf(who, &s.request, position)
			known[key] = now
		}
		s.compare(now)
		s.followLists(now.private)
	}
	s.renew(ctx, who, moved)
}

func (s *Stream) compare(now outlook) {
	s.g.relay.streams.mu.Lock()
	defer s.g.relay.streams.mu.Unlock()
	if s.lists.Tools && !s.request.Compact && now.tools != s.seen.tools {
		s.tell(Notice{Method: toolsListChanged}, true)
	}
	if s.lists.Prompts && now.prompts != s.seen.prompts {
		s.tell(Notice{Method: promptsListChanged}, true)
	}
	if s.lists.Resources && now.resources != s.seen.resources {
		s.tell(Notice{Method: resourcesListChanged}, true)
	}
	s.seen = now
}

func (s *Stream) end(why error) {
	s.Close()
	if s.revoked == nil {
		s.g.relay.streams.mu.Lock()
		s.err = why
		s.g.relay.streams.mu.Unlock()
		nudge(s.ready)
	} else if !errors.Is(why, pairing.ErrExpired) {
		s.revoked(why)
	}
}

// onNotice tells those who can list a connection's resources that they have changed.
// What a server says in one subject's session is for that subject alone.
func (g *Gateway) onNotice(conn *catalog.Connection, session, method string, _ wire.Object) {
	if method != resourcesListChanged {
		return
	}
	all := &g.relay.streams
	all.mu.Lock()
	defer all.mu.Unlock()
	subject := subjectOf(session)
	public := subject == "" || subject == caller.Legate(conn.Org).Subject
	for s := range all.open {
		if s.lists.Resources && (s.request.Connection == "" || s.request.Connection == conn.Name) && (public || subject == s.subject) {
			s.tell(Notice{Method: method, topic: topic{listTopic, conn.Name}, text: conn.Name}, false)
		}
	}
}
