package asl

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/maprun/maprun/internal/expr"
	"github.com/maprun/maprun/internal/rawjson"
)

// A query is a JSONata Condition.
type query struct{ dynamic }

func (q *query) Holds(s expr.Scope) (bool, error) {
	value, err := q.value.Eval(s)
	if err != nil {
		return false, err
	}
	if typeName(value) != "boolean" {
		return false, q.wrongType("boolean", value)
	}
	return value[0] == 't', nil
}

type not struct{ inner Condition }

func (n not) Holds(s expr.Scope) (bool, error) {
	holds, err := n.inner.Holds(s)
	return !holds && err == nil, err
}

// A junction is And or Or.
type junction struct {
	parts    []Condition
	decisive bool // the answer from one part that settles the whole
}

func (j *junction) Holds(s expr.Scope) (bool, error) {
	for _, part := range j.parts {
		if holds, err := part.Holds(s); err != nil || holds == j.decisive {
			return holds, err
		}
	}
	return !j.decisive, nil
}

func invalidValue(path *expr.Path) *expr.Error {
	cause := fmt.Sprintf("Invalid path '%s': The choice state's condition path references an invalid value.", path)
	return &expr.Error{Name: errRuntime, Cause: cause}
}

type typeTest struct {
	subject *expr.Path
	is      func(value []byte) bool // nil for IsPresent
	want    bool
}

func (t *typeTest) Holds(s expr.Scope) (bool, error) {
	value, found := t.subject.Lookup(s)
	switch {
	case t.is == nil:
		return found == t.want, nil
	case !found:
		return false, invalidValue(t.subject)
	}
	return t.is(value) == t.want, nil
}

// A family is the type that a comparison is about.
type family int

const (
	ofStrings family = iota
	ofNumbers
	ofTimestamps
	ofBooleans
)

func (f family) String() string {
	return [...]string{"a string", "a number", "an RFC3339 timestamp", "true or false"}[f]
}

// An operand is a decoded value, in the one field that its family uses.
type operand struct {
	text   []byte
	number float64
	time   time.Time
}

// read decodes a value, and reports whether it belongs to the family.
func (f family) read(value []byte) (o operand, ok bool) {
	switch f {
	case ofStrings:
		o.text, ok = stringBytes(value)
	case ofNumbers:
		o.number, ok = parseNumber(value)
	case ofTimestamps:
		o.time, ok = parseTimestamp(value)
	case ofBooleans:
		o.text, ok = value, typeName(value) == "boolean"
	}
	return o, ok
}

func (f family) compare(a, b *operand) int {
	switch f {
	case ofNumbers:
		return cmp.Compare(a.number, b.number)
	case ofTimestamps:
		return a.time.Compare(b.time)
	}
	return compareUTF16(a.text, b.text)
}

// A relation is the set of outcomes that satisfy a comparison.
type relation uint8

const (
	less relation = 1 << iota
	equal
	greater
)

type comparison struct {
	operator
	subject *expr.Path
	other   *expr.Path // of a ...Path operator
	literal operand
}

func (c *comparison) Holds(s expr.Scope) (bool, error) {
	value, found := c.subject.Lookup(s)
	if !found {
		return false, invalidValue(c.subject)
	}
	a, ok := c.family.read(value)
	b := c.literal
	if c.other != nil {
		other, found := c.other.Lookup(s)
		if !found || ok && (other[0] == 'n' || c.family == ofTimestamps && typeName(other) == "number") {
			return false, invalidValue(c.other)
		}
		if ok {
			b, ok = c.family.read(other)
		}
	}
	return ok && c.relation&(less<<(c.family.compare(&a, &b)+1)) != 0, nil
}

// stringBytes returns the text of a JSON string, in place if it has no escapes.
func stringBytes(value []byte) ([]byte, bool) {
	if value[0] != '"' {
		return nil, false
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1], true
	}
	text, ok := rawjson.String(value)
	return []byte(text), ok
}

// compareUTF16 orders UTF-8 text by UTF-16 code unit, as AWS does. That is
// byte order, except that U+E000 to U+FFFF, whose first byte is 0xEE or 0xEF,
// come after the characters that need a surrogate pair.
func compareUTF16(a, b []byte) int {
	rank := func(c byte) int {
		if c == 0xEE || c == 0xEF {
			return int(c) + 0x100
		}
		return int(c)
	}
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return cmp.Compare(rank(a[i]), rank(b[i]))
		}
	}
	return cmp.Compare(len(a), len(b))
}

// A match is StringMatches.
type match struct {
	subject *expr.Path
	pieces  [][]byte // the text around the stars
}

func splitPattern(pattern string) [][]byte {
	pieces := [][]byte{nil}
	for i := 0; i < len(pattern); i++ {
		if pattern[i] == '*' {
			pieces = append(pieces, nil)
			continue
		}
		if strings.HasPrefix(pattern[i:], `\*`) || strings.HasPrefix(pattern[i:], `\\`) {
			i++
		}
		pieces[len(pieces)-1] = append(pieces[len(pieces)-1], pattern[i])
	}
	return pieces
}

func (m *match) Holds(s expr.Scope) (bool, error) {
	value, found := m.subject.Lookup(s)
	if !found {
		return false, invalidValue(m.subject)
	}
	text, ok := stringBytes(value)
	last := len(m.pieces) - 1
	if !ok || last == 0 {
		return ok && bytes.Equal(text, m.pieces[0]), nil
	}
	text, ok = bytes.CutPrefix(text, m.pieces[0])
	for i := 1; ok && i < last; i++ {
		_, text, ok = bytes.Cut(text, m.pieces[i])
	}
	return ok && bytes.HasSuffix(text, m.pieces[last]), nil
}
