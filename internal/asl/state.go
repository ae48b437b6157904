package asl

import (
	"regexp"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/maprun/maprun/internal/expr"
	"github.com/maprun/maprun/internal/rawjson"
)

func (c *compiler) state(s *State, n *node) {
	o := c.object(n)
	if o == nil {
		return
	}
	typeNode := o.take("Type")
	if typeNode == nil {
		c.refuse(n, "These fields are required: [Type]")
	}
	s.Type = Type(c.oneOf(typeNode, "", "Pass", "Task", "Choice", "Wait", "Succeed", "Fail", "Parallel", "Map"))
	if s.Type == "" {
		return
	}
	defer o.close()
	o.comment()
	language := o.take("QueryLanguage")
	s.JSONata = c.language(language, c.defaultJSONata)
	// A Distributed Map's child is an execution of its own, so it may choose.
	if c.defaultJSONata && !s.JSONata && !c.child {
		c.refuse(language, "'QueryLanguage' can not be 'JSONPath' if set to 'JSONata' for whole state machine")
	}
	c.stateNode, c.jsonata = n, s.JSONata

	switch s.Type {
	case Pass:
		s.Arguments = c.template(o.jsonPathOnly("Parameters"), expr.Allow{})
		if result := o.jsonPathOnly("Result"); result != nil {
			s.Result = result.raw
		}
	case Task:
		c.task(s, o)
	case Choice:
		for _, rule := range c.someElements(o.require("Choices")) {
			s.Choices = append(s.Choices, c.rule(rule))
		}
		s.Next = c.transition(o.take("Default"))
	case Wait:
		s.Wait = c.wait(o)
	case Fail:
		s.Error, s.Cause = c.failText(o, "Error"), c.failText(o, "Cause")
	case Parallel:
		s.Arguments = c.template(o.byLanguage("Parameters", "Arguments"), expr.Allow{})
		for i, n := range c.someElements(o.require("Branches")) {
			if branch := c.object(n); branch != nil {
				s.Branches = append(s.Branches, c.innerFlow(branch, s, i))
			}
		}
	case Map:
		c.mapState(s, o)
	}
	if s.Type != Fail {
		c.dataFlow(s, o)
	}
	c.exit(s, o)
}

// dataFlow compiles the fields that shape a state's input, result and errors.
func (c *compiler) dataFlow(s *State, o *object) {
	works := s.Type == Task || s.Type == Parallel || s.Type == Map
	s.InputPath = c.filter(o.jsonPathOnly("InputPath"))
	output := o.byLanguage("OutputPath", "Output")
	if c.jsonata {
		s.Output = c.template(output, expr.Allow{Result: works})
	} else {
		s.Output = c.filter(output)
	}
	if s.Type == Succeed {
		return
	}
	assign := o.take("Assign")
	s.Assign = c.assign(assign, expr.Allow{Result: works})
	if works || s.Type == Pass {
		s.ResultPath = c.resultPath(o.jsonPathOnly("ResultPath"))
	}
	if works {
		s.ResultSelector = c.template(o.jsonPathOnly("ResultSelector"), expr.Allow{})
		s.Retry, s.Catch = c.retriers(o.take("Retry")), c.catchers(o.take("Catch"))
	}
	if c.jsonata {
		s.discardsResult = output != nil && !maySeeResult(output) && !maySeeResult(assign)
	} else {
		s.discardsResult = s.ResultPath == expr.Discard && s.ResultSelector == nil && s.Assign == nil
	}
}

var (
	awayFromResult = regexp.MustCompile(`\$states\.(input|context)\b`)
	towardsResult  = regexp.MustCompile(`\$states|\.[ (]*%|%\.`)
)

// maySeeResult errs towards true: an expression can reach the result without
// spelling $states.result, by $lookup($states, 'result') or the parent operator.
func maySeeResult(n *node) bool {
	if n == nil {
		return false
	}
	text := jsontext.Value(n.raw).Clone()
	err := text.Format() // undoes needless escapes
	return err != nil || towardsResult.Match(awayFromResult.ReplaceAll(text, nil))
}

// exit compiles Next and End.
func (c *compiler) exit(s *State, o *object) {
	passes := s.Type != Choice && s.Type != Succeed && s.Type != Fail
	if !passes {
		o.takeIf(false, "Disabled", "needs a state with Next or End, to pass the input on to")
		c.graph.ends = c.graph.ends || s.Type != Choice
		return
	}
	s.Disabled = c.flag(o.extension("Disabled"))
	next, endNode := o.take("Next"), o.take("End")
	end := c.flag(endNode)
	s.Next = c.transition(next)
	c.graph.ends = c.graph.ends || end
	switch {
	case next != nil && end:
		c.either(next, endNode)
	case next == nil && endNode == nil:
		o.missing("Next", "End")
	case next == nil && string(endNode.raw) == "false":
		c.refuse(endNode, "A state without Next must have End set to true")
	}
}

// filter compiles InputPath or OutputPath.
func (c *compiler) filter(n *node) expr.Value {
	if n == nil || rawjson.IsString(n.raw, "$") {
		return nil
	}
	if string(n.raw) == "null" {
		return expr.Constant([]byte("{}"))
	}
	if path := c.path(n); path != nil {
		return path
	}
	return nil
}

func (c *compiler) resultPath(n *node) *expr.Target {
	if n != nil && string(n.raw) == "null" {
		return expr.Discard
	}
	text, ok := c.text(n)
	if !ok || text == "$" {
		return nil
	}
	target, err := expr.ParseTarget(text)
	if err != nil {
		c.refuse(n, "Value is not a Reference Path: %v", err)
	}
	return target
}

func (c *compiler) path(n *node) *expr.Path {
	text, ok := c.text(n)
	if !ok {
		return nil
	}
	path, err := expr.ParsePath(text)
	if err != nil {
		c.refuse(n, "Value must be a valid JSONPath: %v", err)
		return nil
	}
	c.use(n, path)
	return path
}

func (c *compiler) referencePath(n *node) *expr.Path {
	path := c.path(n)
	if path != nil && !path.IsReference() {
		c.refuse(n, "Value is not a Reference Path: it must name one value, without wildcards, slices, filters or functions")
	}
	return path
}

// template compiles a payload template or, in a JSONata state, a value that
// may hold expressions.
func (c *compiler) template(n *node, allow expr.Allow) expr.Value {
	if n == nil {
		return nil
	}
	if c.jsonata {
		value, err := expr.ParseJSONata(n.raw, c.field(n), allow)
		if err != nil {
			c.report(codeJSONata, n, "%v", err)
			return nil
		}
		return value
	}
	value, err := expr.ParseTemplate(n.raw)
	if err != nil {
		c.refuse(n, "%v", err)
		return nil
	}
	c.use(n, value)
	return value
}

// field names a node within its state, such as ItemReader/Arguments.
func (c *compiler) field(n *node) string { return n.location(c.stateNode)[1:] }

// A passOn is what a Choice rule or a catcher hands to the next state.
type passOn struct {
	next   *State
	output expr.Value
	assign *Assign
}

func (c *compiler) passOn(o *object, allow expr.Allow) passOn {
	return passOn{
		next:   c.transition(o.require("Next")),
		output: c.template(o.jsonataOnly("Output"), allow),
		assign: c.assign(o.take("Assign"), allow),
	}
}
