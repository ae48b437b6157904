package expr

import (
	"fmt"
	"slices"
	"strings"

	"github.com/maprun/maprun/internal/rawjson"
)

// A Path is a compiled JSONPath, in the dialect of Jayway JsonPath.
type Path struct {
	text     string
	root     root
	variable string
	steps    []step
	operands []*Path // the paths in its filters
	definite bool    // it gives one value, not a list of matches
	varies   bool    // it can see a Map's current item
}

type root uint8

const (
	rootInput root = iota
	rootContext
	rootVariable
	rootCurrent // @, in a filter
)

type step struct {
	kind    stepKind
	scan    bool // it follows "..", so applies at every depth
	names   []string
	indexes []int // for a slice, its two ends
	filter  filter
}

type stepKind uint8

const (
	stepName stepKind = iota
	stepNames
	stepIndex
	stepIndexes
	stepSlice
	stepWildcard
	stepFilter
	stepLength
)

func (p *Path) String() string { return p.text }

// IsReference reports whether p names one node, by members and indexes alone.
func (p *Path) IsReference() bool {
	return !slices.ContainsFunc(p.steps, func(s step) bool {
		return s.scan || s.kind != stepName && s.kind != stepIndex
	})
}

// Lookup returns what p selects. An indefinite path gives an array, and is
// found unless it passes a limit; Eval tells the two apart.
func (p *Path) Lookup(s Scope) (value []byte, found bool) {
	value, _ = p.find(s)
	return value, value != nil
}

// Eval is Lookup, with a miss reported as it is for InputPath.
func (p *Path) Eval(s Scope) ([]byte, error) {
	value, err := p.find(s)
	if value != nil || err != nil {
		return value, err
	}
	return nil, &Error{Name: runtimeError, Cause: fmt.Sprintf("Invalid path '%s' : No results for path: %s", p.text, p.bracketed())}
}

func (p *Path) bracketed() string {
	b := []byte("$" + p.variable)
	for _, s := range p.steps {
		switch s.kind {
		case stepIndex:
			b = fmt.Appendf(b, "[%d]", s.indexes[0])
		case stepLength:
			b = append(b, ".length()"...)
		default:
			b = fmt.Appendf(b, "['%s']", strings.Join(s.names, "','"))
		}
	}
	return string(b)
}

// find returns nil for a miss.
func (p *Path) find(s Scope) ([]byte, error) {
	if m := memoFor(s, p); m != nil {
		if !m.known {
			m.json, m.err = p.search(s)
			m.known = true
		}
		return m.json, m.err
	}
	return p.search(s)
}

func (p *Path) search(s Scope) ([]byte, error) {
	value, steps := p.start(s)
	if s.Memory != nil && p.lasting() {
		value, steps = s.Memory.descend(value, steps)
	}
	if p.definite {
		return descend(value, steps), nil
	}
	w := &walk{scope: s}
	value = w.collect(value, steps)
	if w.err != nil {
		return nil, w.err
	}
	return value, nil
}

// contextMember names the one member of the context that p reads, if there is one.
func (p *Path) contextMember() string {
	if len(p.steps) == 0 || p.steps[0].kind != stepName || p.steps[0].scan {
		return ""
	}
	return p.steps[0].names[0]
}

func (p *Path) start(s Scope) ([]byte, []step) {
	switch p.root {
	case rootVariable:
		return s.Env.Variable(p.variable), p.steps
	case rootContext:
		if member := p.contextMember(); member != "" {
			return s.Env.Context(member), p.steps[1:]
		}
		return s.Env.Context(""), p.steps
	default:
		return s.Input, p.steps
	}
}

// descend follows steps that each give at most one value.
func descend(value []byte, steps []step) []byte {
	for i := 0; i < len(steps) && len(value) > 0; i++ {
		switch s := &steps[i]; s.kind {
		case stepName:
			value = rawjson.Member(value, s.names[0])
		case stepIndex:
			value = element(value, s.indexes[0])
		case stepNames:
			value = pick(value, s.names)
		default:
			value = length(value)
		}
	}
	return value
}

// element returns nil if there is none. A negative index counts from the end.
func element(array []byte, index int) []byte {
	if index < 0 {
		index += count(array)
	}
	for e := range rawjson.Elements(array) {
		if index == 0 {
			return e
		}
		index--
	}
	return nil
}

func pick(object []byte, names []string) []byte {
	if object[0] != '{' {
		return nil
	}
	all := membersOf(object)
	var picked members
	for _, name := range names {
		if value := all.get(name); value != nil {
			picked.set(name, value)
		}
	}
	return picked.json()
}

