package expr

import (
	"slices"
	"strings"
	"unicode"

	"github.com/maprun/maprun/internal/expr/primitive"
	"github.com/maprun/maprun/internal/rawjson"
)

// A filter is the compiled test of a [?(...)] step.
type filter func(w *walk, current []byte) bool

// An operand is a path or a literal in a filter.
type operand struct {
	path    *Path
	literal []byte
}

// value returns nil for a miss.
func (o operand) value(w *walk, current []byte) []byte {
	if o.path == nil {
		w.spend(len(o.literal))
		return o.literal
	}
	if o.path.root == rootCurrent {
		if !w.spend(len(current)) {
			return nil
		}
		return w.resolve(o.path, current, o.path.steps)
	}
	value, known := w.fixed[o.path]
	if !known && w.err == nil {
		if m := memoFor(w.scope, o.path); m != nil {
			value, w.err = o.path.find(w.scope)
		} else if start, steps := o.path.start(w.scope); w.spend(len(start)) {
			value = w.resolve(o.path, start, steps)
		}
		if w.fixed == nil {
			w.fixed = map[*Path][]byte{}
		}
		w.fixed[o.path] = value
		if !o.path.definite {
			w.spend(16 * len(value)) // it is kept, so this bounds memory as well
		}
	}
	if !w.spend(len(value)) {
		return nil
	}
	return value
}

func (w *walk) resolve(p *Path, start []byte, steps []step) []byte {
	if p.definite {
		return descend(start, steps)
	}
	return w.collect(start, steps)
}

func (p *parser) anyOf() filter { return p.chain("||", true, p.allOf) }

func (p *parser) allOf() filter { return p.chain("&&", false, p.test) }

// chain joins tests by an operator that stops at the first to give decisive.
func (p *parser) chain(operator string, decisive bool, next func() filter) filter {
	tests := []filter{next()}
	for p.token(operator) {
		tests = append(tests, next())
	}
	if len(tests) == 1 {
		return tests[0]
	}
	return func(w *walk, current []byte) bool {
		for _, test := range tests {
			if test(w, current) == decisive {
				return decisive
			}
		}
		return !decisive
	}
}

func (p *parser) test() filter {
	p.depth++
	defer func() { p.depth-- }()
	if p.depth > maxFilterDepth {
		p.fail("filters are nested more than %d deep", maxFilterDepth)
	}
	if p.token("!") {
		inner := p.test()
		return func(w *walk, current []byte) bool { return !inner(w, current) }
	}
	if p.token("(") {
		inner := p.anyOf()
		p.expect(")")
		return inner
	}
	left := p.operand()
	if p.token("=~") {
		return p.matches(left)
	}
	name := p.takeWhile(func(r rune) bool { return strings.ContainsRune("=!<>", r) })
	if name == "" {
		name = strings.ToLower(p.takeWhile(unicode.IsLetter))
	}
	if name == "" && left.path != nil {
		return func(w *walk, current []byte) bool {
			value := left.value(w, current)
			return value != nil && (left.path.definite || len(value) > len("[]"))
		}
	}
	holds := operators[name]
	if holds == nil {
		p.fail("expected a comparison such as ==, < or in")
	}
	right := p.operand()
	return func(w *walk, current []byte) bool {
		a, b := left.value(w, current), right.value(w, current)
		if a == nil || b == nil {
			return name == "!=" || name == "!==" || name == "nin"
		}
		return holds(a, b)
	}
}

func (p *parser) operand() operand {
	p.skipSpace()
	if p.peek() != '@' && p.peek() != '$' {
		return operand{literal: p.literal(0)}
	}
	path := p.path("=!<>&|),")
	p.operands = append(p.operands, path)
	return operand{path: path}
}

func (p *parser) literal(depth int) []byte {
	switch {
	case p.peek() == '\'' || p.peek() == '"':
		return quote(p.quoted())
	case depth < maxFilterDepth && p.token("["):
		out := []byte{'['}
		for more := p.peek() != ']'; more; more = p.token(",") {
			out = append(separate(out), p.literal(depth+1)...)
		}
		p.expect("]")
		return append(out, ']')
	}
	word := p.word()
	if word == "" {
		p.fail("expected a path or a value")
	}
	if json, err := rawjson.Compact([]byte(word)); err == nil {
		return json
	}
	return quote(word)
}

