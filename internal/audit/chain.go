package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/legate/legate/internal/store"
)

// chain is a row of audit_chains, with the id of its last batch.
type chain struct {
	number, head    int64
	signed, indexed int64
	waiting         string // refs, as appendRefs writes them
	floor           string
}

// hasTail reports whether the chain has records that the index lacks.
func (ch *chain) hasTail() bool { return ch.head > ch.indexed || ch.waiting != "" }

// readChains returns the chains as they stood at one moment, in order.
func readChains(ctx context.Context, q store.Querier, where *store.Where) ([]*chain, error) {
	span := strconv.FormatInt(firstBatch(1), 10)
	chains, err := store.All(ctx, q, func(row store.Row) (*chain, error) {
		ch := &chain{}
		return ch, row.Scan(&ch.number, &ch.signed, &ch.indexed, &ch.waiting, &ch.floor, &ch.head)
	}, `SELECT number, signed, indexed_to, waiting, floor, coalesce((SELECT max(id) FROM audit_batches
		WHERE id >= number * `+span+` AND id < (number + 1) * `+span+`), number * `+span+` - 1)
		FROM audit_chains`+where.String()+` ORDER BY number`, where.Args...)
	if err != nil {
		return nil, fmt.Errorf("read the audit chains: %w", err)
	}
	return chains, nil
}

func readChain(ctx context.Context, q store.Querier, number int64) (*chain, error) {
	chains, err := readChains(ctx, q, new(store.Where).And("number = ?", number))
	if err != nil {
		return nil, err
	}
	if len(chains) == 0 {
		return nil, errDamaged
	}
	return chains[0], nil
}

// stored is a batch as it was read.
type stored struct {
	link
	entries string
}

func scanStored(row store.Row) (b stored, err error) {
	err = row.Scan(&b.ID, &b.Hash, &b.entries)
	return b, err
}

// errEnough ends a walk early.
var errEnough = errors.New("enough")

// walk calls fn for the batches with ids above after and up to last. It reads
// about a megabyte at a time, and holds no connection while fn runs.
func (s *Service) walk(ctx context.Context, after, last int64, fn func(stored) error) error {
	for span := 64; after < last; {
		// Ids are dense, so a range bounds the work whatever plan the database picks.
		from, err := s.firstAfter(ctx, after)
		if err != nil || from > last {
			return err
		}
		after = min(from+int64(span)-1, last)
		page, err := store.All(ctx, s.db, scanStored, `SELECT id, hash, entries FROM audit_batches WHERE id >= $1 AND id <= $2 ORDER BY id`, from, after)
		if err != nil {
			return err
		}
		size := 1
		for _, b := range page {
			if err := fn(b); errors.Is(err, errEnough) {
				return nil
			} else if err != nil {
				return err
			}
			size += len(b.entries)
		}
		span = min(max(len(page)<<20/size, 8), 1024)
	}
	return nil
}

