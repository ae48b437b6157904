package asl

import (
	"bytes"
	"fmt"
	"iter"
	"slices"

	"github.com/maprun/maprun/internal/rawjson"
)

// maxShownValue is the longest value that a line of Diff quotes.
const maxShownValue = 60

// all yields the states of a flow and of the flows inside it, in the order written.
func (f *Flow) all() iter.Seq[*State] {
	return func(yield func(*State) bool) { f.walk(yield) }
}

func (f *Flow) walk(yield func(*State) bool) bool {
	for _, s := range f.States {
		if !yield(s) || s.Map != nil && !s.Map.Processor.walk(yield) {
			return false
		}
		for _, branch := range s.Branches {
			if !branch.walk(yield) {
				return false
			}
		}
	}
	return true
}

func (f *Flow) describe() string {
	switch {
	case f.Parent == nil:
		return "the top level"
	case f.Parent.Type == Parallel:
		return fmt.Sprintf("branch %d of %q", f.Branch+1, f.Parent.Name)
	}
	return fmt.Sprintf("the processor of %q", f.Parent.Name)
}

// Diff describes, a line for each, how a definition has changed. The order of
// states and fields is no change.
func Diff(old, new *Machine) []string {
	var d differ
	d.flow("", old.Source, new.Source)
	for s := range new.Root.all() {
		d.subject = fmt.Sprintf("state %q: ", s.Name)
		before := old.States[s.Name]
		if before == nil {
			d.add("added (%s)", s.Type)
			continue
		}
		if from, to := before.Flow.describe(), s.Flow.describe(); from != to {
			d.add("moved from %s to %s", from, to)
		}
		d.state(before.Source, s.Source)
	}
	for s := range old.Root.all() {
		if new.States[s.Name] == nil {
			d.subject = fmt.Sprintf("state %q: ", s.Name)
			d.add("removed")
		}
	}
	return d.lines
}

type differ struct {
	subject string
	lines   []string
}

func (d *differ) add(format string, args ...any) {
	d.lines = append(d.lines, d.subject+fmt.Sprintf(format, args...))
}

// pairMembers visits each name of either object with its two values, one of
// which may be nil.
func pairMembers(old, new []byte, visit func(name string, old, new []byte)) {
	left := map[string][]byte{}
	for name, value := range rawjson.Members(old) {
		left[name] = value
	}
	for name, value := range rawjson.Members(new) {
		visit(name, left[name], value)
		delete(left, name)
	}
	for name, value := range rawjson.Members(old) {
		if left[name] != nil {
			visit(name, value, nil)
		}
	}
}

// flow compares all but the states, which are compared by name.
func (d *differ) flow(prefix string, old, new []byte) {
	pairMembers(old, new, func(name string, old, new []byte) {
		if name != "States" {
			d.value(prefix+name, old, new)
		}
	})
}

func (d *differ) state(old, new []byte) {
	pairMembers(old, new, func(name string, old, new []byte) {
		switch {
		case old == nil || new == nil:
			d.value(name, old, new)
		case name == "ItemProcessor" || name == "Iterator":
			d.flow(name+".", old, new)
		case name == "Branches":
			from, to := slices.Collect(rawjson.Elements(old)), slices.Collect(rawjson.Elements(new))
			if len(from) != len(to) {
				d.add("number of Branches changed: %d -> %d", len(from), len(to))
			}
			for i := range min(len(from), len(to)) {
				d.flow(fmt.Sprintf("Branches[%d].", i), from[i], to[i])
			}
		default:
			d.value(name, old, new)
		}
	})
}

func (d *differ) value(field string, old, new []byte) {
	quote := func(values ...[]byte) string {
		if slices.ContainsFunc(values, func(v []byte) bool { return len(v) > maxShownValue }) {
			return ""
		}
		return ": " + string(bytes.Join(values, []byte(" -> ")))
	}
	if bytes.Equal(old, new) {
		return
	}
	from, to := slices.Collect(rawjson.Elements(old)), slices.Collect(rawjson.Elements(new))
	text, isString := rawjson.String(old)
	switch {
	case old == nil:
		d.add("%s added%s", field, quote(new))
	case new == nil:
		d.add("%s removed%s", field, quote(old))
	case isString && rawjson.IsString(new, text): // escaped differently
	case old[0] == '{' && new[0] == '{':
		pairMembers(old, new, func(name string, old, new []byte) { d.value(field+"."+name, old, new) })
	case len(from) > 0 && len(from) == len(to):
		for i := range from {
			d.value(fmt.Sprintf("%s[%d]", field, i), from[i], to[i])
		}
	default:
		d.add("%s changed%s", field, quote(old, new))
	}
}
