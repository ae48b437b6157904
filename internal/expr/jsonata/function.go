package jsonata

import (
	"slices"
	"strings"
)

type function struct {
	name      string
	arity     int       // how many arguments a higher-order function gives it
	signature signature // nil if it takes anything
	total     bool      // it runs even if its first argument is undefined
	fresh     bool      // it reads the clock or chance
	regex     *regex
	run       func(e *evaluator, args []value) value
}

// A signature lists the parameters of a function.
type signature []parameter

type parameter struct {
	types    string // letters of JSONata's signatures
	elements string // for an array, the types of its elements
	modifier byte   // ? optional, + repeated, - defaults to the context, or 0
}

func (s signature) contextual() bool { return len(s) > 0 && s[0].modifier == '-' }

// angled returns the start of s, up to the > that closes its opening <.
func angled(s string) string {
	depth := 0
	for i := range len(s) {
		switch s[i] {
		case '<':
			depth++
		case '>':
			if depth--; depth == 0 {
				return s[:i+1]
			}
		}
	}
	return ""
}

func parseSignature(text string) (signature, bool) {
	const maxParameters = 16
	if text == "" {
		return nil, false
	}
	s := signature{}
	for rest := text[1 : len(text)-1]; rest != "" && rest[0] != ':'; {
		size := 1
		switch c := rest[0]; {
		case len(s) > maxParameters:
			return nil, false
		case strings.IndexByte("bnslaofujx", c) >= 0:
			s = append(s, parameter{types: rest[:1]})
		case c == '(' && strings.Contains(rest, ")"):
			size = strings.Index(rest, ")") + 1
			s = append(s, parameter{types: rest[1 : size-1]})
		case c == '<' && len(s) > 0 && angled(rest) != "":
			size = len(angled(rest))
			s[len(s)-1].elements = rest[1:2]
		case strings.IndexByte("?+-", c) >= 0 && len(s) > 0:
			s[len(s)-1].modifier = c
		case c != ' ':
			return nil, false
		}
		rest = rest[size:]
	}
	return s, true
}

func hasType(v value, types string) bool {
	letter := typeOf(v)[0]
	if v == (null{}) {
		letter = 'l'
	}
	return v == nil || strings.IndexByte(types, letter) >= 0 || types == "x" ||
		types == "j" && letter != 'f' || types == "u" && strings.IndexByte("bnsl", letter) >= 0
}

func (p parameter) accepts(v value) bool {
	if p.types == "f" {
		return v != nil && hasType(v, "f")
	}
	return p.types == "a" || hasType(v, p.types) // any value stands for an array of one
}

// match assigns args to parameters. It returns one value for each, or more for
// one that repeats.
func (e *evaluator) match(s signature, args []value, context value, out []value) ([]value, bool) {
	if len(s) == 0 {
		return out, len(args) == 0
	}
	e.enter()
	defer e.leave()
	p := s[0]
	if len(args) > 0 && p.accepts(args[0]) {
		if v, ok := e.coerce(p, args[0]); ok {
			if p.modifier == '+' {
				if all, ok := e.match(s, args[1:], context, append(out, v)); ok {
					return all, true
				}
			}
			if all, ok := e.match(s[1:], args[1:], context, append(out, v)); ok {
				return all, true
			}
		}
	}
	switch {
	case p.modifier == '?':
		return e.match(s[1:], args, context, append(out, nil))
	case p.modifier == '-' && p.accepts(context):
		v, ok := e.coerce(p, context)
		all, matched := e.match(s[1:], args, context, append(out, v))
		return all, ok && matched
	}
	return nil, false
}

func (e *evaluator) coerce(p parameter, v value) (value, bool) {
	if s, ok := v.(string); ok {
		e.scan(len(s))
	}
	if p.types != "a" || v == nil {
		return v, true
	}
	items := e.items(v)
	if p.elements != "" && p.elements != "(" {
		e.spend(len(items))
		if slices.ContainsFunc(items, func(item value) bool { return !hasType(item, p.elements) }) {
			return nil, false
		}
	}
	if _, ok := v.(*array); !ok {
		v = &array{values: items}
	}
	return v, true
}

