package verify

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// This file spells single values as ArgsSHA256 hashes them. Its input is valid JSON.

// The characters that have a short escape, and the letters that stand for them.
const (
	escaped      = "\"\\\b\f\n\r\t"
	escapeLetter = `"\bfnrt`
)

func appendString(dst, quoted []byte) []byte {
	const hex = "0123456789abcdef"
	for {
		i := bytes.IndexByte(quoted, '\\')
		if i < 0 {
			return append(dst, quoted...)
		}
		dst = append(dst, quoted[:i]...)
		var r rune
		r, quoted = unescape(quoted[i:])
		if utf16.IsSurrogate(r) && quoted[0] == '\\' {
			low, rest := unescape(quoted)
			if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
				r, quoted = pair, rest
			}
		}
		switch short := strings.IndexRune(escaped, r); {
		case short >= 0:
			dst = append(dst, '\\', escapeLetter[short])
		case r < ' ' || utf16.IsSurrogate(r):
			dst = append(dst, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
		default:
			dst = utf8.AppendRune(dst, r)
		}
	}
}

// unescape returns the UTF-16 unit of the escape that s begins with, and what follows it.
func unescape(s []byte) (rune, []byte) {
	switch s[1] {
	case 'u':
		unit, _ := strconv.ParseUint(string(s[2:6]), 16, 16)
		return rune(unit), s[6:]
	case '/':
		return '/', s[2:]
	}
	return rune(escaped[strings.IndexByte(escapeLetter, s[1])]), s[2:]
}

// compareNames orders the strings that a and b begin with by their UTF-16 units.
func compareNames(a, b []byte) int {
	x, y := units{text: a[1:]}, units{text: b[1:]}
	for {
		if p, q := x.next(), y.next(); p != q || p < 0 {
			return cmp.Compare(p, q)
		}
	}
}

// units reads the inside of a JSON string as UTF-16.
type units struct {
	text []byte
	low  rune // the second half of a pair, if the first was just read
}

// next returns the next unit, or -1 at the closing quote.
func (u *units) next() (r rune) {
	switch {
	case u.low != 0:
		r, u.low = u.low, 0
	case u.text[0] == '"':
		r = -1
	case u.text[0] == '\\':
		r, u.text = unescape(u.text)
	default:
		var size int
		r, size = utf8.DecodeRune(u.text)
		if u.text = u.text[size:]; r > 0xFFFF {
			r, u.low = utf16.EncodeRune(r)
		}
	}
	return r
}

func appendNumber(dst, written []byte) []byte {
	const exactDigits = 15 // a double holds every integer this long
	if len(written) <= exactDigits && !bytes.ContainsAny(written, ".eE") && string(written) != "-0" {
		return append(dst, written...)
	}
	f, err := strconv.ParseFloat(string(written), 64)
	if err != nil {
		return append(dst, written...)
	}
	if f == 0 {
		f = 0 // drops the sign
	}
	start := len(dst)
	dst = jsontext.AppendFloat(dst, f, 64)
	if standard := dst[start:]; !bytes.Equal(standard, written) && magnitudeOf(standard) != magnitudeOf(written) {
		return append(dst[:start], written...)
	}
	return dst
}

// magnitude is 0.digits × 10^exponent, with no zero at either end of digits.
type magnitude struct {
	digits   string
	exponent int64
}

func magnitudeOf(number []byte) magnitude {
	mantissa, power, _ := strings.Cut(strings.ToLower(strings.TrimPrefix(string(number), "-")), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return magnitude{}
	}
	// An absent power reads as 0, and an absurd one as a bound that no double is near.
	exponent, _ := strconv.ParseInt(power, 10, 48)
	return magnitude{strings.TrimRight(digits, "0"), exponent + int64(len(digits)-len(fraction))}
}
