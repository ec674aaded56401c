package store

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/legate/legate/internal/fault"
)

// SelectNewest is Select ordered by the columns created_at and id, newest first. key reads both back.
func SelectNewest[T any](ctx context.Context, q Querier, p Page, scan func(Row) (T, error), query string, where *Where, key func(T) (time.Time, string)) (List[T], error) {
	after, err := p.After()
	if err != nil {
		return List[T]{}, err
	}
	if after != "" {
		millis, id, _ := strings.Cut(after, " ")
		at, err := strconv.ParseInt(millis, 10, 64)
		if err != nil {
			return List[T]{}, fault.Field("cursor", "the cursor is not one that this list gave out")
		}
		where.And("(created_at, id) < (?, ?)", at, id)
	}
	items, err := All(ctx, q, scan, query+where.String()+" ORDER BY created_at DESC, id DESC LIMIT "+strconv.Itoa(p.Size()+1), where.Args...)
	return Cut(p, items, func(item T) string {
		at, id := key(item)
		return strconv.FormatInt(at.UnixMilli(), 10) + " " + id
	}), err
}
