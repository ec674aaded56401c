package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/fault"
	"github.com/legate/legate/internal/store"
)

// Report is what Verify found. Records and Unsigned count the caller's
// organization; for the operator, all of them.
type Report struct {
	OK           bool      `json:"ok"`
	Records      int64     `json:"records"`
	Unsigned     int64     `json:"unsigned" doc:"Records newer than the last checkpoint."`
	Chains       int       `json:"chains"`
	Checkpoints  int64     `json:"checkpoints"`
	SignedFrom   time.Time `json:"signedFrom,omitzero" doc:"The time of the oldest checkpoint."`
	SignedAt     time.Time `json:"signedAt,omitzero" doc:"The time of the newest checkpoint."`
	PrunedBefore time.Time `json:"prunedBefore,omitzero" doc:"Retention has removed what is older."`
	Problems     []string  `json:"problems" doc:"The first hundred."`
}

const maxProblems = 100

// VerifyOptions are the optional inputs of Verify.
type VerifyOptions struct {
	Checkpoint *Checkpoint             // one that was exported earlier
	Progress   func(done, total int64) // in batches, called often
}

// verifier is one pass over the record. Its memory grows only with the number of chains.
type verifier struct {
	*Service
	key    signer
	org    string // whose records to count; empty for everyone's
	states map[int64]*chainState
	report Report

	required    int64 // how many chains have been looked for
	done, total int64
	progress    func(done, total int64)
}

// chainState is a chain as it stood at the start, and what chain 0 has said of it since.
type chainState struct {
	*chain
	floor   floor
	vouched int64 // the last batch that a checkpoint names
	sealed  *mark // where the last seal left its index
}

// Verify checks every hash, signature and piece of the index. It runs beside
// calls, and covers what was recorded when it began. The error is only for a
// check that could not be made; what is wrong with the record is in the report.
func (s *Service) Verify(ctx context.Context, c *caller.Caller, opts VerifyOptions) (*Report, error) {
	if err := c.RequireAdmin("verify the audit record"); err != nil {
		return nil, err
	}
	if !s.verifying.TryLock() {
		return nil, fault.TooMany.Errorf("the record is being verified already; try again when that has finished")
	}
	defer s.verifying.Unlock()
	key, err := s.signer(ctx)
	if err != nil {
		return nil, err
	}
	v := &verifier{Service: s, key: key, states: map[int64]*chainState{}, progress: opts.Progress, report: Report{Problems: []string{}}}
	if !c.IsOperator() {
		v.org = c.Org
	}
	if err := v.run(ctx, opts.Checkpoint); err != nil {
		return nil, fmt.Errorf("verify the audit record: %w", err)
	}
	v.report.OK = len(v.report.Problems) == 0
	return &v.report, nil
}

func (v *verifier) problem(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); len(v.report.Problems) < maxProblems && !slices.Contains(v.report.Problems, text) {
		v.report.Problems = append(v.report.Problems, text)
	}
}

func (v *verifier) run(ctx context.Context, exported *Checkpoint) error {
	chains, err := readChains(ctx, v.db, new(store.Where))
	if err != nil {
		return err
	}
	for _, ch := range chains {
		bottom, sound := v.key.floorOf(ch)
		if !sound {
			v.problem("chain %d: the statement of what retention removed is not rightly signed", ch.number)
		}
		v.states[ch.number] = &chainState{chain: ch, floor: bottom, vouched: bottom.ID}
		v.total += max(ch.head-bottom.ID, 0)
	}
	v.requireChains(1)
	if v.report.Chains = len(chains); len(chains) > 0 {
		v.requireChains(chains[len(chains)-1].number + 1)
	}
	for _, ch := range chains { // chain 0 comes first, and says what to expect of the others
		if err := v.checkChain(ctx, v.states[ch.number]); err != nil {
			return err
		}
	}
	if admin := v.states[adminChain]; admin != nil {
		v.report.PrunedBefore = admin.floor.time
	}
	if err := v.checkStrays(ctx); err != nil || exported == nil {
		return err
	}
	return v.checkExported(ctx, exported)
}

