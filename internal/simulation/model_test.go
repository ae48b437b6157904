package simulation

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
)

// A datum is what passes from state to state. Each task folds its input into Sum, so
// a result that is lost, stale or given to the wrong state shows in all that follows.
type datum struct {
	At    string  `json:"at"` // the branch or item
	Lap   int     `json:"lap"`
	Sum   string  `json:"sum"`
	Parts []datum `json:"parts,omitempty"`
	Part  *datum  `json:"part,omitempty"` // from a called workflow
	Pad   string  `json:"pad,omitempty"`
}

var firstDatum = datum{At: "top", Sum: "0"}

func hash(parts ...any) uint64 {
	h := fnv.New64a()
	fmt.Fprintln(h, parts...)
	return h.Sum64()
}

func (d datum) place(state string) string { return fmt.Sprintf("%s.%d/%s", d.At, d.Lap, state) }

// through returns the output of a task that is given d.
func (d datum) through(state string) datum {
	sum := hash(state, d.Sum)
	if d.Part != nil {
		d.Parts = []datum{*d.Part}
	}
	for _, part := range d.Parts {
		sum = hash(sum, part.At, part.Sum)
	}
	return datum{At: d.At, Lap: d.Lap, Sum: fmt.Sprintf("%x", sum)}
}

// A model is what a scenario's definition means, worked out without the engine.
type model struct {
	*scenario
	output   datum
	visits   map[string]*visit
	children map[string]datum // the output of each item
	maps     map[string]*step
	calls    []*step
}

// A visit is one task of one item, in one lap.
type visit struct {
	setting
	place  string
	output datum
	doomed bool     // it always fails, and its Catch takes another way
	after  []*visit // it cannot start before these have been recorded
}

// A setting is what a visit takes from the states around it.
type setting struct {
	optional bool // the execution can succeed without it
	repeats  bool // its success can be run again within one execution or child
	rekeyed  bool // a Retry can run it again in a new Map Run
	express  bool
	called   bool  // in a workflow that a task started, and that a redrive starts anew
	run      *step // the innermost Distributed Map
	slots    []slot
}

// A slot is an item's place under a Map's MaxConcurrency.
type slot struct {
	step  *step
	place string
	item  int
}

func newModel(s *scenario) *model {
	m := &model{scenario: s, visits: map[string]*visit{}, children: map[string]datum{}, maps: map[string]*step{}}
	m.output, _ = m.walk(s.flow, firstDatum, nil, setting{})
	return m
}

func (m *model) walk(flow []*step, d datum, after []*visit, in setting) (datum, []*visit) {
	for _, s := range flow {
		switch s.kind {
		case kindWait:
		case kindTask:
			v := m.visit(s.name, d, after, in)
			if v.doomed = s.catch && rand.New(rand.NewPCG(m.seed, hash(v.place))).IntN(2) == 0; v.doomed {
				v = m.visit(s.name+"Mend", d, []*visit{v}, in)
			}
			d, after = v.output, []*visit{v}
		case kindLoop:
			for d.Lap < s.times {
				d.Lap++
				d, after = m.walk(s.flows[0], d, after, in)
			}
			d.Lap = 0
		default:
			d, after = m.container(s, d, after, in)
		}
	}
	return d, after
}

func (m *model) visit(state string, d datum, after []*visit, in setting) *visit {
	v := &visit{setting: in, place: d.place(state), output: d.through(state), after: after}
	m.visits[v.place] = v
	return v
}

func (m *model) container(s *step, d datum, after []*visit, in setting) (datum, []*visit) {
	startsOver := s.retry || m.oversize
	in.optional, in.rekeyed, in.repeats = in.optional || s.forgives(), in.rekeyed || startsOver, in.repeats || startsOver
	if s.kind == kindCall {
		in = setting{optional: in.optional, rekeyed: in.rekeyed, called: true}
		if !slices.Contains(m.calls, s) {
			m.calls = append(m.calls, s)
		}
	}
	if s.distributed() {
		m.maps[s.name], in.run, in.express, in.repeats = s, s, s.kind == kindExpress, s.kind == kindExpress
	}
	var parts []datum
	ends := slices.Clone(after)
	part := func(flow []*step, at string, in setting) {
		output, end := m.walk(flow, datum{At: at, Sum: d.Sum}, after, in)
		parts, ends, m.children[at] = append(parts, output), append(ends, end...), output
	}
	if s.kind == kindParallel || s.kind == kindCall {
		for _, flow := range s.flows {
			part(flow, d.place(s.name), in)
		}
	}
	for i := 0; i < s.times; i += max(s.batch, 1) {
		inner := in
		// A Map Run that has been given up lets its EXPRESS children finish, beside those of a Retry's new one.
		if !in.rekeyed && !in.called {
			inner.slots = append(slices.Clip(in.slots), slot{s, d.place(s.name), i})
		}
		part(s.flows[0], fmt.Sprintf("%s#%d", d.place(s.name), i), inner)
	}
	if s.gathers() {
		d.Parts = parts
	}
	if s.forgives() {
		return d, after
	}
	return d, ends
}
