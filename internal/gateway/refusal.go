package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/legate/legate/internal/audit"
	"github.com/legate/legate/internal/plain"
	"github.com/legate/legate/internal/policy"
	"github.com/legate/legate/internal/wire"
)

const (
	// refusalMeta is the key of _meta under which a refusal's facts are given.
	refusalMeta = "io.legate/refusal"
	// statusHidden is recorded for what the client is told does not exist.
	statusHidden = "not_found"
	// codeRefused is the error of a refused request that is not a tool call.
	codeRefused = 4030
	// elicitationKey names Legate's own question among a result's inputRequests.
	elicitationKey = "io.legate/open"
)

// refusal is why Legate answers a call itself. It is recorded before it is given.
type refusal struct {
	step   Step
	status string      // for programs
	words  string      // for the model: they say whether a retry helps
	retry  bool        // the same call may succeed later
	facts  wire.Object // more for programs

	// A page where a person can clear the way, and what to tell them if the client can open it.
	url, invitation string

	// Either of these is the answer, in place of one made from the above.
	err    error
	result wire.Object

	// For the record.
	why      string        // if it differs from words, which the client hears
	outcome  audit.Outcome // if it is not Refused
	rule     string
	approval string
}

func (r *refusal) Error() string { return cmp.Or(r.why, r.words) }

// asRefusal separates a refusal from a failure to decide. A protocol error is a refusal too.
func asRefusal(err error) (*refusal, error) {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r, nil
	}
	if e, ok := errors.AsType[*wire.Error](err); ok {
		return &refusal{status: "invalid_request", why: e.Message, err: e}, nil
	}
	return nil, err
}

// hidden refuses what the caller may not see exactly as if it did not exist.
func (c *call) hidden(step Step, why string) *refusal {
	return &refusal{step: step, status: statusHidden, why: why, err: c.missing}
}

func invalid(words string) *refusal {
	return &refusal{step: StepArguments, status: "invalid_arguments", why: words, err: wire.Errorf(wire.CodeInvalidParams, "%s", words)}
}

func missingScope(scope string) *refusal {
	return &refusal{
		step: StepScope, status: "missing_scope", facts: wire.Object{{Name: "scope", Value: wire.Quote(scope)}},
		words: fmt.Sprintf("This needs the scope %s, which this credential was not given. Retrying will not help: ask the person to connect again and allow %[1]s.", scope),
	}
}

// denial says what in the rules denied a call.
func denial(v *policy.Verdict) string {
	switch {
	case v.Rule == nil:
		return "the connection denies by default, and no rule allows this"
	case v.Failed != nil:
		// The error may quote an argument, which the record does not hold.
		return fmt.Sprintf("the condition of the rule %q could not be evaluated", v.Rule.Label())
	}
	return fmt.Sprintf("the rule %q denies it", v.Rule.Label())
}

func denied(v *policy.Verdict) *refusal {
	r := &refusal{step: StepPolicy, status: "denied", why: denial(v)}
	r.words = "This call is denied by policy: " + r.why
	if v.Failed != nil {
		r.words += " (" + plain.Line(v.Failed.Error(), 200) + ")"
	}
	r.words += ". "
	if v.Rule != nil {
		r.facts = wire.Object{{Name: "rule", Value: wire.Quote(v.Rule.Label())}}
		if v.Rule.Reason != "" {
			r.words += "Its reason: " + sentence(v.Rule.Reason)
		}
	}
	r.words += "Retrying the same call will not help."
	return r
}

// sentence ends someone's words so that more can follow them.
func sentence(words string) string {
	words = strings.TrimSpace(words)
	if last, _ := utf8.DecodeLastRuneInString(words); !unicode.Is(unicode.Sentence_Terminal, last) {
		words += "."
	}
	return words + " "
}

func rateLimited(rule *policy.Rule, wait time.Duration) *refusal {
	seconds := int(math.Ceil(wait.Seconds()))
	return &refusal{
		step: StepPolicy, status: "rate_limited", retry: true, rule: rule.Label(),
		words: fmt.Sprintf("The rule %q limits these calls to %s. Retry in %d s.", rule.Label(), rule.Rate, seconds),
		facts: wire.Object{{Name: "rule", Value: wire.Quote(rule.Label())}, {Name: "retryAfterSeconds", Value: wire.Raw(strconv.Itoa(seconds))}},
	}
}

func (r *refusal) describe(record *audit.Record) {
	record.Outcome = cmp.Or(r.outcome, audit.Refused)
	record.Reason = r.status + ": " + r.Error()
	record.Rule = cmp.Or(r.rule, record.Rule)
	record.Approval = cmp.Or(r.approval, record.Approval)
}

// answer tells the client. A tool call gets a result that a model can act on.
func (r *refusal) answer(c *call) (wire.Object, error) {
	if r.err != nil || r.result != nil {
		return r.result, r.err
	}
	if r.url != "" && c.canOpenURL() {
		return elicitation(r.url, r.invitation), nil
	}
	facts := append(wire.Object{{Name: "status", Value: wire.Quote(r.status)}}, r.facts...)
	if r.url != "" {
		facts = facts.With("url", wire.Quote(r.url))
	}
	data := facts.With("retry", wire.Raw(strconv.FormatBool(r.retry))).Raw()
	if !c.isTool() {
		return nil, &wire.Error{Code: codeRefused, Message: r.words, Data: data}
	}
	result := textResult(r.words).With("isError", wire.Raw("true")).With("_meta", wire.Object{{Name: refusalMeta, Value: data}}.Raw())
	// A client would check structuredContent against the tool's output schema.
	if c.item == nil || !c.item.HasOutputSchema {
		result = result.With("structuredContent", data)
	}
	return result, nil
}

func textResult(text string) wire.Object {
	block := wire.Object{{Name: "type", Value: wire.Quote("text")}, {Name: "text", Value: wire.Quote(text)}}
	return wire.Object{{Name: "content", Value: wire.Array([]wire.Raw{block.Raw()})}}
}

// canOpenURL reports whether the client can be asked to open a page. It is asked once for a call.
func (c *call) canOpenURL() bool {
	capabilities, _ := wire.ParseObject(c.Client.Capabilities)
	return c.isTool() && capabilities.Object("elicitation").Get("url") != nil &&
		c.Params.Get("inputResponses") == nil && c.Params.Get("requestState") == nil && (c.Client.Modern || c.Ask != nil)
}

// openedURL reports whether the client comes back having opened the page it was asked to.
func (r *Request) openedURL() bool {
	return r.Params.Object("inputResponses").Object(elicitationKey).Text("action") == "accept"
}

func elicitation(url, message string) wire.Object {
	params := wire.Object{{Name: "mode", Value: wire.Quote("url")}, {Name: "message", Value: wire.Quote(message)}, {Name: "url", Value: wire.Quote(url)}}
	request := wire.Object{{Name: "method", Value: wire.Quote("elicitation/create")}, {Name: "params", Value: params.Raw()}}
	return wire.Object{
		{Name: "resultType", Value: wire.Quote("input_required")},
		{Name: "inputRequests", Value: wire.Object{{Name: elicitationKey, Value: request.Raw()}}.Raw()},
	}
}
