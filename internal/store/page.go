package store

import (
	"context"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/legate/legate/internal/fault"
)

// The sizes of a page.
const (
	DefaultPageSize = 50
	MaxPageSize     = 1000
)

// Page asks for part of a list.
type Page struct {
	Cursor string // a List's Next, or empty for the start
	Limit  int    // zero means DefaultPageSize
}

// List is one page of a list.
type List[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitempty"` // empty on the last page
}

// Size returns how many items the page may hold.
func (p Page) Size() int {
	if p.Limit <= 0 {
		return DefaultPageSize
	}
	return min(p.Limit, MaxPageSize)
}

// After returns the sort key that the page follows, which is empty at the start.
func (p Page) After() (string, error) {
	key, err := base64.RawURLEncoding.DecodeString(p.Cursor)
	if err != nil || !utf8.Valid(key) || slices.Contains(key, 0) {
		return "", fault.Field("cursor", "the cursor is not one that this list gave out")
	}
	return string(key), nil
}

// Cut makes a List of items in key order, of which one more than the page's size were fetched.
func Cut[T any](p Page, items []T, key func(T) string) List[T] {
	if len(items) <= p.Size() {
		return List[T]{Items: items}
	}
	items = items[:p.Size()]
	return List[T]{Items: items, Next: base64.RawURLEncoding.EncodeToString([]byte(key(items[len(items)-1])))}
}

// Select returns one page of "query where", ordered by a unique text column that key reads back.
func Select[T any](ctx context.Context, q Querier, p Page, scan func(Row) (T, error), query string, where *Where, column string, key func(T) string) (List[T], error) {
	after, err := p.After()
	if err != nil {
		return List[T]{}, err
	}
	if after != "" {
		where.And(column+" > ?", after)
	}
	items, err := All(ctx, q, scan, query+where.String()+" ORDER BY "+column+" LIMIT "+strconv.Itoa(p.Size()+1), where.Args...)
	return Cut(p, items, key), err
}

// Slice returns one page of items held in memory, ordered by their unique keys.
func Slice[T any](p Page, items []T, key func(T) string) (List[T], error) {
	after, err := p.After()
	if err != nil {
		return List[T]{}, err
	}
	// Keep only the smallest keys, so that a page of a long list costs no full sort.
	keys, kept := make([]string, 0, p.Size()+2), make([]T, 0, p.Size()+2)
	for _, item := range items {
		k := key(item)
		if k <= after || len(keys) > p.Size() && k > keys[p.Size()] {
			continue
		}
		i, _ := slices.BinarySearchFunc(keys, k, strings.Compare)
		n := min(len(keys)+1, p.Size()+1)
		keys, kept = slices.Insert(keys, i, k)[:n], slices.Insert(kept, i, item)[:n]
	}
	return Cut(p, kept, key), nil
}