func length(value []byte) []byte {
	switch value[0] {
	case '[':
		return integer(int64(count(value)))
	case '{':
		return integer(int64(len(membersOf(value).names)))
	}
	return jsonNull
}

// members is an object opened one level, for functions that rearrange it.
type members struct {
	names  []string
	values map[string][]byte
}

func membersOf(objects ...[]byte) members {
	var m members
	for _, object := range objects {
		for name, value := range rawjson.Members(object) {
			m.set(name, value)
		}
	}
	return m
}

func (m *members) get(name string) []byte { return m.values[name] }

func (m *members) set(name string, value []byte) {
	if m.values == nil {
		m.values = map[string][]byte{}
	}
	if m.values[name] == nil {
		m.names = append(m.names, name)
	}
	m.values[name] = value
}

func (m *members) json() []byte {
	out := []byte{'{'}
	for _, name := range m.names {
		out = append(appendName(out, name), m.values[name]...)
	}
	return append(out, '}')
}

// maxWork bounds the bytes that one path may pass over, since scans and
// filters multiply when they are combined.
const maxWork = 1 << 30

var errTooMuchWork = &Error{
	Name:  runtimeError,
	Cause: "The JSONPath searches too much data. Use fewer deep scans and nested filters, or start it further down.",
}

// A walk is one evaluation of an indefinite path.
type walk struct {
	scope Scope
	work  int64
	depth int
	fixed map[*Path][]byte // filter operands that do not depend on @
	err   error
}

func (w *walk) spend(bytes int) bool {
	if w.work += int64(bytes) + 32; w.work > maxWork && w.err == nil {
		w.err = errTooMuchWork
	}
	return w.err == nil
}

func (w *walk) collect(value []byte, steps []step) []byte {
	out := w.visit([]byte{'['}, value, steps)
	return append(out, ']')
}

// visit appends every match of steps in value.
func (w *walk) visit(out, value []byte, steps []step) []byte {
	if len(value) == 0 || !w.spend(len(value)) {
		return out
	}
	if len(steps) == 0 {
		if len(out)+len(value) > MaxSize {
			w.err = errTooLarge
			return out
		}
		return append(separate(out), value...)
	}
	if !steps[0].scan {
		return w.apply(out, value, steps)
	}
	if w.depth++; w.depth > 2*rawjson.MaxDepth {
		w.err = errTooMuchWork
	}
	// A scan meets an array's elements by itself, so a filter skips the array.
	if value[0] == '{' || value[0] == '[' && steps[0].kind != stepFilter {
		out = w.apply(out, value, steps)
	}
	out = w.children(out, value, steps)
	w.depth--
	return out
}

func (w *walk) children(out, value []byte, steps []step) []byte {
	for e := range rawjson.Elements(value) {
		out = w.visit(out, e, steps)
	}
	for _, member := range rawjson.QuotedMembers(value) {
		out = w.visit(out, member, steps)
	}
	return out
}

func (w *walk) apply(out, value []byte, steps []step) []byte {
	s, rest := &steps[0], steps[1:]
	switch {
	case s.kind == stepWildcard:
		return w.children(out, value, rest)
	case s.kind == stepFilter && value[0] == '{':
		if s.filter(w, value) {
			out = w.visit(out, value, rest)
		}
	case s.kind == stepFilter:
		for e := range rawjson.Elements(value) {
			if w.err == nil && s.filter(w, e) {
				out = w.visit(out, e, rest)
			}
		}
	case s.kind == stepSlice:
		elements := slices.Collect(rawjson.Elements(value))
		for i := clamp(s.indexes[0], len(elements)); i < clamp(s.indexes[1], len(elements)); i++ {
			out = w.visit(out, elements[i], rest)
		}
	case s.kind == stepIndexes:
		for _, i := range s.indexes {
			if w.spend(len(value)) {
				out = w.visit(out, element(value, i), rest)
			}
		}
	case s.kind == stepNames && len(rest) > 0:
		for _, name := range s.names {
			if w.spend(len(value)) {
				out = w.visit(out, rawjson.Member(value, name), rest)
			}
		}
	case s.kind == stepNames:
		// A scan takes only the objects that have every name.
		if picked := pick(value, s.names); w.spend(32*len(s.names)) && (!s.scan || len(membersOf(picked).names) == len(s.names)) {
			out = w.visit(out, picked, rest)
		}
	default:
		return w.visit(out, descend(value, steps[:1]), rest)
	}
	return out
}

// clamp turns an end of a slice into an offset from 0 to n.
func clamp(i, n int) int {
	if i < 0 {
		i += n
	}
	return max(0, min(i, n))
}
