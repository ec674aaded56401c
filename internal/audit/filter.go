package audit

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/fault"
)

// Filter narrows the record. Every field that is set must match exactly.
type Filter struct {
	Subject    string // a person's email, or any subject
	Credential string
	Connection string
	Tool       string // <connection>__<tool>, the tool's own name, or the action of a change
	Approval   string
	Outcome    Outcome
	Kind       Kind
	Since      time.Time
	Until      time.Time // exclusive
}

// Between sets Since and Until from text. Each may be empty, a time in RFC 3339,
// a date in UTC, or a span before now such as 90m or 7d.
func (f *Filter) Between(since, until string, now time.Time) (err error) {
	if f.Since, err = parseTime("since", since, now); err == nil {
		f.Until, err = parseTime("until", until, now)
	}
	return err
}

func parseTime(field, text string, now time.Time) (time.Time, error) {
	if text = strings.TrimSpace(text); text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, strings.ToUpper(text)); err == nil {
			return t, nil
		}
	}
	span, unit := strings.ToLower(text), time.Duration(1)
	if days, ok := strings.CutSuffix(span, "d"); ok && strings.Trim(days, "0123456789.") == "" {
		span, unit = days+"h", 24
	}
	if d, err := time.ParseDuration(span); err == nil && d >= 0 && d <= math.MaxInt64/unit {
		return now.Add(-d * unit), nil
	}
	return time.Time{}, fault.Field(field, "%s must be a time such as 2026-01-31T09:00:00Z, a date, or a span before now such as 90m or 7d", field)
}

// query is a filter confined to what one caller may see.
type query struct {
	Filter
	org          string
	since, until int64 // Unix microseconds
	nothing      bool  // no record can match
}

// confine authorizes c: an admin sees the organization's records, and a member those whose subject they are.
func (s *Service) confine(ctx context.Context, c *caller.Caller, f Filter) (*query, error) {
	f.Outcome, f.Kind = Outcome(strings.ToLower(string(f.Outcome))), Kind(strings.ToLower(string(f.Kind)))
	switch {
	case !c.IsPerson() && !c.IsOperator():
		return nil, fault.Forbidden.Errorf("only a person can read the audit record")
	case f.Outcome != "" && !slices.Contains(Outcomes(), f.Outcome):
		return nil, fault.Field("outcome", "the outcome must be one of %s", Outcomes())
	case f.Kind != "" && f.Kind != KindCall && f.Kind != KindChange:
		return nil, fault.Field("kind", "the kind must be call or change")
	}
	q := &query{Filter: f, org: c.Org, since: math.MinInt64, until: math.MaxInt64}
	if !f.Since.IsZero() {
		q.since = f.Since.UnixMicro()
	}
	if !f.Until.IsZero() {
		q.until = f.Until.UnixMicro()
	}
	if strings.Contains(f.Subject, "@") {
		person, err := s.directory.Find(ctx, s.db, c.Org, caller.LevelUser, f.Subject)
		// A member must not learn from the error who has an account, and a sender's subject may hold an @.
		if err != nil && (!errors.Is(err, fault.NotFound) || c.IsAdmin() && !strings.Contains(f.Subject, ":")) {
			return nil, err
		}
		q.Subject = cmp.Or(person.ID, f.Subject)
	}
	if !c.IsAdmin() {
		q.nothing = q.Subject != "" && q.Subject != c.Subject
		q.Subject = c.Subject
	}
	return q, nil
}

func (q *query) matches(r *Record) bool {
	is := func(want, have string) bool { return want == "" || want == have }
	at := r.Time.UnixMicro()
	return !q.nothing && r.Org == q.org && at >= q.since && at < q.until &&
		is(q.Subject, r.Subject) && is(q.Credential, r.Credential) && is(q.Connection, r.Connection) && is(q.Approval, r.Approval) &&
		is(string(q.Outcome), string(r.Outcome)) && is(string(q.Kind), string(r.Kind)) && (is(q.Tool, r.Tool) || q.Tool == r.Name())
}

// terms returns what the index is asked for, those that are likely rarest first.
func (q *query) terms() (terms []term) {
	for field, value := range [...]string{
		fieldApproval: q.Approval, fieldCredential: q.Credential, fieldSubject: q.Subject, fieldName: q.Tool,
		fieldConnection: q.Connection, fieldOutcome: string(q.Outcome), fieldKind: string(q.Kind),
	} {
		if value != "" {
			terms = append(terms, termOf(field, q.org, value))
		}
	}
	if terms == nil {
		return []term{termOf(fieldKind, q.org)}
	}
	return terms
}
