package audit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/legate/legate/internal/store"
)

const (
	pruneChunk  = 64               // rows in one statement, which every call waits for on SQLite
	pruneBudget = 20 * time.Second // of one sweep; the next goes on from there
)

// prune removes what is past retention. It first signs each chain's new floor,
// and then deletes beneath it, so the record verifies at every step.
func (s *Service) prune(ctx context.Context, now time.Time) error {
	retention := time.Duration(s.retention.Load())
	if retention == 0 {
		return nil
	}
	key, err := s.signer(ctx)
	if err == nil {
		err = s.raiseFloors(ctx, key, now.Add(-retention))
	}
	if err == nil {
		err = s.clearBeneathFloors(ctx, key)
	}
	if err != nil {
		return fmt.Errorf("prune the audit record: %w", err)
	}
	return nil
}

// raiseFloors moves floors up to the heads in checkpoints older than cutoff.
// Only signed times count: backdating a record must not get it removed.
func (s *Service) raiseFloors(ctx context.Context, key signer, cutoff time.Time) error {
	chains, err := readChains(ctx, s.db, new(store.Where))
	if err != nil || len(chains) == 0 {
		return err
	}
	floors := map[int64]floor{}
	bottom, _ := key.floorOf(chains[0])
	err = s.walk(ctx, bottom.ID, chains[0].head, func(b stored) error {
		return eachEntry(b.ID, b.entries, func(e entry) error {
			if e.tag != tagCheckpoint {
				return nil
			}
			point := key.open(e.body, typeCheckpoint)
			if point == nil {
				return errDamaged
			}
			if !point.Time.Before(cutoff) {
				return errEnough
			}
			for _, h := range point.Heads {
				if known, ok := floors[h.Chain]; !ok || h.link().ID > known.ID {
					floors[h.Chain] = floor{h.link(), point.Time}
				}
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	return s.saveFloors(ctx, key, chains, floors)
}

// errOvertaken says that another process raised a floor first.
var errOvertaken = errors.New("overtaken")

// saveFloors stores all floors together: chain 0's may remove the checkpoint that another came from.
func (s *Service) saveFloors(ctx context.Context, key signer, chains []*chain, floors map[int64]floor) error {
	statements := map[*chain][]byte{}
	for _, ch := range chains {
		next, ok := floors[ch.number]
		if !ok {
			continue
		}
		old, sound := key.floorOf(ch)
		if !sound {
			return errDamaged
		}
		if next.ID > old.ID {
			statement, err := key.sign(&Checkpoint{Type: typeFloor, Time: next.time, Chains: int64(len(chains)), Heads: []Head{next.head()}})
			if err != nil {
				return err
			}
			statements[ch] = statement
		}
	}
	if len(statements) == 0 {
		return nil
	}
	err := s.db.Write(ctx, func(tx *store.Tx) error {
		for ch, statement := range statements {
			n, err := tx.Exec(ctx, `UPDATE audit_chains SET floor = $1 WHERE number = $2 AND floor = $3`, string(statement), ch.number, ch.floor)
			if err != nil {
				return err
			}
			if n == 0 {
				return errOvertaken
			}
		}
		return nil
	})
	if errors.Is(err, errOvertaken) {
		return nil
	}
	return err
}

func (s *Service) clearBeneathFloors(ctx context.Context, key signer) error {
	chains, err := readChains(ctx, s.db, new(store.Where).And("floor <> ''"))
	if err != nil {
		return err
	}
	until := time.Now().Add(pruneBudget)
	for _, ch := range chains {
		if ch.head < firstBatch(ch.number) {
			continue
		}
		bottom, _ := key.floorOf(ch)
		steps := []func() (int64, error){func() (int64, error) { return s.removeBatches(ctx, ch.number, bottom.ID) }}
		if ch.number == adminChain && !bottom.time.IsZero() {
			steps = append(steps,
				s.remover(ctx, "audit_index", "bucket, newest, segment", allBuckets+" AND newest < $1", bottom.time.UnixMicro()),
				s.remover(ctx, "audit_hours", "org, hour", "hour < $1", bottom.time.Add(-time.Hour).UnixMilli()))
		}
		for _, step := range steps {
			for removed := int64(1); removed > 0 && time.Now().Before(until); {
				began := time.Now()
				if removed, err = step(); err != nil {
					return err
				}
				time.Sleep(time.Since(began)) // leaves calls half of the writer's time
			}
		}
	}
	return nil
}

// removeBatches deletes the first few batches of a chain, up to last.
func (s *Service) removeBatches(ctx context.Context, number, last int64) (int64, error) {
	from, err := s.firstAfter(ctx, start(number).ID)
	if err != nil || from > last {
		return 0, err
	}
	return s.db.Append(ctx, false, `DELETE FROM audit_batches WHERE id >= $1 AND id <= $2`, from, min(from+pruneChunk-1, last))
}

// remover returns a step that deletes a few of the rows that meet a condition.
func (s *Service) remover(ctx context.Context, table, key, condition string, before int64) func() (int64, error) {
	query := fmt.Sprintf(`DELETE FROM %[1]s WHERE (%[2]s) IN (SELECT %[2]s FROM %[1]s WHERE %[3]s LIMIT %[4]d)`, table, key, condition, pruneChunk)
	return func() (int64, error) { return s.db.Append(ctx, false, query, before) }
}
