package store

import (
	"context"
	"database/sql"
)

// maxPrepared bounds the statements kept for Append. Legate has a few dozen.
const maxPrepared = 256

// sqliteWriter hands out SQLite's one write connection in the sync mode asked
// for, which can change only between transactions.
type sqliteWriter struct {
	pool *sql.DB
	turn chan struct{} // guards the connection and the fields below

	// A connection that the pool replaces starts out durable, so this errs only on the safe side.
	durable  bool
	prepared map[string]*sql.Stmt
}

func newSQLiteWriter(pool *sql.DB) *sqliteWriter {
	return &sqliteWriter{pool: pool, turn: make(chan struct{}, 1), durable: true, prepared: map[string]*sql.Stmt{}}
}

// take waits for the connection. Unless it fails, give must follow.
func (w *sqliteWriter) take(ctx context.Context, durable bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case w.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if durable == w.durable {
		return nil
	}
	// This pragma acts when it is prepared, so it is never kept.
	pragma := `PRAGMA synchronous = NORMAL`
	if durable {
		pragma = `PRAGMA synchronous = FULL`
	}
	w.durable = false
	if _, err := w.pool.Exec(pragma); err != nil {
		w.give()
		return err
	}
	w.durable = durable
	return nil
}

func (w *sqliteWriter) give() { <-w.turn }

// exec runs a statement to its end. It takes no context, for which the driver
// would start a goroutine each time; busy_timeout bounds its wait for a lock.
func (w *sqliteWriter) exec(query string, args []any) (int64, error) {
	statement := w.prepared[query]
	if statement == nil {
		if len(w.prepared) == maxPrepared {
			return affected(w.pool.Exec(query, args...))
		}
		var err error
		if statement, err = w.pool.Prepare(query); err != nil {
			return 0, err
		}
		w.prepared[query] = statement
	}
	return affected(statement.Exec(args...))
}
