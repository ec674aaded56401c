package audit

import (
	"errors"
	"testing"

	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/store"
	"github.com/legate/legate/internal/store/storetest"
)

func TestCommitChecksThePosition(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		ctx, c, l := t.Context(), caller.Operator("o"), New(Deps{DB: db}).Log
		err := db.Write(ctx, func(tx *store.Tx) error {
			return errors.Join(Append(ctx, tx, c, Change{Action: "a.b"}), tx.Changed(ctx, "k", "id"))
		})
		if err != nil {
			t.Fatal(err)
		}
		r := NewRecord(c)
		if err := l.Commit(ctx, r, 0, false); !errors.Is(err, store.ErrStale) {
			t.Fatal(err)
		}
		if err := l.Commit(ctx, r, 1, false); err != nil {
			t.Fatal(err)
		}
		l.Finish(r, OK, 5)
		if _, err := l.close(ctx); err != nil {
			t.Fatal(err)
		}
	})
}