// firstAfter returns the lowest id above after, or math.MaxInt64 if there is none.
func (s *Service) firstAfter(ctx context.Context, after int64) (id int64, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT coalesce(min(id), $1) FROM audit_batches WHERE id > $2`, int64(math.MaxInt64), after).Scan(&id)
	return id, err
}

// fetch returns the entries of those of these batches that exist.
func (s *Service) fetch(ctx context.Context, ids []int64) (map[int64]string, error) {
	batches := make(map[int64]string, len(ids))
	slices.Sort(ids)
	for chunk := range slices.Chunk(slices.Compact(ids), 500) {
		list := make([]string, len(chunk))
		for i, id := range chunk {
			list[i] = strconv.FormatInt(id, 10)
		}
		err := store.Each(ctx, s.db, func(row store.Row) error {
			b, err := scanStored(row)
			batches[b.ID] = b.entries
			return err
		}, `SELECT id, hash, entries FROM audit_batches WHERE id IN (`+strings.Join(list, ",")+`)`)
		if err != nil {
			return nil, err
		}
	}
	return batches, nil
}

// spot is where a record and its outcome are stored.
type spot struct {
	ref     ref
	endedIn int64 // the batch with the outcome; ref's own if there is none apart
}

// records reads the records at these spots. Any that retention has removed is absent.
func (s *Service) records(ctx context.Context, spots []spot) (map[ref]*Record, error) {
	records, ids := make(map[ref]*Record, len(spots)), make([]int64, 0, 2*len(spots))
	wanted := make(map[ref]int64, len(spots))
	for _, at := range spots {
		wanted[at.ref], ids = at.endedIn, append(ids, at.ref.batch, at.endedIn)
	}
	batches, err := s.fetch(ctx, ids)
	if err != nil {
		return nil, err
	}
	for _, id := range slices.Sorted(maps.Keys(batches)) {
		err := eachEntry(id, batches[id], func(e entry) (err error) {
			if _, ok := wanted[e.ref]; ok && e.isRecord() {
				records[e.ref], err = e.record()
			} else if e.tag == tagOutcome {
				var end ending
				if end, err = e.ending(); records[end.call] != nil && wanted[end.call] == id && records[end.call].Outcome == Unknown {
					end.applyTo(records[end.call], id)
				}
			}
			return err
		})
		if err := passDamage(id, err); err != nil {
			return nil, err
		}
	}
	return records, nil
}

// pairing joins the calls of one chain to their outcomes, which come later in it.
type pairing struct {
	at      int64 // the last batch read
	waiting map[ref]*Record
}

// resume returns a pairing that stands where the chain's index ends.
func (s *Service) resume(ctx context.Context, ch *chain) (*pairing, error) {
	var spots []spot
	r := reader{rest: ch.waiting}
	for r.rest != "" {
		call := ref{r.number(), int(r.number())}
		spots = append(spots, spot{call, call.batch})
	}
	waiting, err := s.records(ctx, spots)
	return &pairing{at: ch.indexed, waiting: waiting}, cmp.Or(err, r.err())
}

// refs returns the waiting calls in the form that resume reads.
func (p *pairing) refs() []byte {
	refs := []byte{}
	for _, call := range slices.SortedFunc(maps.Keys(p.waiting), ref.compare) {
		refs = appendNumber(appendNumber(refs, call.batch), int64(call.index))
	}
	return refs
}

// read takes in one batch, and passes on each record that is now whole.
func (p *pairing) read(b stored, whole func(*Record) error) error {
	p.at = b.ID
	return passDamage(b.ID, eachEntry(b.ID, b.entries, func(e entry) error {
		if e.tag == tagOutcome {
			end, err := e.ending()
			r := p.waiting[end.call]
			if err != nil || r == nil {
				return err
			}
			delete(p.waiting, end.call)
			end.applyTo(r, b.ID)
			return whole(r)
		}
		if !e.isRecord() {
			return nil
		}
		r, err := e.record()
		if err != nil {
			return err
		}
		if r.Outcome != Unknown {
			return whole(r)
		}
		p.waiting[e.ref] = r
		return nil
	}))
}

// passDamage lets readers go on past a batch that cannot be read. That is when the rest is needed most.
func passDamage(batch int64, err error) error {
	if !errors.Is(err, errDamaged) {
		return err
	}
	slog.Warn(errDamaged.Error(), "chain", chainOf(batch), "batch", placeOf(batch))
	return nil
}

// eachUnindexed calls fn for every record that the index lacks, in no order.
func (s *Service) eachUnindexed(ctx context.Context, fn func(*Record)) error {
	chains, err := readChains(ctx, s.db, new(store.Where))
	if err != nil {
		return err
	}
	for _, ch := range chains {
		if !ch.hasTail() {
			continue
		}
		p, err := s.resume(ctx, ch)
		if err != nil {
			return err
		}
		err = s.walk(ctx, p.at, ch.head, func(b stored) error {
			return p.read(b, func(r *Record) error { fn(r); return nil })
		})
		if err != nil {
			return err
		}
		for _, r := range p.waiting {
			fn(r)
		}
	}
	return nil
}
