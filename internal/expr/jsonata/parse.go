package jsonata

import "slices"

// maxNesting bounds the height of a syntax tree, counting each operator of a chain.
const maxNesting = 1000

type kind uint8

const (
	kindLiteral kind = iota
	kindRegex
	kindName
	kindVariable
	kindWildcard
	kindDescendants
	kindParent
	kindPath      // args are its steps
	kindSort      // a step; args are its terms
	kindNegate    // args[0]
	kindBinary    // text is the operator
	kindRange     // args[0]..args[1]
	kindArray     // args are its elements
	kindObject    // args alternate between names and values
	kindBlock     // args in order
	kindCondition // if, then, and perhaps else
	kindBind      // text := args[0]
	kindCall      // the function, then its arguments
	kindHole      // ? as an argument
	kindLambda    // args[0] is the body
	kindApply     // args[0] ~> args[1]
	kindTransform // pattern, update, and perhaps delete
)

type node struct {
	kind      kind
	text      string
	args      []*node
	literal   value
	regex     *regex
	params    []string
	signature signature

	stages     []stage // the [...] and #$i that follow it
	group      []*node // the {...} that follows it
	focus      string  // the @$v that follows it
	keepArray  bool    // [] follows it
	descending bool    // as a term of a sort
	step       bool    // it is a step of a path, which runs its stages
	construct  bool    // an array that starts or ends a path
	tuples     bool    // a path that uses @, # or %

	contextFree bool // its value does not depend on $
	invariant   bool // nor on the Map item, local variables, time or chance
}

// A stage has a filter, or the name of a variable for the position.
type stage struct {
	filter *node
	index  string
}

var bindingPower = map[string]int{
	"[": 80, "(": 80, "@": 80, "#": 80, ".": 75, "{": 70,
	"*": 60, "/": 60, "%": 60, "+": 50, "-": 50, "&": 50,
	"=": 40, "!=": 40, "<": 40, "<=": 40, ">": 40, ">=": 40, "in": 40, "^": 40, "~>": 40,
	"and": 30, "or": 25, "?": 20, ":=": 10,
}

type parser struct {
	lexer
	nesting int
}

func parse(source string) (root *node, err error) {
	defer catch(&err)
	p := &parser{lexer: lexer{source: source}}
	p.advance()
	root = p.expression(0)
	if p.token.kind != tokenEnd {
		p.unexpected()
	}
	return root, nil
}

func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case thrown:
		*err = r.error
	default:
		panic(r)
	}
}

func (p *parser) unexpected() {
	if p.token.kind == tokenEnd {
		p.fail("S0207", "unexpected end of expression")
	}
	p.fail("S0201", "syntax error: unexpected %q", p.source[p.token.start:p.pos])
}

func (p *parser) at(operator string) bool {
	return p.token.kind == tokenOperator && p.token.text == operator
}

func (p *parser) take(operator string) bool {
	if !p.at(operator) {
		return false
	}
	p.advance()
	return true
}

func (p *parser) expect(operator string) {
	if !p.take(operator) {
		p.fail("S0202", "expected %q", operator)
	}
}

// list reads items separated by commas, and the bracket that closes them.
func (p *parser) list(closing string, item func()) {
	for more := !p.at(closing); more; more = p.take(",") {
		item()
	}
	p.expect(closing)
}

func (p *parser) deepen() {
	if p.nesting++; p.nesting > maxNesting {
		p.fail("S0201", "more than %d operators are nested or chained", maxNesting)
	}
}

func (p *parser) expression(power int) *node {
	outer := p.nesting
	p.deepen()
	left := p.operand()
	for p.token.kind == tokenOperator && bindingPower[p.token.text] > power {
		p.deepen()
		operator := p.token.text
		p.advance()
		left = p.infix(left, operator)
	}
	p.nesting = outer
	return left
}

func (p *parser) operand() *node {
	t := p.token
	if p.at("/") {
		n := &node{kind: kindRegex, regex: p.regex()}
		p.advance()
		return n
	}
	if t.kind == tokenEnd || t.kind == tokenOperator &&
		!slices.Contains([]string{"and", "or", "in", "*", "**", "%", "-", "(", "[", "{", "|"}, t.text) {
		p.unexpected()
	}
	p.advance()
	switch {
	case t.kind == tokenLiteral:
		return &node{kind: kindLiteral, literal: t.literal}
	case t.kind == tokenVariable:
		return &node{kind: kindVariable, text: t.text}
	case t.kind == tokenName && (t.text == "function" || t.text == "λ") && p.take("("):
		return p.lambda()
	case t.kind == tokenName || t.text == "and" || t.text == "or" || t.text == "in":
		return pathOf(&node{kind: kindName, text: t.text})
	}
	return p.prefix(t.text)
}

