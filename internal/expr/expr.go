// Package expr evaluates what a definition computes: JSONPath, payload
// templates, intrinsic functions and JSONata.
//
// Values go in and come out as compact, valid JSON text, and numbers keep
// their digits. A result may share memory with its inputs, so nobody writes to
// either. Compiled expressions are immutable and safe for concurrent use.
package expr

// An Env supplies what lies outside a state's own data.
type Env interface {
	// Context returns one top-level member of the context object, such as
	// "Execution", or nil if it is absent. The empty name gives the whole object.
	Context(member string) []byte
	// Variable returns a variable's value, or nil if it was never assigned.
	Variable(name string) []byte
	// Random returns the next number of the execution's seeded sequence.
	Random() uint64
}

// A Scope is everything one evaluation can see.
type Scope struct {
	Input       []byte // $ in JSONPath, $states.input in JSONata
	Result      []byte // $states.result, or nil
	ErrorOutput []byte // $states.errorOutput, or nil
	Env         Env
	Memory      *Memory // optional
}

// A Value is a compiled path, template, intrinsic call or JSONata expression.
type Value interface {
	// Eval returns JSON text. Its errors are always *Error.
	Eval(s Scope) ([]byte, error)
}

// An Error is a failed evaluation, in the terms of the States Language.
type Error struct {
	Name     string // such as States.Runtime
	Cause    string // without the "An error occurred while executing the state" prefix
	Location string // the JSONata field, such as Output/total; empty for JSONPath
}

func (e *Error) Error() string { return e.Name + ": " + e.Cause }