func (e *evaluator) apply(f *function, context value, args ...value) value {
	e.enter()
	defer e.leave()
	if f.signature != nil {
		matched, ok := e.match(f.signature, args, context, make([]value, 0, len(f.signature)))
		if !ok {
			types := make([]string, len(args))
			for i, arg := range args {
				types[i] = typeOf(arg)
			}
			throw("T0410: The arguments (%s) do not match the signature of function %q", strings.Join(types, ", "), f.name)
		}
		if args = matched; !f.total && args[0] == nil {
			return nil
		}
	}
	return f.run(e, args)
}

// callback applies a function to as many of args as it has parameters for.
func (e *evaluator) callback(f value, args ...value) value {
	fn := f.(*function)
	return settle(e.apply(fn, nil, args[:min(len(args), max(1, fn.arity))]...), false)
}

// call evaluates a call, with leading put before its own arguments.
func (e *evaluator) call(n *node, leading []value, context value, f *frame) value {
	fn, ok := e.eval(n.args[0], context, f).(*function)
	if !ok {
		throw("T1006: Attempted to invoke a non-function")
	}
	args := append(make([]value, 0, len(n.args)), leading...)
	var holes []int
	for _, arg := range n.args[1:] {
		if arg.kind == kindHole {
			holes = append(holes, len(args))
		}
		args = append(args, e.eval(arg, context, f))
	}
	if holes == nil {
		return e.apply(fn, context, args...)
	}
	return partial(fn, args, holes)
}

func partial(fn *function, fixed []value, holes []int) *function {
	return &function{name: fn.name, arity: len(holes), run: func(e *evaluator, given []value) value {
		e.spend(len(fixed))
		args := slices.Clone(fixed)
		for i := range min(len(holes), len(given)) {
			args[holes[i]] = given[i]
		}
		return e.apply(fn, nil, args...)
	}}
}

func lambda(n *node, context value, f *frame) *function {
	return &function{name: "lambda", arity: len(n.params), signature: n.signature, total: true,
		run: func(e *evaluator, args []value) value {
			e.spend(len(n.params))
			inner := &frame{outer: f}
			for i, name := range n.params {
				var v value
				if i < len(args) {
					v = args[i]
				}
				inner.vars.set(name, v)
			}
			return e.eval(n.args[0], context, inner)
		}}
}

// pipe evaluates a ~> b.
func (e *evaluator) pipe(n *node, context value, f *frame) value {
	left, right := e.eval(n.args[0], context, f), n.args[1]
	if right.kind == kindCall && !slices.ContainsFunc(right.args, func(arg *node) bool { return arg.kind == kindHole }) {
		return e.finish(right, e.call(right, []value{left}, context, f), f)
	}
	second, ok := e.eval(right, context, f).(*function)
	if !ok {
		throw("T2006: The right side of the function application operator ~> must be a function")
	}
	first, ok := left.(*function)
	if !ok {
		return e.apply(second, nil, left)
	}
	return &function{name: "chain", arity: 1, run: func(e *evaluator, args []value) value {
		return e.callback(second, e.callback(first, append(args, nil)[0]))
	}}
}

// builtins is filled by the files that hold the functions, and then only read.
var builtins = map[string]*function{}

// define adds a function that is undefined when its first argument is.
func define(name, parameters string, run func(e *evaluator, args []value) value) *function {
	s, ok := parseSignature("<" + parameters + ">")
	if !ok {
		panic("jsonata: bad signature for $" + name)
	}
	f := &function{name: name, arity: len(s), signature: s, run: run}
	builtins[name] = f
	return f
}

// defineFresh adds a function that reads the clock or chance.
func defineFresh(name, parameters string, run func(e *evaluator, args []value) value) {
	f := define(name, parameters, run)
	f.total, f.fresh = true, true
}

// str returns a string argument, or "" for undefined.
func str(v value) string {
	s, _ := v.(string)
	return s
}

// float returns a number argument, or absent for undefined.
func float(v value, absent float64) float64 {
	if n, ok := v.(number); ok {
		return n.f
	}
	return absent
}