// requireChains notes each of the first n chains that is not there.
func (v *verifier) requireChains(n int64) {
	for ; v.required < n && len(v.report.Problems) < maxProblems; v.required++ {
		if v.states[v.required] == nil {
			v.problem("chain %d is missing", v.required)
		}
	}
}

// checkStrays finds batches beyond the last chain, which are left when only its row is removed.
func (v *verifier) checkStrays(ctx context.Context) error {
	strays, err := store.All(ctx, v.db, store.Value[int64], `SELECT id FROM audit_batches
		WHERE id >= (SELECT coalesce(max(number), -1) + 1 FROM audit_chains) * $1 ORDER BY id LIMIT 1`, firstBatch(1))
	for _, id := range strays {
		v.problem("chain %d is missing", chainOf(id))
	}
	return err
}

func (v *verifier) checkExported(ctx context.Context, point *Checkpoint) error {
	switch admin := v.states[adminChain]; {
	case !v.key.signed(point, typeCheckpoint):
		v.problem("the exported checkpoint was not signed by this deployment's key: it was altered, is another deployment's, or the key was replaced")
		return nil
	case admin != nil && point.Heads[0].link().ID < admin.floor.ID:
		v.problem("the exported checkpoint is older than what retention has kept, so it proves nothing: use a newer one")
		return nil
	}
	return v.checkHeads(ctx, point, "the exported checkpoint")
}

// pruned reports whether retention, which may be running, has removed a batch.
func (v *verifier) pruned(ctx context.Context, state *chainState, id int64) (bool, error) {
	if id > state.floor.ID {
		ch, err := readChain(ctx, v.db, state.number)
		if err != nil {
			return false, err
		}
		if bottom, _ := v.key.floorOf(ch); bottom.ID > state.floor.ID {
			state.floor = bottom
		}
	}
	return id <= state.floor.ID, nil
}

