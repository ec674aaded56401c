package workspace

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/legate/legate/verify"
)

// effect is what a tool does to the world.
type effect int

const (
	reads effect = iota
	writes
	sends // a client receives something
)

func describe(name string, e effect, description string) *mcp.Tool {
	return &mcp.Tool{Name: name, Description: description, Annotations: &mcp.ToolAnnotations{
		ReadOnlyHint: e == reads, DestructiveHint: new(false), OpenWorldHint: new(e == sends),
	}}
}

type toolbox struct {
	server *mcp.Server
	db     *sql.DB
}

// call is one tool call: a transaction within the caller's space.
type call struct {
	ctx   context.Context
	tx    *sql.Tx
	who   *verify.Identity
	space string
}

// add registers a tool. Its error, worded for a model, undoes all that it did.
//
// No tool declares an output schema, which leaves Legate free to give an
// approval's status as structured content.
func add[In, Out any](t toolbox, name string, e effect, description string, handle func(*call, In) (Out, error)) {
	mcp.AddTool(t.server, describe(name, e, description), func(ctx context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
		tx, err := t.db.BeginTx(ctx, nil)
		if err != nil {
			return nil, nil, err
		}
		defer tx.Rollback() //nolint:errcheck // does nothing after a commit
		c := &call{ctx: ctx, tx: tx, who: verify.IdentityFrom(ctx)}
		if err := c.enter(); err != nil {
			return nil, nil, err
		}
		out, err := handle(c, in)
		if err != nil {
			return nil, nil, err
		}
		return nil, out, tx.Commit()
	})
}

// enter finds the caller's space, and fills a new one with the samples.
func (c *call) enter() error {
	switch {
	case c.who.Team != "":
		c.space = c.who.Team
	case len(c.who.Teams) == 0:
		c.space = c.who.Subject
	default:
		return errors.New("this credential covers several teams: call legate_team_list, and give one as teamId")
	}
	_, err := c.insert(`INSERT INTO spaces (id) VALUES (?) ON CONFLICT DO NOTHING RETURNING rowid`, c.space)
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	if err != nil {
		return err
	}
	return c.exec(samples, c.space)
}

func (c *call) exec(query string, args ...any) error {
	_, err := c.tx.ExecContext(c.ctx, query, args...)
	return err
}

// insert runs a statement that returns the new row's id.
func (c *call) insert(query string, args ...any) (id int64, err error) {
	err = c.tx.QueryRowContext(c.ctx, query, args...).Scan(&id)
	return id, err
}

// record is a pointer to a struct that says where the columns of its query go.
type record[T any] interface {
	*T
	columns() []any
}

func all[T any, P record[T]](c *call, query string, args ...any) ([]T, error) {
	rows, err := c.tx.QueryContext(c.ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close() //nolint:errcheck // Err reports the same
	items := []T{}
	for rows.Next() {
		var item T
		if err := rows.Scan(P(&item).columns()...); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, rows.Err()
}

// one returns the row for a query of the space (?1) and an id (?2). What another space holds does not exist.
func one[T any, P record[T]](c *call, what, query string, id int64) (item T, err error) {
	err = c.tx.QueryRowContext(c.ctx, query, c.space, id).Scan(P(&item).columns()...)
	if errors.Is(err, sql.ErrNoRows) {
		err = fmt.Errorf("there is no %s %d here", what, id)
	}
	return item, err
}

const pageSize = 50

// paging is the part of a list's input that chooses a page.
type paging struct {
	Offset int `json:"offset,omitempty" jsonschema:"the nextOffset of the page before"`
}

type page[T any] struct {
	Items      []T `json:"items"`
	NextOffset int `json:"nextOffset,omitempty"`
}

func pageOf[T any, P record[T]](c *call, p paging, query string, args ...any) (page[T], error) {
	offset := max(p.Offset, 0)
	items, err := all[T, P](c, fmt.Sprintf("%s LIMIT %d OFFSET %d", query, pageSize+1, offset), args...)
	if len(items) > pageSize {
		return page[T]{items[:pageSize], offset + pageSize}, err
	}
	return page[T]{Items: items}, err
}

// list is a slice kept in one column as JSON.
type list[T any] []T

func (l *list[T]) Scan(src any) error { return json.Unmarshal(fmt.Append(nil, src), l) }

func (l list[T]) Value() (driver.Value, error) {
	text, err := json.Marshal(append([]T{}, l...))
	return string(text), err
}

// byline says who wrote something: the person, and the agent that acted for them.
type byline struct {
	Author string `json:"author,omitempty"`
	Agent  string `json:"agent,omitempty"`
}

// The most characters in a line and in a longer text.
const (
	maxLine = 200
	maxText = 100_000
)

func required(name, value string, limit int) error {
	if strings.TrimSpace(value) == "" {
		return fmt.Errorf("%s must not be empty", name)
	}
	return optional(name, value, limit)
}

func optional(name, value string, limit int) error {
	if utf8.RuneCountInString(value) > limit {
		return fmt.Errorf("%s is longer than %d characters", name, limit)
	}
	return nil
}
