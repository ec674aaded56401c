package ledger

import (
	"encoding/binary"

	"github.com/legate/legate/internal/fault"
)

// A batch is a run of entries, each a tag, a four-byte length and a body. Tags other than these are the caller's.
const (
	tagOpening    = 'n' // JSON: the link of a new chain's first batch
	tagCheckpoint = 'k' // a signed checkpoint

	entryHeader = 5
)

// ErrDamaged is the error for stored bytes that cannot be read.
var ErrDamaged = fault.Unavailable.Errorf("the audit record is damaged: run `legate audit verify`")

// Entry is one item of a batch.
type Entry struct {
	Batch int64
	Index int // how many entries precede it there
	Tag   byte
	Body  string
}

// NewEntry returns a whole Entry.
func NewEntry(tag byte, body []byte) []byte {
	return CloseEntry(append(OpenEntry(nil, tag), body...), 0)
}

// OpenEntry begins an entry, whose body the caller appends before CloseEntry.
func OpenEntry(dst []byte, tag byte) []byte { return append(dst, tag, 0, 0, 0, 0) }

// CloseEntry fills in the length of the Entry that begins at dst[at].
func CloseEntry(dst []byte, at int) []byte {
	binary.BigEndian.PutUint32(dst[at+1:], uint32(len(dst)-at-entryHeader))
	return dst
}

// EachEntry calls fn for the entries of one batch, in order.
func EachEntry(batch int64, entries string, fn func(Entry) error) error {
	for index := 0; entries != ""; index++ {
		if len(entries) < entryHeader {
			return ErrDamaged
		}
		end := entryHeader + int64(binary.BigEndian.Uint32([]byte(entries[1:entryHeader])))
		if end > int64(len(entries)) {
			return ErrDamaged
		}
		if err := fn(Entry{batch, index, entries[0], entries[entryHeader:end]}); err != nil {
			return err
		}
		entries = entries[end:]
	}
	return nil
}
