package expr

import (
	"fmt"
	"strings"

	"github.com/maprun/maprun/internal/rawjson"
)

// A template is JSON text with holes in it.
type template struct {
	holes []hole
	tail  []byte // the text after the last hole
}

type hole struct {
	before []byte
	value  Value
}

func (t *template) addHole(v Value) {
	t.holes = append(t.holes, hole{t.tail, v})
	t.tail = nil
}

// simplest returns the cheapest Value that does what t does.
func (t *template) simplest() Value {
	switch {
	case len(t.holes) == 0:
		return Constant(t.tail)
	case len(t.tail) == 0:
		return t.holes[0].value
	}
	return t
}

func (t *template) Eval(s Scope) ([]byte, error) {
	values := make([][]byte, 0, 16)
	size := len(t.tail)
	for _, h := range t.holes {
		value, err := h.value.Eval(s)
		if err != nil {
			return nil, err
		}
		if size += len(h.before) + len(value); size > MaxSize {
			return nil, errTooLarge
		}
		values = append(values, value)
	}
	out := make([]byte, 0, size)
	for i, h := range t.holes {
		out = append(append(out, h.before...), values[i]...)
	}
	return append(out, t.tail...), nil
}

// ParseTemplate compiles a JSONPath payload template, in which a member whose
// name ends in ".$" holds a path or an intrinsic call.
func ParseTemplate(json []byte) (Value, error) {
	json, err := rawjson.Compact(json)
	if err != nil {
		return nil, err
	}
	t := &template{}
	if err := t.addPayload(json); err != nil {
		return nil, err
	}
	return t.simplest(), nil
}

func (t *template) addPayload(json []byte) error {
	switch json[0] {
	case '[':
		t.tail = append(t.tail, '[')
		comma := ""
		for e := range rawjson.Elements(json) {
			t.tail, comma = append(t.tail, comma...), ","
			if err := t.addPayload(e); err != nil {
				return err
			}
		}
		t.tail = append(t.tail, ']')
	case '{':
		return t.addPayloadObject(json)
	default:
		t.tail = append(t.tail, json...)
	}
	return nil
}

func (t *template) addPayloadObject(json []byte) error {
	t.tail = append(t.tail, '{')
	seen := map[string]string{}
	for field, value := range rawjson.Members(json) {
		name, computed := strings.CutSuffix(field, ".$")
		if len(seen) > 0 {
			t.tail = append(t.tail, ',')
		}
		if other, ok := seen[name]; ok {
			return fmt.Errorf("the fields '%s' and '%s' both set '%s': remove one", other, field, name)
		}
		seen[name] = field
		t.tail = append(rawjson.AppendString(t.tail, name), ':')
		if !computed {
			if err := t.addPayload(value); err != nil {
				return err
			}
			continue
		}
		text, ok := rawjson.String(value)
		if !ok {
			return fmt.Errorf("the value for the field '%s' must be a string that holds a JSONPath or an intrinsic function call", field)
		}
		v, err := ParseCall(text)
		if err != nil {
			return fmt.Errorf("the value for the field '%s' must be a valid JSONPath or a valid intrinsic function call: %w", field, err)
		}
		t.addHole(InField(v, field))
	}
	t.tail = append(t.tail, '}')
	return nil
}

// InField makes a path report a miss as AWS does in a template, ErrorPath or
// CausePath: by naming the field. Other Values are returned as they are.
func InField(v Value, field string) Value {
	if path, ok := v.(*Path); ok {
		return &fieldPath{path, field}
	}
	return v
}

type fieldPath struct {
	path  *Path
	field string
}

func (f *fieldPath) Eval(s Scope) ([]byte, error) {
	value, err := f.path.find(s)
	if value != nil || err != nil {
		return value, err
	}
	return nil, &Error{Name: runtimeError, Cause: fmt.Sprintf(
		"The JSONPath '%s' specified for the field '%s' could not be found in the input '%s'", f.path, f.field, f.path.searched(s))}
}

// searched returns the document that p starts in, for an error to quote.
func (p *Path) searched(s Scope) string {
	switch p.root {
	case rootContext:
		return excerpt(s.Env.Context(""))
	case rootVariable:
		return excerpt(s.Env.Variable(p.variable))
	default:
		return excerpt(s.Input)
	}
}
