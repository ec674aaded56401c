package gateway

import (
	"context"
	"strconv"
	"time"

	"github.com/legate/legate/internal/upstream"
	"github.com/legate/legate/internal/wire"
)

// The two eras' tasks have little in common, and most clients know neither. For
// such a client Legate takes the task itself, and the call ends with its result.
const (
	taskPatience = time.Hour
	usualPoll    = time.Second
	fastestPoll  = 50 * time.Millisecond
	slowestPoll  = 5 * time.Second
)

// offerTask lets the server answer req with a task that the client could not
// take, and reports whether it did.
func offerTask(c *call, l *link, req *upstream.Request) bool {
	if !c.isTool() {
		return false
	}
	if c.item.TaskOnly && c.Params.Get("task") == nil && l.info().Era != wire.Modern {
		req.Params = req.Params.With("task", wire.Raw("{}"))
		return true
	}
	if c.Client.Modern {
		return false
	}
	if info := l.info(); info.Era != wire.Modern || info.Capabilities.Object("extensions").Get(TasksExtension) == nil {
		return false
	}
	declared, _ := wire.ParseObject(req.Capabilities)
	req.Capabilities = declared.With("extensions", declared.Object("extensions").With(TasksExtension, wire.Raw("{}")).Raw()).Raw()
	return true
}

// heldTask is a task that Legate follows for a call.
type heldTask struct {
	g        *Gateway
	c        *call
	client   *upstream.Client
	request  Request // for the requests about it
	id       wire.Raw
	legacy   bool
	answered map[string]bool // keys of inputRequests
}

// awaitTask returns the outcome of the task that first announces, or first if it is an ordinary result.
func (g *Gateway) awaitTask(ctx context.Context, c *call, l *link, sent *upstream.Request, first wire.Object) (wire.Object, error) {
	t := &heldTask{g: g, c: c, client: l.client, request: *c.Request, answered: map[string]bool{}}
	if first.Text("resultType") == "task" {
		t.id = first.Get("taskId")
	} else if sent.Params.Get("task") != nil {
		t.id, t.legacy = first.Object("task").Get("taskId"), true
	}
	if t.id == nil {
		return first, nil
	}
	t.request.Client.Capabilities = sent.Capabilities
	if c.Ask != nil {
		t.request.Ask = func(ctx context.Context, method string, params wire.Object) (wire.Object, error) {
			answer, err := c.Ask(ctx, method, withRelatedTask(params, nil))
			return withRelatedTask(answer, params.Object("_meta").Get(wire.MetaRelatedTask)), err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, taskPatience)
	defer cancel()
	defer g.Guard(c.Credential, func(error) { cancel() })()
	result, err := t.follow(ctx)
	if err != nil {
		// If the task has ended by itself, the server refuses this.
		farewell, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_, _ = t.do(farewell, "tasks/cancel", nil)
	}
	return result, err
}

func (t *heldTask) follow(ctx context.Context) (wire.Object, error) {
	for polls := 1; ; polls++ {
		state, err := t.do(ctx, "tasks/get", nil)
		switch status := state.Text("status"); {
		case err != nil:
			return nil, err
		case status == "working":
		case t.legacy:
			// This also carries the task's questions, and waits for its end.
			result, err := t.do(ctx, "tasks/result", nil)
			return withRelatedTask(result, nil), err
		case status == "input_required":
			if err := t.answer(ctx, state); err != nil {
				return nil, err
			}
		case status == "completed" && state.Object("result") != nil:
			return state.Object("result"), nil
		default:
			return nil, taskError(state)
		}
		if token := t.c.Params.Object("_meta").Get(wire.MetaProgressToken); token != nil && t.c.Notify != nil {
			t.c.Notify("notifications/progress", wire.Object{}.
				With(wire.MetaProgressToken, token).With("progress", wire.Raw(strconv.Itoa(polls))).With("message", wire.Quote(state.Text("statusMessage"))))
		}
		pause(ctx, pollInterval(state), nil) // If ctx has ended, the next request says so.
	}
}

// do makes a request about the task, with proofs of its own.
func (t *heldTask) do(ctx context.Context, method string, params wire.Object) (wire.Object, error) {
	request := t.request
	request.Method = method
	about := &call{Request: &request, want: t.c.want, decision: t.c.decision, params: params.With("taskId", t.id)}
	about.args = nil
	req, err := t.g.upstreamRequest(ctx, about)
	if err != nil {
		return nil, err
	}
	return t.client.Do(ctx, req)
}

// answer puts a modern task's new questions to the client.
func (t *heldTask) answer(ctx context.Context, state wire.Object) error {
	if !t.c.conn.Sampling && asksForSampling(state) {
		return wire.Errorf(codeRefused, "%s", samplingOff(t.c).words)
	}
	for _, entry := range state.Object("inputRequests") {
		if t.answered[entry.Name] {
			continue
		}
		if t.c.Ask == nil {
			return wire.Errorf(wire.CodeInternal, "The server needs input, and the client did not declare, in a session, that it can be asked")
		}
		question, _ := wire.ParseObject(entry.Value)
		answer, err := t.c.Ask(ctx, question.Text("method"), question.Object("params"))
		if err != nil {
			return err
		}
		t.answered[entry.Name] = true
		if _, err := t.do(ctx, "tasks/update", wire.Object{}.With("inputResponses", wire.Object{}.With(entry.Name, answer.Raw()).Raw())); err != nil {
			return err
		}
	}
	return nil
}

func taskError(state wire.Object) *wire.Error {
	failure := state.Object("error")
	if code, err := strconv.Atoi(string(failure.Get("code"))); err == nil {
		return &wire.Error{Code: code, Message: failure.Text("message"), Data: failure.Get("data")}
	}
	return wire.Errorf(wire.CodeInternal, "The server's task ended as %.32q, with no result", state.Text("status"))
}

func pollInterval(state wire.Object) time.Duration {
	for _, name := range []string{"pollIntervalMs", "pollInterval"} {
		if interval, err := time.ParseDuration(string(state.Get(name)) + "ms"); err == nil {
			return min(max(interval, fastestPoll), slowestPoll)
		}
	}
	return usualPoll
}

// withRelatedTask sets, or for nil removes, a legacy message's mark of the task that it belongs to.
func withRelatedTask(o wire.Object, mark wire.Raw) wire.Object {
	if meta := o.Object("_meta").With(wire.MetaRelatedTask, mark); len(meta) > 0 {
		return o.With("_meta", meta.Raw())
	}
	return o.Without("_meta")
}
