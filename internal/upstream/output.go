package upstream

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"log/slog"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/time/rate"

	"github.com/legate/legate/internal/wire"
)

const (
	maxOutputLine = 16 << 10 // a longer one is not read, since a secret may straddle the cut
	maxLoggedLine = 1000
	redacted      = "[redacted]"
)

// outputLog logs what a child prints beside the protocol, within a bound and
// without the secrets that it was given.
type outputLog struct {
	log     *slog.Logger
	secrets *strings.Replacer
	allowed *rate.Limiter

	mu      sync.Mutex
	skipped int
	last    []string
}

func newOutputLog(log *slog.Logger, spec Spec) *outputLog {
	return &outputLog{log: log, secrets: redactor(spec), allowed: rate.NewLimiter(2, 100)}
}

func (o *outputLog) copy(stderr io.Reader) {
	lines := wire.NewLineReader(stderr, maxOutputLine)
	for cut := false; ; {
		line, err := lines.Next()
		long := errors.Is(err, wire.ErrTooLarge)
		if cut && !long {
			o.write("stderr", []byte(longLine))
		} else if !long && len(bytes.TrimSpace(line)) > 0 {
			o.write("stderr", line)
		}
		if cut = long; err != nil && !long {
			return
		}
	}
}

const longLine = "(a line too long to log)"

// signedToken matches a JWT, such as the identity in a request that the child echoes.
var signedToken = regexp.MustCompile(`eyJ[\w-]+\.[\w-]+\.[\w-]*`)

func (o *outputLog) write(stream string, line []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.allowed.Allow() {
		o.skipped++
		return
	}
	text := longLine
	if len(line) <= maxOutputLine {
		text = signedToken.ReplaceAllLiteralString(o.secrets.Replace(string(line)), redacted)
	}
	text = strings.TrimSpace(strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text[:min(len(text), maxLoggedLine)]))
	log := o.log
	if o.skipped > 0 {
		log, o.skipped = log.With("skipped", o.skipped), 0
	}
	log.Info("upstream output", "stream", stream, "line", text)
	o.last = append(o.last[max(0, len(o.last)-9):], text)
}

// lastWords returns the last few lines that were logged.
func (o *outputLog) lastWords() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return strings.Join(o.last, "\n")
}

// redactor hides every value in the child's environment and arguments, as any may
// be a secret, in the forms that a program is likely to print.
func redactor(spec Spec) *strings.Replacer {
	var secrets []string
	for _, value := range spec.Env {
		secrets = append(secrets, forms(value)...)
	}
	for _, arg := range spec.Args {
		if strings.HasPrefix(arg, "-") {
			_, arg, _ = strings.Cut(arg, "=")
		}
		secrets = append(secrets, forms(arg)...)
	}
	// The longest come first, so that a value is hidden whole and not only a part of it.
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	var pairs []string
	for _, secret := range slices.Compact(secrets) {
		pairs = append(pairs, secret, redacted)
	}
	return strings.NewReplacer(pairs...)
}

// forms returns a value as it is, escaped, and in its parts: the lines of a key,
// the token after "Bearer", the password in a URL.
func forms(value string) []string {
	const leastValue, leastPart = 4, 8 // Hiding shorter ones would leave nothing to read.
	if len(value) < leastValue {
		return nil
	}
	quoted := wire.Quote(value)
	out := []string{value, string(quoted[1 : len(quoted)-1]), url.QueryEscape(value)}
	for part := range strings.FieldsFuncSeq(value, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"',;:=&@`, r) }) {
		if len(part) >= leastPart {
			out = append(out, part)
		}
	}
	if address, err := url.Parse(value); err == nil {
		if password, _ := address.User.Password(); len(password) >= leastValue {
			out = append(out, password)
		}
	}
	return out
}
