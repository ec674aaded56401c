package workspace

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

func (t toolbox) addBoards() {
	add(t, "board_list", reads, "List the boards. One that mirrors another tracker may be read-only.", listBoards)
	add(t, "board_create", writes, "Create a board.", createBoard)
	add(t, "task_list", reads, "List tasks, from every board unless one is named. Each says where it comes from.", listTasks)
	add(t, "task_get", reads, "Read a task with its comments and checklist.", getTask)
	add(t, "task_create", writes, "Create a task on a board.", createTask)
	add(t, "task_update", writes, "Change a task's title, description or labels.", updateTask)
	add(t, "task_move", writes, "Move a task to another status, another board or both.", moveTask)
	add(t, "task_comment", writes, "Comment on a task.", commentOnTask)
	add(t, "task_checklist_add", writes, "Add an item to a task's checklist.", addChecklistItem)
	add(t, "task_checklist_check", writes, "Tick or untick an item of a task's checklist.", checkChecklistItem)
}

type board struct {
	ID       int64  `json:"id"`
	Name     string `json:"name"`
	Origin   string `json:"origin"`
	ReadOnly bool   `json:"readOnly"`
}

const selectBoards = `SELECT id, name, origin, read_only FROM boards WHERE space = ?1`

func (b *board) columns() []any { return []any{&b.ID, &b.Name, &b.Origin, &b.ReadOnly} }

func listBoards(c *call, in paging) (page[board], error) {
	return pageOf[board](c, in, selectBoards+` ORDER BY id`, c.space)
}

type newBoard struct {
	Name string `json:"name"`
}

func createBoard(c *call, in newBoard) (board, error) {
	if err := required("name", in.Name, maxLine); err != nil {
		return board{}, err
	}
	id, err := c.insert(`INSERT INTO boards (space, name) VALUES (?, ?) RETURNING id`, c.space, in.Name)
	if err != nil {
		return board{}, err
	}
	return c.writableBoard(id)
}

func (c *call) writableBoard(id int64) (board, error) {
	b, err := one[board](c, "board", selectBoards+` AND id = ?2`, id)
	if err == nil && b.ReadOnly {
		err = fmt.Errorf("the board %q is a read-only mirror: its tasks belong to %s and can be changed only there, so retrying will not help", b.Name, b.Origin)
	}
	return b, err
}

type task struct {
	ID          int64        `json:"id"`
	BoardID     int64        `json:"boardId"`
	Origin      string       `json:"origin"`
	OriginKey   string       `json:"originKey,omitempty"`
	Title       string       `json:"title"`
	Description string       `json:"description,omitempty"`
	Status      string       `json:"status"`
	Labels      list[string] `json:"labels"`
	byline
	Comments  []comment       `json:"comments,omitempty"`
	Checklist []checklistItem `json:"checklist,omitempty"`
}

const selectTasks = `SELECT t.id, board, origin, origin_key, title, description, status, labels, author, agent
	FROM tasks t JOIN boards b ON b.id = board WHERE space = ?1`

func (t *task) columns() []any {
	return []any{&t.ID, &t.BoardID, &t.Origin, &t.OriginKey, &t.Title, &t.Description, &t.Status, &t.Labels, &t.Author, &t.Agent}
}

func (t *task) check() error {
	const maxLabels = 20
	if statuses := []string{"todo", "doing", "done"}; !slices.Contains(statuses, t.Status) {
		return fmt.Errorf("status must be one of: %s", strings.Join(statuses, ", "))
	}
	if t.Labels = slices.Compact(slices.Sorted(slices.Values(t.Labels))); len(t.Labels) > maxLabels {
		return fmt.Errorf("a task has at most %d labels", maxLabels)
	}
	for _, label := range t.Labels {
		if err := required("a label", label, maxLine); err != nil {
			return err
		}
	}
	return cmp.Or(required("title", t.Title, maxLine), optional("description", t.Description, maxText))
}

type comment struct {
	Text string `json:"text"`
	byline
	At string `json:"at"`
}

func (c *comment) columns() []any { return []any{&c.Text, &c.Author, &c.Agent, &c.At} }

type checklistItem struct {
	ID   int64  `json:"id"`
	Text string `json:"text"`
	Done bool   `json:"done"`
}

func (i *checklistItem) columns() []any { return []any{&i.ID, &i.Text, &i.Done} }

type taskFilter struct {
	BoardID int64  `json:"boardId,omitempty"`
	Status  string `json:"status,omitempty" jsonschema:"todo, doing or done"`
	Label   string `json:"label,omitempty"`
	Query   string `json:"query,omitempty" jsonschema:"part of the title"`
	paging
}

func listTasks(c *call, in taskFilter) (page[task], error) {
	return pageOf[task](c, in.paging, selectTasks+` AND ?2 IN (0, board) AND ?3 IN ('', status)
		AND (?4 = '' OR ?4 IN (SELECT value FROM json_each(labels))) AND instr(lower(title), lower(?5)) ORDER BY t.id`,
		c.space, in.BoardID, in.Status, in.Label, in.Query)
}

