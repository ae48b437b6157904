package expr

import (
	"errors"
	"fmt"
	"strings"

	"github.com/maprun/maprun/internal/rawjson"
)

const maxCallDepth = 10

// A call is a compiled use of an intrinsic function.
type call struct {
	text   string
	run    func(*arguments) []byte
	args   []Value
	pieces []string // for States.Format with a literal template, the text around each {}
	varies bool     // it is random, or can see a Map's current item
}

// ParseCall compiles a path or a call of an intrinsic function.
func ParseCall(text string) (Value, error) {
	if strings.HasPrefix(text, "$") {
		path, err := ParsePath(text)
		if err != nil {
			return nil, err
		}
		return path, nil
	}
	p := &parser{text: text}
	p.skipSpace()
	c := p.call(1)
	if p.finish(); p.err != nil {
		return nil, fmt.Errorf("%q is not a path or an intrinsic function call: %w", excerpt([]byte(text)), p.err)
	}
	return c, nil
}

func (p *parser) call(depth int) *call {
	start := p.pos
	name := p.word()
	short, prefixed := strings.CutPrefix(name, "States.")
	f, known := intrinsics[short]
	switch {
	case !prefixed:
		p.pos = start
		p.fail("expected $ or States.")
	case !known:
		p.fail("there is no function %s", name)
	case depth > maxCallDepth:
		p.fail("calls are nested more than %d deep", maxCallDepth)
	}
	c := &call{run: f.run}
	p.expect("(")
	p.skipSpace()
	for more := p.peek() != ')'; more; more = p.token(",") {
		from := p.pos
		arg := p.argument(depth)
		if _, literal := arg.(constant); !literal {
			c.varies = c.varies || !invariant(arg)
		} else if p.err == nil && short == "Format" && len(c.args) == 0 && p.text[from] == '\'' {
			c.pieces = splitFormat(p.text[from+1 : p.pos-1])
		}
		c.args = append(c.args, arg)
	}
	p.expect(")")
	if len(c.args) < f.least || len(c.args) > f.most {
		p.fail("%s is called as %s(%s), not with %d arguments", name, name, f.usage, len(c.args))
	}
	c.text = p.text[start:p.pos]
	c.varies = c.varies || short == "UUID" || short == "MathRandom" && len(c.args) == 2
	return c
}

func (p *parser) argument(depth int) Value {
	switch {
	case p.peek() == '$':
		return p.path(",)")
	case p.take("'"):
		return Constant(quote(p.callString()))
	case strings.HasPrefix(p.text[p.pos:], "States."):
		return p.call(depth + 1)
	}
	json, err := rawjson.Compact([]byte(p.word()))
	if err != nil {
		p.fail("expected a 'string', number, true, false, null, path or call")
	}
	return Constant(json)
}

// escapable lists what a backslash may precede in a string of a call.
const escapable = `'{}\`

func (p *parser) callString() string {
	var text []byte
	for !p.done() && p.peek() != '\'' {
		if p.take(`\`) && strings.IndexByte(escapable, p.peek()) < 0 {
			p.fail(`a backslash may only come before ' { } or \`)
			break
		}
		text = append(text, p.peek())
		p.pos++
	}
	p.expect("'")
	return string(text)
}

// splitFormat returns the unescaped text around each {} of a template.
func splitFormat(template string) []string {
	var pieces []string
	var piece []byte
	for i := 0; i < len(template); i++ {
		switch {
		case strings.HasPrefix(template[i:], "{}"):
			pieces, piece = append(pieces, string(piece)), piece[:0]
			i++
			continue
		case template[i] == '\\' && i+1 < len(template) && strings.IndexByte(escapable, template[i+1]) >= 0:
			i++
		}
		piece = append(piece, template[i])
	}
	return append(pieces, string(piece))
}

func (c *call) Eval(s Scope) ([]byte, error) {
	m := memoFor(s, c)
	if m == nil {
		return c.evaluate(s)
	}
	if !m.known {
		m.json, m.err = c.evaluate(s)
		m.known = true
	}
	return m.json, m.err
}

func (c *call) evaluate(s Scope) ([]byte, error) {
	a := &arguments{call: c, scope: s}
	a.values = a.room[:0]
	size := 0
	for _, arg := range c.args {
		value, err := c.argument(arg, s)
		if err != nil {
			return nil, err
		}
		if size += len(value); size > MaxSize {
			return nil, errTooLarge
		}
		a.values = append(a.values, value)
	}
	out := c.run(a)
	switch {
	case a.err != nil:
		return nil, &Error{Name: runtimeError, Cause: fmt.Sprintf(
			"There was an error while evaluating the intrinsic function: %s. %v", c.text, a.err)}
	case len(out) > MaxSize:
		return nil, errTooLarge
	}
	return out, nil
}

func (c *call) argument(arg Value, s Scope) ([]byte, error) {
	path, ok := arg.(*Path)
	if !ok {
		return arg.Eval(s)
	}
	value, err := path.find(s)
	if value != nil || err != nil {
		return value, err
	}
	return nil, &Error{Name: runtimeError, Cause: fmt.Sprintf(
		"The function '%s' had the following error: The JsonPath argument for the field '%s' could not be found in the input '%s'",
		c.text, path, path.searched(s))}
}

// arguments are the evaluated arguments of one call. The getters keep the
// first error and then return zero values, so a function need not check each.
type arguments struct {
	call   *call
	scope  Scope
	values [][]byte
	room   [4][]byte
	err    error
}

func (a *arguments) fail(problem string) []byte {
	if a.err == nil {
		a.err = errors.New(problem)
	}
	return nil
}

func (a *arguments) invalid(i int, want string) []byte {
	return a.fail(fmt.Sprintf("Invalid arguments: argument %d must be %s, but is %s", i+1, want, excerpt(a.values[i])))
}
