package audit

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/store"
)

// Change is one administrative act. None of its texts may hold a secret.
type Change struct {
	Action string // noun.verb, such as "user.disable"
	Target string // the id or name of what was changed
	Detail string // a few words on how

	Approval string // the approval request that it concerns, if any
}

// Append records that c made a change, in the transaction that makes it.
func Append(ctx context.Context, tx *store.Tx, c *caller.Caller, change Change) error {
	r := NewRecord(c)
	r.Kind, r.Outcome = KindChange, OK
	r.Action, r.Target, r.Detail, r.Approval = change.Action, change.Target, change.Detail, change.Approval
	if _, err := appendAdmin(ctx, tx, appendRecord(nil, r)); err != nil {
		return fmt.Errorf("record %s: %w", change.Action, err)
	}
	return nil
}

// appendAdmin adds a batch to chain 0. Write transactions are serial, so it cannot fork.
func appendAdmin(ctx context.Context, tx *store.Tx, entries []byte) (link, error) {
	head, err := adminHead(ctx, tx)
	if err != nil {
		return link{}, err
	}
	return insertBatch(ctx, tx, head, entries)
}

func adminHead(ctx context.Context, tx *store.Tx) (link, error) {
	head := start(adminChain)
	err := tx.QueryRowContext(ctx, `SELECT id, hash FROM audit_batches WHERE id < $1 ORDER BY id DESC LIMIT 1`,
		firstBatch(adminChain+1)).Scan(&head.ID, &head.Hash)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return head, err
}

func insertBatch(ctx context.Context, tx *store.Tx, after link, entries []byte) (link, error) {
	next := after.next(entries)
	_, err := tx.Exec(ctx, `INSERT INTO audit_batches (id, hash, entries) VALUES ($1, $2, $3)`, next.ID, next.Hash, entries)
	return next, err
}

// openChain starts the next chain with an empty batch and names it in chain 0,
// so that the chain cannot be removed unnoticed however early its process dies.
func openChain(ctx context.Context, db *store.DB) (head link, err error) {
	err = db.Write(ctx, func(tx *store.Tx) error {
		var number int64
		if err := tx.QueryRowContext(ctx, `SELECT coalesce(max(number), 0) + 1 FROM audit_chains`).Scan(&number); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `INSERT INTO audit_chains (number, signed, indexed_to, waiting, floor) VALUES ($1, $2, $2, '', '')`, number, start(number).ID)
		if err != nil {
			return err
		}
		if head, err = insertBatch(ctx, tx, start(number), []byte{}); err != nil {
			return err
		}
		opening, err := json.Marshal(head)
		if err != nil {
			return err
		}
		_, err = appendAdmin(ctx, tx, newEntry(tagOpening, opening))
		return err
	})
	return head, err
}
