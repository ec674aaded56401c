package verify

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// ArgsSHA256 returns the "args_sha256" of a tool call's arguments: the base64url
// SHA-256 of their RFC 8785 form, without the Reserved keys. Absent or null
// arguments count as {}.
//
// It departs from RFC 8785 only where that would give different arguments one
// hash, or none: a number stays as written if the standard form denotes another
// decimal, and a lone surrogate is written as a lower-case escape.
func ArgsSHA256(args []byte) (string, error) {
	c := canonicalizers.Get().(*canonicalizer)
	defer c.release()
	text, err := c.canonical(args)
	if err != nil {
		return "", fmt.Errorf("hash the arguments: %w", err)
	}
	sum := sha256.Sum256(text)
	var encoded [43]byte
	base64.RawURLEncoding.Encode(encoded[:], sum[:])
	return string(encoded[:]), nil
}

// canonicalizer makes two passes, so that nesting never multiplies the work.
// The first respells every value and notes the objects that are out of order;
// the second, if there are any, copies the text with those put right.
type canonicalizer struct {
	input   bytes.Buffer
	decoder jsontext.Decoder

	text     []byte   // canonical but for the order of members
	open     []span   // the members of the objects being read
	shuffled []object // the objects that are out of order
	members  []span   // their members, sorted
	ordered  []byte
}

// span is a half-open range of indexes.
type span struct{ from, to int }

type object struct {
	text    span // from brace to brace
	members span // within canonicalizer.members
}

var canonicalizers = sync.Pool{New: func() any { return new(canonicalizer) }}

// The decoder would take all lone surrogates for one character, so both checks are made here.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

func (c *canonicalizer) release() {
	const worthKeeping = 1 << 20
	if c.input.Cap() <= worthKeeping && cap(c.text) <= worthKeeping {
		canonicalizers.Put(c)
	}
}

// canonical returns the form that is hashed, which is valid until c is used again.
func (c *canonicalizer) canonical(args []byte) ([]byte, error) {
	c.input = *bytes.NewBuffer(args)
	c.text, c.open, c.shuffled, c.members = c.text[:0], c.open[:0], c.shuffled[:0], c.members[:0]
	if args = bytes.Trim(args, " \t\r\n"); len(args) == 0 || string(args) == "null" {
		return append(c.text, "{}"...), nil
	}
	if args[0] != '{' {
		return nil, errors.New("they are not a JSON object")
	}
	if !utf8.Valid(args) {
		return nil, errors.New("they are not valid UTF-8")
	}
	c.decoder.Reset(&c.input, lenient...)
	if err := c.value(); err != nil {
		return nil, err
	}
	if _, err := c.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("something follows the object")
	}
	if len(c.shuffled) == 0 {
		return c.text, nil
	}
	slices.SortFunc(c.shuffled, func(a, b object) int { return cmp.Compare(a.text.from, b.text.from) })
	c.ordered = c.appendOrdered(c.ordered[:0], span{0, len(c.text)})
	return c.ordered, nil
}

func (c *canonicalizer) value() error {
	kind := c.decoder.PeekKind()
	switch kind {
	case '{':
		return c.object()
	case '[':
		return c.array()
	}
	raw, err := c.decoder.ReadValue()
	switch {
	case err != nil:
		return err
	case kind == '"':
		c.text = appendString(c.text, raw)
	case kind == '0':
		c.text = appendNumber(c.text, raw)
	default:
		c.text = append(c.text, raw...)
	}
	return nil
}

// delimiter copies the bracket or brace that comes next.
func (c *canonicalizer) delimiter() error {
	token, err := c.decoder.ReadToken()
	if err == nil {
		c.text = append(c.text, byte(token.Kind()))
	}
	return err
}

func (c *canonicalizer) array() error {
	if err := c.delimiter(); err != nil {
		return err
	}
	for first := true; c.decoder.PeekKind() != ']'; first = false {
		if !first {
			c.text = append(c.text, ',')
		}
		if err := c.value(); err != nil {
			return err
		}
	}
	return c.delimiter()
}

func (c *canonicalizer) object() error {
	start, base := len(c.text), len(c.open)
	if err := c.delimiter(); err != nil {
		return err
	}
	for c.decoder.PeekKind() != '}' {
		name, err := c.decoder.ReadValue()
		if err != nil {
			return err
		}
		if start == 0 && reservedName(name) {
			if err := c.decoder.SkipValue(); err != nil {
				return err
			}
			continue
		}
		if len(c.open) > base {
			c.text = append(c.text, ',')
		}
		from := len(c.text)
		c.text = append(appendString(c.text, name), ':')
		if err := c.value(); err != nil {
			return err
		}
		c.open = append(c.open, span{from, len(c.text)})
	}
	if err := c.delimiter(); err != nil {
		return err
	}
	members := c.open[base:]
	c.open = c.open[:base]
	return c.order(span{start, len(c.text)}, members)
}

func reservedName(quoted []byte) bool {
	if quoted[1] != '_' && quoted[1] != '\\' {
		return false
	}
	name, _ := jsontext.AppendUnquote(nil, quoted) // a lone surrogate is replaced, and matches nothing
	return Reserved(string(name))
}

// order notes an object whose members are not sorted, and refuses one that repeats a name.
func (c *canonicalizer) order(text span, members []span) error {
	byName := func(a, b span) int { return compareNames(c.text[a.from:], c.text[b.from:]) }
	ascending := func() bool {
		for i := 1; i < len(members); i++ {
			if byName(members[i-1], members[i]) >= 0 {
				return false
			}
		}
		return true
	}
	if ascending() {
		return nil
	}
	if slices.SortFunc(members, byName); !ascending() {
		return errors.New("an object has two members of one name")
	}
	c.shuffled = append(c.shuffled, object{text, span{len(c.members), len(c.members) + len(members)}})
	c.members = append(c.members, members...)
	return nil
}

func (c *canonicalizer) appendOrdered(dst []byte, s span) []byte {
	for {
		i, _ := slices.BinarySearchFunc(c.shuffled, s.from, func(o object, from int) int { return cmp.Compare(o.text.from, from) })
		if i == len(c.shuffled) || c.shuffled[i].text.from >= s.to {
			return append(dst, c.text[s.from:s.to]...)
		}
		o := c.shuffled[i]
		dst = append(dst, c.text[s.from:o.text.from+1]...)
		for _, member := range c.members[o.members.from:o.members.to] {
			dst = append(c.appendOrdered(dst, member), ',')
		}
		dst[len(dst)-1] = '}'
		s.from = o.text.to
	}
}
