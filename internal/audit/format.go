package audit

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/legate/legate/internal/ledger"
)

// ref locates a record: its batch, and how many entries precede it there.
type ref struct {
	batch int64
	index int
}

func (r ref) String() string {
	return fmt.Sprintf(refFormat, ledger.ChainOf(r.batch), ledger.PlaceOf(r.batch), r.index)
}

// refFormat starts with a letter, so that no spreadsheet takes an id for a date.
const refFormat = "rec_%d_%d_%d"

func parseRef(id string) (r ref, ok bool) {
	var chain, place int64
	_, err := fmt.Sscanf(strings.ReplaceAll(id, "_", " "), "rec %d %d %d", &chain, &place, &r.index)
	r.batch = ledger.FirstBatch(chain) + place
	return r, err == nil && r.String() == id
}

func (r ref) compare(other ref) int {
	return cmp.Or(cmp.Compare(r.batch, other.batch), cmp.Compare(r.index, other.index))
}

// The tags of this package's entries. Numbers in a body are varints, and texts are a length and bytes.
const (
	tagCall    = 'c' // time, duration, then callTexts
	tagChange  = 'a' // time, duration, then changeTexts
	tagOutcome = 'o' // the call's batch and index, duration, outcome, result
	tagSeal    = 's' // JSON: the seal of an index segment
)

// The longest texts that are kept. Longer ones are cut and end in an ellipsis.
const (
	maxText    = 1 << 10
	maxPayload = 16 << 10 // arguments, a result, or the detail of a change
)

// callTexts lists a call's stored texts in order. The last is the payload.
func (r *Record) callTexts() [18]*string {
	return [...]*string{
		&r.Org, &r.Subject, (*string)(&r.Trust), (*string)(&r.Via), &r.Credential, &r.Agent, (*string)(&r.Outcome),
		&r.Method, &r.Connection, &r.ConnectionID, &r.Tool, &r.Fingerprint, &r.ArgsSHA256,
		&r.Team, &r.Rule, &r.Approval, &r.Reason, &r.Arguments,
	}
}

// changeTexts is callTexts for an administrative change.
func (r *Record) changeTexts() [11]*string {
	return [...]*string{
		&r.Org, &r.Subject, (*string)(&r.Trust), (*string)(&r.Via), &r.Credential, &r.Agent, (*string)(&r.Outcome),
		&r.Approval, &r.Action, &r.Target, &r.Detail,
	}
}

func appendRecord(dst []byte, r *Record) []byte {
	if r.Kind == KindChange {
		texts := r.changeTexts()
		return appendTexts(dst, tagChange, r, texts[:])
	}
	texts := r.callTexts()
	return appendTexts(dst, tagCall, r, texts[:])
}

func appendTexts(dst []byte, tag byte, r *Record, texts []*string) []byte {
	at := len(dst)
	dst = ledger.OpenEntry(dst, tag)
	dst = appendNumber(appendNumber(dst, r.Time.UnixMicro()), r.DurationMicros)
	for _, text := range texts[:len(texts)-1] {
		dst = appendText(dst, *text, maxText)
	}
	return ledger.CloseEntry(appendText(dst, *texts[len(texts)-1], maxPayload), at)
}

func appendOutcome(dst []byte, call ref, outcome Outcome, took time.Duration, result string) []byte {
	at := len(dst)
	dst = ledger.OpenEntry(dst, tagOutcome)
	dst = appendNumber(appendNumber(appendNumber(dst, call.batch), int64(call.index)), took.Microseconds())
	return ledger.CloseEntry(appendText(appendText(dst, string(outcome), maxText), result, maxPayload), at)
}

func appendNumber(dst []byte, n int64) []byte { return binary.AppendUvarint(dst, uint64(n)) }

func appendText(dst []byte, text string, limit int) []byte {
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return append(appendNumber(dst, int64(len(text))), text...)
}

// reader takes values off the front of stored bytes. Once it has run out it is
// broken, and returns zero values.
type reader struct {
	rest   string
	broken bool
}

func (r *reader) take(n int64) string {
	if n < 0 || n > int64(len(r.rest)) {
		r.rest, r.broken = "", true
		return ""
	}
	text := r.rest[:n]
	r.rest = r.rest[n:]
	return text
}

func (r *reader) number() int64 {
	var n uint64
	for i := 0; i < len(r.rest) && i < binary.MaxVarintLen64; i++ {
		n |= uint64(r.rest[i]&0x7f) << (7 * i)
		if r.rest[i] < 0x80 {
			r.rest = r.rest[i+1:]
			return int64(n)
		}
	}
	r.rest, r.broken = "", true
	return 0
}

// signed reads what binary.AppendVarint wrote.
func (r *reader) signed() int64 {
	n := uint64(r.number())
	return int64(n>>1) ^ -int64(n&1)
}

func (r *reader) text() string { return r.take(r.number()) }

func (r *reader) uint32() uint32 {
	b := r.take(4)
	if b == "" {
		return 0
	}
	return uint32(b[0])<<24 | uint32(b[1])<<16 | uint32(b[2])<<8 | uint32(b[3])
}

func (r *reader) err() error {
	if r.broken {
		return ledger.ErrDamaged
	}
	return nil
}

// entry is one item of a batch.
type entry struct {
	ref  ref
	tag  byte
	body string
}

func (e entry) isRecord() bool { return e.tag == tagCall || e.tag == tagChange }

func entryOf(e ledger.Entry) entry { return entry{ref{e.Batch, e.Index}, e.Tag, e.Body} }

func eachEntry(batch int64, entries string, fn func(entry) error) error {
	return ledger.EachEntry(batch, entries, func(e ledger.Entry) error { return fn(entryOf(e)) })
}

// record decodes a call or a change. Its texts share the batch's memory.
func (e entry) record() (*Record, error) {
	r := reader{rest: e.body}
	rec := &Record{ref: e.ref, endedIn: e.ref.batch, Kind: KindCall, Time: time.UnixMicro(r.number()).UTC(), DurationMicros: r.number()}
	if e.tag == tagChange {
		rec.Kind = KindChange
		for _, text := range rec.changeTexts() {
			*text = r.text()
		}
		return rec, r.err()
	}
	for _, text := range rec.callTexts() {
		*text = r.text()
	}
	if rec.Outcome == "" {
		rec.Outcome = Unknown
	}
	return rec, r.err()
}

// ending is a decoded outcome entry.
type ending struct {
	call    ref
	micros  int64
	outcome Outcome
	result  string
}

func (e entry) ending() (ending, error) {
	r := reader{rest: e.body}
	end := ending{ref{r.number(), int(r.number())}, r.number(), Outcome(r.text()), r.text()}
	return end, r.err()
}

func (end ending) applyTo(r *Record, batch int64) {
	r.Outcome, r.DurationMicros, r.Result, r.endedIn = end.outcome, end.micros, end.result, batch
}