func (p *parser) prefix(operator string) *node {
	n := &node{}
	switch operator {
	case "*":
		n.kind = kindWildcard
	case "**":
		n.kind = kindDescendants
	case "%":
		return pathOf(&node{kind: kindParent})
	case "-":
		n.kind, n.args = kindNegate, []*node{p.expression(70)}
	case "(":
		n.kind = kindBlock
		for more := true; more && !p.at(")"); more = p.take(";") {
			n.args = append(n.args, p.expression(0))
		}
		p.expect(")")
	case "[":
		n.kind = kindArray
		p.list("]", func() {
			item := p.expression(0)
			if p.take("..") {
				item = &node{kind: kindRange, args: []*node{item, p.expression(0)}}
			}
			n.args = append(n.args, item)
		})
	case "{":
		n.kind, n.args = kindObject, p.members()
	case "|":
		n.kind, n.args = kindTransform, []*node{p.expression(0)}
		p.expect("|")
		if n.args = append(n.args, p.expression(0)); p.take(",") {
			n.args = append(n.args, p.expression(0))
		}
		p.expect("|")
	}
	return n
}

func (p *parser) members() []*node {
	members := []*node{}
	p.list("}", func() {
		name := p.expression(0)
		p.expect(":")
		members = append(members, name, p.expression(0))
	})
	return members
}

func (p *parser) variable() string {
	t := p.token
	if t.kind != tokenVariable || t.text == "" {
		p.fail("S0214", "expected a variable name that starts with $")
	}
	p.advance()
	return t.text
}

func (p *parser) lambda() *node {
	n := &node{kind: kindLambda}
	p.list(")", func() { n.params = append(n.params, p.variable()) })
	if p.at("<") {
		text := angled(p.source[p.token.start:])
		var ok bool
		if n.signature, ok = parseSignature(text); !ok {
			p.fail("S0401", "the function signature is not valid")
		}
		p.pos = p.token.start + len(text)
		p.advance()
	}
	p.expect("{")
	n.args = []*node{p.expression(0)}
	p.expect("}")
	return n
}

func (p *parser) infix(left *node, operator string) *node {
	switch operator {
	case ".":
		return p.extend(left, p.expression(bindingPower["."]))
	case "[", "@", "#":
		return p.suffix(left, operator)
	case "{":
		if left.group != nil {
			p.fail("S0210", "each step can only have one grouping expression")
		}
		left.group = p.members()
		return left
	case "^":
		return p.sort(left)
	case "(":
		call := &node{kind: kindCall, args: []*node{left}}
		p.list(")", func() {
			if p.take("?") {
				call.args = append(call.args, &node{kind: kindHole})
			} else {
				call.args = append(call.args, p.expression(0))
			}
		})
		return call
	case "?":
		n := &node{kind: kindCondition, args: []*node{left, p.expression(0)}}
		if p.take(":") {
			n.args = append(n.args, p.expression(0))
		}
		return n
	case ":=":
		if left.kind != kindVariable || left.text == "" || left.stages != nil || left.group != nil {
			p.fail("S0212", "the left side of := must be a variable name that starts with $")
		}
		return &node{kind: kindBind, text: left.text, args: []*node{p.expression(bindingPower[":="] - 1)}}
	case "~>":
		right := p.expression(bindingPower[operator])
		return &node{kind: kindApply, args: []*node{left, right}, keepArray: left.keepArray || right.keepArray}
	}
	return &node{kind: kindBinary, text: operator, args: []*node{left, p.expression(bindingPower[operator])}}
}

func pathOf(n *node) *node {
	if n.kind == kindPath {
		return n
	}
	return &node{kind: kindPath, args: []*node{n}, keepArray: n.keepArray}
}

// extend joins two operands of a dot into one path.
func (p *parser) extend(left, right *node) *node {
	path, rest := pathOf(left), pathOf(right)
	joint := len(path.args)
	rest.args[0].step = true
	path.args = append(path.args, rest.args...)
	path.keepArray = path.keepArray || rest.keepArray
	path.tuples = path.tuples || rest.tuples
	for _, step := range path.args[joint-1:] {
		if step.kind != kindLiteral {
			continue
		}
		name, ok := step.literal.(string)
		if !ok {
			p.fail("S0213", "a literal %s cannot be a step of a path", typeOf(step.literal))
		}
		step.kind, step.text = kindName, name
	}
	for _, end := range []*node{path.args[0], path.args[len(path.args)-1]} {
		end.construct = end.kind == kindArray
	}
	return path
}

// suffix attaches [...], @$v or #$i to left, or to its last step.
func (p *parser) suffix(left *node, operator string) *node {
	if operator == "[" && p.take("]") {
		left.keepArray = true
		return left
	}
	if operator != "[" {
		left = pathOf(left)
		left.tuples = true
	}
	last := left
	if left.kind == kindPath {
		last = left.args[len(left.args)-1]
		last.step = true
	}
	switch operator {
	case "[":
		if last.group != nil {
			p.fail("S0209", "a predicate cannot follow a grouping expression in a step")
		}
		last.stages = append(last.stages, stage{filter: p.expression(0)})
		p.expect("]")
	case "#":
		last.stages = append(last.stages, stage{index: p.variable()})
	default:
		if last.kind == kindSort || slices.ContainsFunc(last.stages, func(s stage) bool { return s.filter != nil }) {
			p.fail("S0215", "@ must come before any predicate or sort of its step")
		}
		last.focus = p.variable()
	}
	return left
}

func (p *parser) sort(left *node) *node {
	sort := &node{kind: kindSort, step: true}
	p.expect("(")
	p.list(")", func() {
		descending := !p.take("<") && p.take(">")
		term := p.expression(0)
		term.descending = descending
		sort.args = append(sort.args, term)
	})
	path := pathOf(left)
	path.args = append(path.args, sort)
	return path
}
