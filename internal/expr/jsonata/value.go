package jsonata

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/maprun/maprun/internal/rawjson"
)

// A value is nil (undefined), null, bool, number, string, *array, *object or
// *function. Nothing changes a value once it has been returned.
type value any

type null struct{}

type number struct {
	f      float64
	digits string // as written, unless it was computed
}

func num[T int | int64 | float64](n T) value { return number{f: float64(n)} }

// finite is num for the results of arithmetic.
func finite(f float64) value {
	if math.IsInf(f, 0) || math.IsNaN(f) {
		throw("D1001: Number out of range: %v", f)
	}
	return number{f: f}
}

// long reports whether n was written as an integer that a float64 may not hold.
func (n number) long() bool { return len(n.digits) > 15 && !strings.ContainsAny(n.digits, ".eE") }

type array struct {
	raw    []byte // the JSON it came from, if it did
	opened bool
	values []value

	sequence  bool // it holds matches: none is undefined, and one is that one
	keep      bool // a sequence that stays an array, because of []
	construct bool // built by [...] in a path, so never flattened
}

type object struct {
	raw    []byte
	opened bool
	names  []string
	values []value
	index  map[string]int // once there are many names

	// $states and its context are fetched on demand.
	fetch func(name string) value
	all   func() []byte
}

// decode leaves arrays and objects closed.
func decode(json []byte) value {
	if len(json) == 0 {
		return nil
	}
	switch json[0] {
	case '{':
		return &object{raw: json}
	case '[':
		return &array{raw: json}
	case '"':
		s, _ := rawjson.String(json)
		return s
	case 'n':
		return null{}
	case 't', 'f':
		return json[0] == 't'
	}
	n := number{digits: string(json)}
	n.f, _ = strconv.ParseFloat(n.digits, 64) // too large gives infinity, which arithmetic refuses
	return n
}

// items returns an array's elements, any other value alone, and nothing for undefined.
func (e *evaluator) items(v value) []value {
	a, ok := v.(*array)
	switch {
	case v == nil:
		return nil
	case !ok:
		return []value{v}
	case a.raw != nil && !a.opened:
		e.scan(len(a.raw))
		var values []value
		for element := range rawjson.Elements(a.raw) {
			e.spend(1)
			values = append(values, decode(element))
		}
		a.values, a.opened = values, true
	}
	return a.values
}

const slotSize = 32 // an element, and its share of the value behind it

func (e *evaluator) push(a *array, values ...value) {
	if len(values) == 1 && values[0] == nil {
		return
	}
	e.reserve(slotSize * len(values))
	a.values = append(a.values, values...)
}

func sequence() *array { return &array{sequence: true} }

// settle turns a sequence into the value that it stands for.
func settle(v value, keep bool) value {
	a, ok := v.(*array)
	switch {
	case !ok || !a.sequence:
		return v
	case len(a.values) == 0:
		return nil
	case keep:
		return &array{values: a.values, sequence: true, keep: true}
	case len(a.values) == 1 && !a.keep:
		return a.values[0]
	}
	return a
}

func (e *evaluator) open(o *object) *object {
	if o.all != nil {
		o.raw, o.all, o.fetch = o.all(), nil, nil
	}
	if o.raw != nil && !o.opened {
		e.scan(len(o.raw))
		for name, member := range rawjson.Members(o.raw) {
			e.spend(2)
			o.set(name, decode(member))
		}
		o.opened = true
	}
	return o
}

func (e *evaluator) get(o *object, name string) value {
	if o.fetch != nil {
		return o.fetch(name)
	}
	e.scan(len(name))
	if i := e.open(o).find(name); i >= 0 {
		return o.values[i]
	}
	return nil
}

func (e *evaluator) set(o *object, name string, v value) {
	if v != nil {
		e.reserve(2 * slotSize)
		e.scan(len(name))
		o.set(name, v)
	}
}

func (o *object) find(name string) int {
	if o.index == nil {
		return slices.Index(o.names, name)
	}
	return o.index[name] - 1
}

func (o *object) set(name string, v value) {
	if i := o.find(name); i >= 0 {
		o.values[i] = v
		return
	}
	o.names, o.values = append(o.names, name), append(o.values, v)
	if o.index == nil && len(o.names) > 16 {
		o.index = map[string]int{}
	}
	for i := len(o.index); o.index != nil && i < len(o.names); i++ {
		o.index[o.names[i]] = i + 1
	}
}

