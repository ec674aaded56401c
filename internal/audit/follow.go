package audit

import (
	"context"
	"slices"
	"time"

	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/ledger"
)

// slowAfter is how long a follower waits for a call's outcome before showing it without one.
const slowAfter = 10 * time.Second

// Follower yields the records that are written after it was made, by any process.
type Follower struct {
	service *Service
	query   *query
	chains  map[int64]*pairing
	shown   map[ref]bool // calls that were yielded as unknown
}

// Follow returns a follower of the records that c may see and f matches.
func (s *Service) Follow(ctx context.Context, c *caller.Caller, f Filter) (*Follower, error) {
	q, err := s.confine(ctx, c, f)
	if err != nil {
		return nil, err
	}
	chains, err := s.ledger.Chains(ctx)
	if err != nil {
		return nil, err
	}
	follower := &Follower{service: s, query: q, chains: map[int64]*pairing{}, shown: map[ref]bool{}}
	for _, ch := range chains {
		// Reading the tail finds the calls in flight, whose outcomes are still to come.
		p, err := s.resume(ctx, ch)
		if err != nil {
			return nil, err
		}
		if err := s.ledger.Walk(ctx, p.at, ch.Head, func(b ledger.Batch) error { return p.read(b, func(*Record) error { return nil }) }); err != nil {
			return nil, err
		}
		follower.chains[ch.Number] = p
		for call := range p.waiting {
			follower.shown[call] = true
		}
	}
	return follower, nil
}

// Next returns what has been recorded since it was last called, oldest first,
// without waiting. A call comes when it has ended. One that takes long also
// comes before that, as unknown and under the same id.
func (f *Follower) Next(ctx context.Context, now time.Time) ([]*Record, error) {
	chains, err := f.service.ledger.Chains(ctx)
	if err != nil {
		return nil, err
	}
	var records []*Record
	yield := func(r *Record) error {
		if delete(f.shown, r.ref); f.query.matches(r) {
			records = append(records, f.service.present(r))
		}
		return nil
	}
	for _, ch := range chains {
		p := f.chains[ch.Number]
		if p == nil {
			p = &pairing{at: ledger.Start(ch.Number).ID, waiting: map[ref]*Record{}}
			f.chains[ch.Number] = p
		}
		from := len(records)
		err := f.service.ledger.Walk(ctx, p.at, ch.Head, func(b ledger.Batch) error {
			if len(records)-from >= exportPage {
				return ledger.ErrEnough
			}
			return p.read(b, yield)
		})
		if err != nil {
			return nil, err
		}
		for call, r := range p.waiting {
			if p.at == ch.Head && now.Sub(r.Time) > slowAfter && !f.shown[call] {
				_ = yield(r) // cannot fail
				f.shown[call] = true
			}
		}
	}
	slices.SortFunc(records, func(a, b *Record) int { return a.key().compare(b.key()) })
	return records, nil
}
