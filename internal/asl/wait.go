package asl

import (
	"math"
	"time"

	"github.com/maprun/maprun/internal/expr"
)

const maxWait = math.MaxInt32 * time.Second

// A WaitSpec is a Wait state's delay or its time.
type WaitSpec struct {
	seconds   *Number
	timestamp dynamic
	literal   time.Time
}

func (c *compiler) wait(o *object) *WaitSpec {
	before := len(o.fields)
	w := &WaitSpec{seconds: c.number(o, "Seconds", bounds{max: maxSeconds})}
	n := c.either(o.take("Timestamp"), o.jsonPathOnly("TimestampPath"))
	switch {
	case len(o.fields) == before && c.jsonata:
		o.missing("Seconds", "Timestamp")
	case len(o.fields) == before:
		o.missing("Seconds", "SecondsPath", "Timestamp", "TimestampPath")
	case n == nil:
	case w.seconds != nil:
		c.refuse(n, "A Wait state takes either seconds or a timestamp, not both")
	case n.name == "TimestampPath":
		w.timestamp = c.reference(n)
	case c.isExpression(n):
		w.timestamp = c.expression(n)
	default:
		w.literal = c.timestamp(n)
	}
	return w
}

func (c *compiler) timestamp(n *node) time.Time {
	t, ok := parseTimestamp(n.raw)
	if !ok {
		c.refuse(n, "String does not match RFC3339 timestamp")
	}
	return t
}

// parseTimestamp reads a JSON string that holds an RFC 3339 time.
func parseTimestamp(value []byte) (time.Time, bool) {
	var t time.Time
	text, _ := stringBytes(value)
	// Go alone would take a one-digit hour and a decimal comma.
	ok := len(text) >= len("2006-01-02T15:04:05Z") && text[13] == ':' && text[19] != ',' && t.UnmarshalText(text) == nil
	return t, ok
}

// Until returns when a wait that starts now ends, which may be in the past.
func (w *WaitSpec) Until(s expr.Scope, now time.Time) (time.Time, error) {
	if w.seconds != nil {
		seconds, err := w.seconds.Int(s)
		return now.Add(time.Duration(seconds) * time.Second), err
	}
	until, d := w.literal, &w.timestamp
	if d.value != nil {
		value, err := d.value.Eval(s)
		if err != nil {
			return time.Time{}, err
		}
		var ok bool
		if until, ok = parseTimestamp(value); !ok {
			return time.Time{}, w.notATimestamp(value)
		}
	}
	if until.Sub(now) > maxWait {
		return time.Time{}, &expr.Error{Name: errRuntime, Cause: "Wait state delay is too long."}
	}
	return until, nil
}

func (w *WaitSpec) notATimestamp(value []byte) *expr.Error {
	const format = "ISO-8601 extended offset date-time format string"
	d := &w.timestamp
	switch {
	case !d.jsonata:
		return d.fail("The TimestampPath parameter does not reference a valid %s: %s == %s", format, d.source, shownBare(value))
	case value[0] != '"':
		return d.wrongType("string", value)
	}
	return d.fail("The Timestamp field cannot be parsed as an %s: %s", format, shownBare(value))
}
