package jsonata

import (
	"slices"
	"strings"
)

// A need is something that a node's value depends on.
type need uint8

const (
	needContext need = 1 << iota // $
	needLocal                    // a variable that the expression binds, or %
	needFresh                    // the Map item, the clock or chance
	needRepeat                   // being run each time: it binds, or may draw a random number
)

// An analyzer refuses what Step Functions refuses, and marks the nodes whose
// values can be reused.
type analyzer struct {
	members []string
	locals  map[string]bool
	parents bool
}

func analyze(root *node, members []string) (x *Expression, err error) {
	defer catch(&err)
	a := &analyzer{members: members, locals: map[string]bool{}}
	a.parents = a.collect(root)
	root.invariant = a.visit(root, false)&needFresh == 0
	return &Expression{root: root, parents: a.parents, reference: reference(root)}, nil
}

// collect notes the variables that n binds, and reports whether it uses %.
func (a *analyzer) collect(n *node) bool {
	parents := n.kind == kindParent
	names := append([]string{n.focus}, n.params...)
	if n.kind == kindBind {
		names = append(names, n.text)
	}
	for _, s := range n.stages {
		if names = append(names, s.index); s.filter != nil {
			parents = a.collect(s.filter) || parents
		}
	}
	for _, name := range names {
		if name != "" {
			a.locals[name] = true
		}
	}
	for _, child := range slices.Concat(n.args, n.group) {
		parents = a.collect(child) || parents
	}
	n.tuples = n.tuples || parents && n.kind == kindPath
	return parents
}

// visit returns what n needs. Only an inner node has a context.
func (a *analyzer) visit(n *node, inner bool) need {
	needs := a.own(n, inner)
	for i, arg := range n.args {
		switch {
		case n.kind == kindPath && i > 0, n.kind == kindSort, n.kind == kindTransform:
			needs |= a.visit(arg, true) &^ needContext
		case n.kind == kindPath && a.readsFixedState(n):
			needs |= a.visit(arg, inner) &^ needFresh
		default:
			needs |= a.visit(arg, inner)
		}
	}
	for _, s := range n.stages {
		if s.filter != nil {
			needs |= a.visit(s.filter, true) &^ needContext
		}
	}
	for _, member := range n.group {
		needs |= a.visit(member, true) &^ needContext
	}
	if a.unrepeatable(n) {
		needs |= needRepeat
	}
	n.contextFree = needs&(needContext|needRepeat) == 0 && !a.parents
	costly := n.kind == kindPath || n.kind == kindCall || n.kind == kindApply || n.kind == kindBinary || n.stages != nil
	n.invariant = needs&^needRepeat == 0 && costly
	return needs
}

// unrepeatable reports whether two evaluations of n in a row might differ.
func (a *analyzer) unrepeatable(n *node) bool {
	if n.kind != kindCall {
		return n.kind == kindBind || n.kind == kindApply
	}
	callee := n.args[0]
	f := builtins[callee.text]
	return callee.kind != kindVariable || f == nil || f.fresh || a.locals[callee.text] ||
		slices.ContainsFunc(f.signature, func(p parameter) bool { return strings.Contains(p.types, "f") })
}

func (a *analyzer) own(n *node, inner bool) need {
	switch n.kind {
	case kindName, kindWildcard, kindDescendants, kindParent:
		if !inner {
			throw("a field name, * or %% has nothing to refer to at the top level: start from $states.input or a variable")
		}
		if n.kind == kindParent {
			return needContext | needLocal
		}
		return needContext
	case kindVariable:
		return a.variable(n.text, inner)
	case kindBind:
		return needLocal
	case kindObject:
		if inner {
			return needContext // it groups the context
		}
	case kindCall:
		// A function that is short of arguments may take the context.
		if f := builtins[n.args[0].text]; inner && (f == nil || f.signature.contextual() && len(n.args) <= len(f.signature)) {
			return needContext
		}
	case kindPath:
		if member := a.stateMember(n); member != "" && !slices.Contains(a.members, member) {
			throw("$states.%s does not exist in this field: it can read $states.%s", member, strings.Join(a.members, ", $states."))
		}
	}
	return 0
}

func (a *analyzer) variable(name string, inner bool) need {
	switch {
	case name == "$" || name == "" && !inner:
		throw("$%s is not supported here: use $states.input or $states.context", name)
	case name == "":
		return needContext
	case name == "eval" && !a.locals[name]:
		throw("$eval is not supported: use $parse to read JSON text")
	}
	var needs need
	if a.locals[name] {
		needs = needLocal
	}
	if f := builtins[name]; name == "states" || f != nil && f.fresh {
		needs |= needFresh
	}
	return needs
}

// stateMember returns x for a path that starts with $states.x.
func (a *analyzer) stateMember(path *node) string {
	steps := path.args
	if len(steps) < 2 || steps[0].kind != kindVariable || steps[0].text != "states" || a.locals["states"] || steps[1].kind != kindName {
		return ""
	}
	return steps[1].text
}

// readsFixedState reports whether a path goes straight to a part of $states
// that is the same for every item.
func (a *analyzer) readsFixedState(path *node) bool {
	member, steps := a.stateMember(path), path.args
	if member == "" || !steps[0].bare() || a.parents {
		return false
	}
	if member != "context" {
		return steps[1].focus == ""
	}
	return len(steps) > 2 && steps[1].bare() && steps[2].kind == kindName && steps[2].text != "Map" && steps[2].focus == ""
}

func (n *node) bare() bool { return n.stages == nil && n.group == nil && n.focus == "" && !n.keepArray }

// reference returns the names of an expression like $name.a.b, or nil.
func reference(root *node) []string {
	var names []string
	for i, step := range pathOf(root).args {
		if !root.bare() || !step.bare() || i == 0 && step.kind != kindVariable || i > 0 && step.kind != kindName {
			return nil
		}
		names = append(names, step.text)
	}
	return names
}
