package expr

import (
	"fmt"

	"github.com/maprun/maprun/internal/rawjson"
)

// A Target is a compiled ResultPath. A nil Target is the default, $.
type Target struct{ path *Path }

// Discard is a ResultPath of null: it keeps the input and drops the result.
var Discard = &Target{}

// ParseTarget compiles a ResultPath.
func ParseTarget(text string) (*Target, error) {
	path, err := ParsePath(text)
	switch {
	case err != nil:
		return nil, err
	case path.root != rootInput:
		return nil, fmt.Errorf("%q cannot be written to: start it with \"$.\", not with the context or a variable", text)
	case !path.IsReference():
		return nil, fmt.Errorf("%q is not a reference path: name one place, with no wildcard, slice, union, filter or function", text)
	}
	return &Target{path}, nil
}

// Put returns a copy of input with result at the target, creating missing
// objects on the way.
func (t *Target) Put(input, result []byte) ([]byte, error) {
	switch {
	case t == Discard:
		return input, nil
	case t == nil || len(t.path.steps) == 0:
		return result, nil
	}
	out, ok := put(make([]byte, 0, len(input)+len(result)+3*len(t.path.text)), input, t.path.steps, result)
	if !ok {
		return nil, &Error{
			Name:  "States.ReferencePathConflict",
			Cause: fmt.Sprintf("Unable to apply ResultPath '%s' to input '%s'", t.path.text, excerpt(input)),
		}
	}
	return out, nil
}

// put appends into, which is nil if missing, with result placed at steps.
func put(dst, into []byte, steps []step, result []byte) ([]byte, bool) {
	if len(steps) == 0 {
		return append(dst, result...), true
	}
	if steps[0].kind == stepIndex {
		return putElement(dst, into, steps, result)
	}
	if len(into) > 0 && into[0] != '{' {
		return nil, false
	}
	name := steps[0].names[0]
	old, placed, ok := rawjson.Member(into, name), false, true
	dst = append(dst, '{')
	for quoted, value := range rawjson.QuotedMembers(into) {
		switch {
		case old == nil || !rawjson.IsString(quoted, name):
			dst = append(append(append(separate(dst), quoted...), ':'), value...)
		case !placed:
			placed = true
			if dst, ok = put(appendName(dst, name), old, steps[1:], result); !ok {
				return nil, false
			}
		}
	}
	if !placed {
		dst, ok = put(appendName(dst, name), nil, steps[1:], result)
	}
	return append(dst, '}'), ok
}

func putElement(dst, array []byte, steps []step, result []byte) ([]byte, bool) {
	index := steps[0].indexes[0]
	if index < 0 {
		index += count(array)
	}
	placed := false
	dst = append(dst, '[')
	for e := range rawjson.Elements(array) {
		if index != 0 {
			dst = append(separate(dst), e...)
		} else if dst, placed = put(separate(dst), e, steps[1:], result); !placed {
			return nil, false
		}
		index--
	}
	return append(dst, ']'), placed
}