// taskRef names a task in a tool's input.
type taskRef struct {
	TaskID int64 `json:"taskId"`
}

func getTask(c *call, in taskRef) (task, error) {
	t, err := one[task](c, "task", selectTasks+` AND t.id = ?2`, in.TaskID)
	if err != nil {
		return t, err
	}
	if t.Comments, err = all[comment](c, `SELECT text, author, agent, at FROM comments WHERE task = ? ORDER BY id`, t.ID); err != nil {
		return t, err
	}
	t.Checklist, err = all[checklistItem](c, `SELECT id, text, done FROM checklist WHERE task = ? ORDER BY id`, t.ID)
	return t, err
}

type newTask struct {
	BoardID     int64    `json:"boardId"`
	Title       string   `json:"title"`
	Description string   `json:"description,omitempty"`
	Labels      []string `json:"labels,omitempty"`
}

func createTask(c *call, in newTask) (task, error) {
	t := task{Title: in.Title, Description: in.Description, Labels: in.Labels, Status: "todo"}
	_, err := c.writableBoard(in.BoardID)
	if err = cmp.Or(err, t.check()); err != nil {
		return t, err
	}
	id, err := c.insert(`INSERT INTO tasks (board, title, description, labels, author, agent) VALUES (?, ?, ?, ?, ?, ?) RETURNING id`,
		in.BoardID, t.Title, t.Description, t.Labels, c.who.Subject, c.who.Actor.Subject)
	if err != nil {
		return t, err
	}
	return getTask(c, taskRef{id})
}

// changeTask is the one way to write to a task, so that none on a read-only board is ever changed.
func (c *call) changeTask(ref taskRef, change func(*task) error) (task, error) {
	t, err := getTask(c, ref)
	if err != nil {
		return t, err
	}
	if _, err := c.writableBoard(t.BoardID); err != nil {
		return t, err
	}
	if err := cmp.Or(change(&t), t.check()); err != nil {
		return t, err
	}
	err = c.exec(`UPDATE tasks SET board = ?, title = ?, description = ?, status = ?, labels = ? WHERE id = ?`,
		t.BoardID, t.Title, t.Description, t.Status, t.Labels, t.ID)
	if err != nil {
		return t, err
	}
	return getTask(c, ref)
}

type taskChange struct {
	taskRef
	Title       *string  `json:"title,omitempty"`
	Description *string  `json:"description,omitempty"`
	Labels      []string `json:"labels,omitempty" jsonschema:"replaces all of its labels"`
}

func updateTask(c *call, in taskChange) (task, error) {
	return c.changeTask(in.taskRef, func(t *task) error {
		t.Title, t.Description = *cmp.Or(in.Title, &t.Title), *cmp.Or(in.Description, &t.Description)
		if in.Labels != nil {
			t.Labels = in.Labels
		}
		return nil
	})
}

type taskMove struct {
	taskRef
	Status  string `json:"status,omitempty" jsonschema:"todo, doing or done"`
	BoardID int64  `json:"boardId,omitempty"`
}

func moveTask(c *call, in taskMove) (task, error) {
	return c.changeTask(in.taskRef, func(t *task) error {
		t.Status, t.BoardID = cmp.Or(in.Status, t.Status), cmp.Or(in.BoardID, t.BoardID)
		_, err := c.writableBoard(t.BoardID)
		return err
	})
}

type taskText struct {
	taskRef
	Text string `json:"text"`
}

func commentOnTask(c *call, in taskText) (task, error) {
	return c.changeTask(in.taskRef, func(t *task) error {
		if err := required("text", in.Text, maxText); err != nil {
			return err
		}
		return c.exec(`INSERT INTO comments (task, text, author, agent) VALUES (?, ?, ?, ?)`, t.ID, in.Text, c.who.Subject, c.who.Actor.Subject)
	})
}

func addChecklistItem(c *call, in taskText) (task, error) {
	return c.changeTask(in.taskRef, func(t *task) error {
		if err := required("text", in.Text, maxLine); err != nil {
			return err
		}
		return c.exec(`INSERT INTO checklist (task, text) VALUES (?, ?)`, t.ID, in.Text)
	})
}

type checklistTick struct {
	taskRef
	ItemID int64 `json:"itemId"`
	Done   bool  `json:"done"`
}

func checkChecklistItem(c *call, in checklistTick) (task, error) {
	return c.changeTask(in.taskRef, func(t *task) error {
		if !slices.ContainsFunc(t.Checklist, func(item checklistItem) bool { return item.ID == in.ItemID }) {
			return fmt.Errorf("the checklist of task %d has no item %d", t.ID, in.ItemID)
		}
		return c.exec(`UPDATE checklist SET done = ? WHERE id = ?`, in.Done, in.ItemID)
	})
}