func (v *verifier) checkChain(ctx context.Context, state *chainState) error {
	previous := state.floor.link
	err := v.walk(ctx, previous.ID, state.head, func(b stored) error {
		if err := v.checkLink(ctx, state, previous, b); err != nil {
			return err
		}
		previous = b.link
		if v.done++; v.progress != nil {
			v.progress(v.done, v.total)
		}
		err := eachEntry(b.ID, b.entries, func(e entry) error { return v.checkEntry(ctx, state, e) })
		if errors.Is(err, errDamaged) {
			v.problem("chain %d, batch %d: its records cannot be read", state.number, placeOf(b.ID))
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	// The row knows how far the chain was signed and indexed, and a chain of calls is opened with a batch.
	last := max(state.signed, state.indexed)
	if state.number != adminChain {
		last = max(last, firstBatch(state.number))
	}
	if last > previous.ID {
		if err := v.noteAbsent(ctx, state, last, "its own row"); err != nil {
			return err
		}
	}
	v.checkMark(state, state.mark())
	return nil
}

func (v *verifier) checkLink(ctx context.Context, state *chainState, previous link, b stored) error {
	if b.ID != previous.ID+1 {
		gone, err := v.pruned(ctx, state, b.ID-1)
		if err == nil && !gone {
			v.problem("chain %d: records were removed (batches %d to %d are missing)", state.number, placeOf(previous.ID+1), placeOf(b.ID-1))
		}
		if err != nil || state.floor.ID != b.ID-1 {
			return err
		}
		previous = state.floor.link
	}
	if !bytes.Equal(previous.next([]byte(b.entries)).Hash, b.Hash) {
		v.problem("chain %d, batch %d: records were edited or reordered (the hash does not match)", state.number, placeOf(b.ID))
	}
	return nil
}

// noteAbsent reports a batch that is not there although source names it.
func (v *verifier) noteAbsent(ctx context.Context, state *chainState, id int64, source string) error {
	gone, err := v.pruned(ctx, state, id)
	switch {
	case err != nil || gone:
	case state.head < firstBatch(state.number):
		v.problem("chain %d is missing", state.number)
	case id > state.head:
		v.problem("chain %d: its tail was cut (it ends at batch %d, but %s names batch %d)", state.number, placeOf(state.head), source, placeOf(id))
	}
	return err
}

func (v *verifier) checkEntry(ctx context.Context, state *chainState, e entry) error {
	switch {
	case e.isRecord():
		r := reader{rest: e.body}
		if _, _, org := r.number(), r.number(), r.text(); v.org == "" || org == v.org {
			if v.report.Records++; e.ref.batch > state.vouched {
				v.report.Unsigned++
			}
		}
	case e.tag == tagOutcome:
	case state.number != adminChain:
		return errDamaged
	case e.tag == tagOpening:
		var first link
		if json.Unmarshal([]byte(e.body), &first) != nil {
			return errDamaged
		}
		return v.checkPin(ctx, first, "its opening")
	case e.tag == tagCheckpoint:
		return v.checkCheckpoint(ctx, e)
	case e.tag == tagSeal:
		return v.checkSeal(ctx, state, e)
	default:
		return errDamaged
	}
	return nil
}

func (v *verifier) checkCheckpoint(ctx context.Context, e entry) error {
	point := v.key.open(e.body, typeCheckpoint)
	if point == nil || point.Heads[0].link().ID != e.ref.batch-1 {
		v.problem("chain 0, batch %d: the checkpoint is not rightly signed", e.ref.batch)
		return nil
	}
	if v.report.Checkpoints++; v.report.SignedFrom.IsZero() {
		v.report.SignedFrom = point.Time
	}
	v.report.SignedAt, v.report.Unsigned = point.Time, 0 // so far only chain 0 has been counted
	return v.checkHeads(ctx, point, "a signed checkpoint")
}

func (v *verifier) checkHeads(ctx context.Context, point *Checkpoint, source string) error {
	v.requireChains(point.Chains)
	for _, h := range point.Heads {
		if state := v.states[h.Chain]; state != nil {
			state.vouched = max(state.vouched, h.link().ID)
		}
		if err := v.checkPin(ctx, h.link(), source); err != nil {
			return err
		}
	}
	return nil
}

// checkPin holds a batch to the hash that source gives it.
func (v *verifier) checkPin(ctx context.Context, pin link, source string) error {
	state := v.states[chainOf(pin.ID)]
	if state == nil {
		v.problem("chain %d is missing", chainOf(pin.ID))
		return nil
	}
	hash, err := v.hashAt(ctx, pin.ID)
	if pin.ID == state.floor.ID {
		hash = state.floor.Hash
	}
	switch {
	case err != nil:
		return err
	case hash == nil:
		return v.noteAbsent(ctx, state, pin.ID, source)
	case !bytes.Equal(hash, pin.Hash):
		v.problem("chain %d: records up to batch %d were rewritten (its hash is not the one in %s)", state.number, placeOf(pin.ID), source)
	}
	return nil
}

// checkMark holds the start of a step of the index, or the chain's row, to the end of the step before.
func (v *verifier) checkMark(state *chainState, at mark) {
	if state.sealed != nil && at != *state.sealed || state.sealed == nil && at.Batch > state.floor.ID {
		v.problem("chain %d: the index was altered, so lists may leave records out", state.number)
	}
}

func (v *verifier) checkSeal(ctx context.Context, admin *chainState, e entry) error {
	var step seal
	if json.Unmarshal([]byte(e.body), &step) != nil {
		return errDamaged
	}
	state := v.states[step.Chain]
	if state == nil {
		v.problem("chain %d is missing", step.Chain)
		return nil
	}
	v.checkMark(state, step.Before)
	state.sealed = &step.After
	rows, err := store.All(ctx, v.db, func(row store.Row) (r indexRow, err error) {
		err = row.Scan(&r.bucket, &r.oldest, &r.data)
		return r, err
	}, `SELECT bucket, oldest, data FROM audit_index WHERE `+allBuckets+` AND newest = $1 AND segment = $2 ORDER BY bucket`, step.Newest, e.ref.batch)
	if err != nil || bytes.Equal(digestOf(rows), step.Digest) {
		return err
	}
	if _, err := v.pruned(ctx, admin, e.ref.batch); err != nil {
		return err
	}
	if step.Newest >= admin.floor.time.UnixMicro() {
		v.problem("chain %d: the index was altered, so lists may leave records out", step.Chain)
	}
	return nil
}