func (e *evaluator) truthy(v value) bool {
	switch v := v.(type) {
	case bool:
		return v
	case string:
		return v != ""
	case number:
		return v.f != 0
	case *object:
		return len(e.open(v).names) > 0
	case *array:
		e.enter()
		defer e.leave()
		e.spend(len(v.values))
		return slices.ContainsFunc(e.items(v), e.truthy)
	}
	return false
}

func (e *evaluator) equal(a, b value) bool {
	e.enter()
	defer e.leave()
	switch a := a.(type) {
	case string:
		e.scan(len(a))
	case number:
		b, ok := b.(number)
		return ok && a.f == b.f && (!a.long() || !b.long() || a.digits == b.digits)
	case *array:
		b, ok := b.(*array)
		return ok && slices.EqualFunc(e.items(a), e.items(b), e.equal)
	case *object:
		b, ok := b.(*object)
		if !ok || len(e.open(a).names) != len(e.open(b).names) {
			return false
		}
		for i, name := range a.names {
			if !e.equal(a.values[i], e.get(b, name)) {
				return false
			}
		}
		return true
	}
	return a == b
}

func typeOf(v value) string {
	switch v.(type) {
	case null:
		return "null"
	case bool:
		return "boolean"
	case number:
		return "number"
	case string:
		return "string"
	case *array:
		return "array"
	case *object:
		return "object"
	case *function:
		return "function"
	}
	return "undefined"
}

// An encoder writes values as JSON.
type encoder struct {
	*evaluator
	out     []byte
	display bool // for $string: 15 significant digits, and functions as ""
	sorted  bool // members by name, so that equal values give equal text
	indent  bool
}

func (e *evaluator) encode(v value) []byte {
	w := encoder{evaluator: e}
	w.write(v, 0)
	return w.out
}

// text is $string.
func (e *evaluator) text(v value, indent bool) string {
	switch v := v.(type) {
	case nil, *function:
		return ""
	case string:
		return v
	}
	w := encoder{evaluator: e, display: true, indent: indent}
	w.write(v, 0)
	return string(w.out)
}

func (w *encoder) put(json []byte) {
	w.reserve(2 * len(json))
	w.out = append(w.out, json...)
}

func (w *encoder) putString(s string) {
	before := len(w.out)
	w.out = rawjson.AppendString(w.out, s)
	w.reserve(2 * (len(w.out) - before))
}

func (w *encoder) write(v value, depth int) {
	if depth > rawjson.MaxDepth {
		panic(thrown{rawjson.ErrTooDeep})
	}
	switch v := v.(type) {
	case nil, null:
		w.put([]byte("null"))
	case bool:
		w.put(strconv.AppendBool(nil, v))
	case string:
		w.putString(v)
	case number:
		w.writeNumber(v)
	case *function:
		if !w.display {
			panic(thrown{ErrFunction})
		}
		w.putString("")
	case *array:
		if v.raw != nil && !w.display {
			w.put(v.raw)
			return
		}
		items := w.items(v)
		w.list("[]", len(items), depth, func(i int) { w.write(items[i], depth+1) })
	case *object:
		w.writeObject(v, depth)
	}
}

func (w *encoder) writeNumber(n number) {
	if n.digits != "" && (!w.display || n.long()) {
		w.put([]byte(n.digits))
		return
	}
	f := finite(n.f).(number).f
	if w.display && !w.sorted && f != math.Trunc(f) {
		f, _ = strconv.ParseFloat(strconv.FormatFloat(f, 'g', 15, 64), 64)
	}
	if f == 0 {
		f = 0 // not minus zero
	}
	w.put([]byte(jsontext.Float(f).String()))
}

func (w *encoder) writeObject(o *object, depth int) {
	if o.raw != nil && !w.display {
		w.put(o.raw)
		return
	}
	names := w.open(o).names
	if w.sorted {
		names = slices.Sorted(slices.Values(names))
	}
	w.list("{}", len(names), depth, func(i int) {
		w.putString(names[i])
		if w.out = append(w.out, ':'); w.indent {
			w.out = append(w.out, ' ')
		}
		w.write(w.get(o, names[i]), depth+1)
	})
}

func (w *encoder) list(brackets string, n, depth int, item func(i int)) {
	w.reserve(4 + 2*n)
	w.out = append(w.out, brackets[0])
	for i := range n {
		if i > 0 {
			w.out = append(w.out, ',')
		}
		w.newline(depth + 1)
		item(i)
	}
	if n > 0 {
		w.newline(depth)
	}
	w.out = append(w.out, brackets[1])
}

func (w *encoder) newline(depth int) {
	if w.indent {
		w.put([]byte("\n" + strings.Repeat("  ", depth)))
	}
}
