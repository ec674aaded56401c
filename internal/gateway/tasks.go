package gateway

import (
	"context"

	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/policy"
	"github.com/legate/legate/internal/wire"
)

const (
	// TasksExtension names the modern era's tasks among capabilities.
	TasksExtension = "io.modelcontextprotocol/tasks"
	taskPurpose    = "task"
)

// task is what the id of a task stands for. Sealed for one credential, it is that id.
type task struct {
	Connection string `json:"c"`
	Server     string `json:"s"` // see serverOf
	Tool       string `json:"t"`
	ID         string `json:"i"` // the server's own
}

// serverOf says which server, under which account, a call goes to.
func serverOf(c *call) string {
	return caller.Digest(c.conn.ID + " " + c.conn.Address + " " + c.account)[:16]
}

var errNoSuchTask = wire.Errorf(wire.CodeInvalidParams, "Unknown task: its id was altered, or belongs to another caller or connection")

var errTasksUndeclared = &wire.Error{
	Code: wire.CodeMissingCapability, Message: "The client did not declare the tasks extension",
	Data: wire.Raw(`{"requiredCapabilities":{"extensions":{"` + TasksExtension + `":{}}}}`),
}

// sealTask gives the task that a tool call started an id of Legate's, in either era's form.
func (g *Gateway) sealTask(c *call, result wire.Object) wire.Object {
	own := result.Text("taskId")
	if nested := result.Object("task"); nested != nil {
		own = nested.Text("taskId")
	}
	if own == "" {
		return result
	}
	return renameTask(result, own, wire.Quote(seal(g, taskPurpose, c.caller.Credential, task{c.conn.Name, serverOf(c), c.item.Name, own})))
}

// renameTask replaces a task's id wherever a result, request or notification carries it.
func renameTask(o wire.Object, own string, id wire.Raw) wire.Object {
	if o.Text("taskId") == own {
		o = o.With("taskId", id)
	}
	for _, holder := range []string{"task", "_meta", wire.MetaRelatedTask} {
		if nested := o.Object(holder); nested != nil {
			o = o.With(holder, renameTask(nested, own, id).Raw())
		}
	}
	return o
}

// taskCall starts a call about a task. It is allowed for as long as the caller may see the tool that began it.
func (g *Gateway) taskCall(req *Request, who *caller.Caller, id string) (*call, task) {
	var t task
	known := unseal(g, taskPurpose, who.Credential, id, &t) && (req.Connection == "" || req.Connection == t.Connection)
	c := newCall(req, want{
		kind: policy.Tool, connection: t.Connection, name: t.Tool, missing: errNoSuchTask,
		writes: req.Method == "tasks/update" || req.Method == "tasks/cancel",
	})
	c.params = c.params.With("taskId", wire.Quote(t.ID))
	c.check = func(c *call) error {
		if !known {
			return c.hidden(StepTool, "the task's id was not issued to this caller at this endpoint")
		}
		err := g.checkAccess(c)
		if err == nil && serverOf(c) != t.Server {
			return c.hidden(StepConnection, "the task was started on another server or account")
		}
		return err
	}
	return c, t
}

func (g *Gateway) callTask(ctx context.Context, req *Request) (wire.Object, error) {
	id, err := needText(req, req.Params, "taskId")
	if err != nil {
		return nil, err
	}
	who, err := g.Authenticate(ctx, req.Credential)
	if err != nil {
		return nil, err
	}
	if declared, _ := wire.ParseObject(req.Client.Capabilities); req.Client.Modern && declared.Object("extensions").Get(TasksExtension) == nil {
		return nil, errTasksUndeclared
	}
	relayed := *req
	c, t := g.taskCall(&relayed, who, id)
	if req.Ask != nil {
		relayed.Ask = func(ctx context.Context, method string, params wire.Object) (wire.Object, error) {
			answer, err := req.Ask(ctx, method, renameTask(params, t.ID, wire.Quote(id)))
			return renameTask(answer, id, wire.Quote(t.ID)), err
		}
	}
	result, err := g.send(ctx, c)
	return renameTask(result, t.ID, wire.Quote(id)), err
}