func (p *parser) word() string {
	return p.takeWhile(func(r rune) bool { return isIdentifier(r) || strings.ContainsRune("+-.", r) })
}

// matches reads /pattern/flags, which must match the whole of a value.
func (p *parser) matches(left operand) filter {
	p.expect("/")
	start := p.pos
	for !p.done() && p.peek() != '/' {
		if p.take(`\`); !p.done() {
			p.pos++
		}
	}
	pattern := p.text[start:p.pos]
	p.expect("/")
	re, err := primitive.ParseRegex("^(?" + p.takeWhile(unicode.IsLetter) + ":" + pattern + ")$")
	if err != nil {
		p.fail("%v", err)
	}
	return func(w *walk, current []byte) bool {
		value := left.value(w, current)
		return value != nil && w.spend((len(value)+32)*re.Size) && re.Compiled().MatchString(plain(value))
	}
}

// plain returns a string without its quotes, and any other value as JSON.
func plain(json []byte) string {
	if s, ok := rawjson.String(json); ok {
		return s
	}
	return string(json)
}

var operators = map[string]func(a, b []byte) bool{
	"==":       looselyEqual,
	"!=":       func(a, b []byte) bool { return !looselyEqual(a, b) },
	"===":      equal,
	"!==":      func(a, b []byte) bool { return !equal(a, b) },
	"<":        ordered(-1),
	"<=":       ordered(-1, 0),
	">":        ordered(1),
	">=":       ordered(0, 1),
	"in":       func(a, b []byte) bool { return contains(b, a) },
	"nin":      func(a, b []byte) bool { return !contains(b, a) },
	"subsetof": func(a, b []byte) bool { return a[0] == '[' && b[0] == '[' && shared(a, b) == count(a) },
	"anyof":    func(a, b []byte) bool { return shared(a, b) > 0 },
	"noneof":   func(a, b []byte) bool { return a[0] == '[' && b[0] == '[' && shared(a, b) == 0 },
	"contains": func(a, b []byte) bool {
		return contains(a, b) || a[0] == '"' && b[0] == '"' && strings.Contains(plain(a), plain(b))
	},
	"size": func(a, b []byte) bool {
		n, ok := size(a)
		return ok && equal(integer(int64(n)), b)
	},
	"empty": func(a, b []byte) bool {
		n, ok := size(a)
		return ok && equal(boolean(n == 0), b)
	},
}

// looselyEqual also lets a number equal a string that spells it, as Jayway does.
func looselyEqual(a, b []byte) bool {
	if a[0] == '"' && isNumber(b) {
		a, b = b, a
	}
	if isNumber(a) && b[0] == '"' {
		number, err := rawjson.Compact([]byte(plain(b)))
		return err == nil && equal(a, number)
	}
	return equal(a, b)
}

func ordered(signs ...int) func(a, b []byte) bool {
	return func(a, b []byte) bool {
		if isNumber(a) && isNumber(b) {
			return slices.Contains(signs, compareNumbers(a, b))
		}
		return a[0] == '"' && b[0] == '"' && slices.Contains(signs, strings.Compare(plain(a), plain(b)))
	}
}

func contains(array, value []byte) bool {
	want := string(appendIdentity(nil, value, 0))
	var id []byte
	for e := range rawjson.Elements(array) {
		if id = appendIdentity(id[:0], e, 0); string(id) == want {
			return true
		}
	}
	return false
}

// A set holds the elements of an array, by identity.
type set map[string]bool

func setOf(array []byte) set {
	s := set{}
	for e := range rawjson.Elements(array) {
		s[string(appendIdentity(nil, e, 0))] = true
	}
	return s
}

func (s set) has(value []byte) bool { return s[string(appendIdentity(nil, value, 0))] }

// shared counts the elements of a that are in b.
func shared(a, b []byte) int {
	n, others := 0, setOf(b)
	for e := range rawjson.Elements(a) {
		if others.has(e) {
			n++
		}
	}
	return n
}

func size(json []byte) (int, bool) {
	if s, ok := rawjson.String(json); ok {
		return len([]rune(s)), true
	}
	return count(json), json[0] == '['
}
