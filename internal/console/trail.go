package console

import (
	"context"
	"slices"
	"strings"

	"github.com/maprun/maprun/internal/asl"
	"github.com/maprun/maprun/parent"
)

// trailEvents is how much of each end of a history decides the graph's statuses.
const trailEvents = 1000

// Statuses that only the console shows.
const (
	caught      parent.Status = "CAUGHT" // the state failed, and a Catch carried on
	interrupted parent.Status = "INTERRUPTED"
)

// A trail is what an execution's history says of each state.
type trail struct {
	execution parent.Execution
	states    map[string]*asl.State
	visits    map[string]*visit
	runs      map[string]string // each Distributed Map's latest run
	note      string            // why some events are missing
}

type visit struct {
	open            int  // entered and not exited: an inline Map enters a state many times at once
	failing         bool // its latest try failed
	failed, aborted bool // some try did, since it was last reopened
	caught          bool
}

func (c *console) readTrail(ctx context.Context, x parent.Execution, d *drawing) (*trail, error) {
	t := &trail{execution: x, states: map[string]*asl.State{}, visits: map[string]*visit{}, runs: map[string]string{}}
	for _, s := range d.states {
		t.states[s.Name] = s
	}
	for _, run := range x.MapRuns {
		t.runs[run.State] = run.MapRunArn
	}
	if x.Express {
		t.note = "An EXPRESS execution keeps only the events that explain its outcome, so some states that ran have no status."
	}
	newest, err := c.engine.History(ctx, parent.HistoryRequest{Name: x.ExecutionArn, Reverse: true, Limit: trailEvents})
	if err != nil {
		return nil, err
	}
	if newest.Next > 0 {
		oldest, err := c.engine.History(ctx, parent.HistoryRequest{Name: x.ExecutionArn, Limit: int(min(newest.Next, trailEvents))})
		if err != nil {
			return nil, err
		}
		for _, e := range oldest.Events {
			t.follow(e)
		}
		if newest.Next > trailEvents {
			t.note = "The history is long, so statuses come from its first and last thousand events."
			for _, v := range t.visits {
				*v = visit{caught: v.caught} // later events reopen what is still open
			}
		}
	}
	for _, e := range slices.Backward(newest.Events) {
		t.follow(e)
	}
	return t, nil
}

func (t *trail) follow(e parent.Event) {
	if e.Type == "ExecutionRedriven" {
		for _, v := range t.visits {
			if v.open > 0 {
				v.failing, v.failed, v.aborted = false, false, false
			}
		}
	}
	s := t.states[e.State]
	// A Map Run can outlive its state, and an iteration's end is not its Map's.
	if s == nil || strings.HasPrefix(e.Type, "Execution") || strings.HasPrefix(e.Type, "MapRun") || strings.HasPrefix(e.Type, "MapIteration") {
		return
	}
	v := t.visit(s)
	is := func(verb string) bool { return strings.HasSuffix(e.Type, verb) }
	switch {
	case is("Entered") && t.repeats(s):
		v.open++
	case is("Entered"):
		*v = visit{open: 1}
	case is("Exited"):
		v.open, v.caught, v.failing = max(v.open-1, 0), v.caught || v.failing, false
	default:
		v.open, v.failing = max(v.open, 1), is("Failed") || is("TimedOut")
		v.failed, v.aborted = v.failing || v.failed && t.repeats(s), v.aborted || is("Aborted")
	}
	if is("StateSucceeded") {
		for _, inner := range statesIn(innerFlows(s)...) {
			if v := t.visits[inner.Name]; v != nil && !v.failed {
				v.open = 0
			}
		}
	}
	if is("Exited") || t.note == "" {
		return
	}
	// Whatever holds a busy state is open, even if its own events are missing.
	for outer := t.outer(s); outer != nil; outer = t.outer(outer) {
		t.visit(outer).open = max(t.visit(outer).open, 1)
	}
}

func (t *trail) visit(s *asl.State) *visit {
	if t.visits[s.Name] == nil {
		t.visits[s.Name] = new(visit)
	}
	return t.visits[s.Name]
}

// outer returns the Map or Parallel state of this execution that holds s, or nil.
func (t *trail) outer(s *asl.State) *asl.State {
	if s.Flow.Parent == nil {
		return nil
	}
	return t.states[s.Flow.Parent.Name]
}

// repeats reports whether s is inside an inline Map.
func (t *trail) repeats(s *asl.State) bool {
	outer := t.outer(s)
	return outer != nil && (outer.Map != nil || t.repeats(outer))
}

func (t *trail) status(s *asl.State) parent.Status {
	v, x := t.visits[s.Name], t.execution
	switch {
	case v == nil:
		return ""
	case s.Type == asl.Fail:
		return parent.Failed
	case v.open == 0 && v.caught:
		return caught
	case v.open == 0:
		return parent.Succeeded
	}
	around := x.Status
	if x.Interrupted {
		around = interrupted
	}
	if outer := t.outer(s); outer != nil {
		around = t.status(outer)
	}
	switch {
	case around == parent.Running, around == interrupted, around == parent.Aborted, around == parent.TimedOut:
		return around
	case v.aborted && !v.failed:
		return parent.Aborted
	}
	return parent.Failed
}

// mark adds what the trail knows to a box.
func (t *trail) mark(b box) box {
	if t == nil {
		return b
	}
	// What is inside a Distributed Map has a status in each child, and none here.
	for outer := t.outer(b.state); outer != nil; outer = t.outer(outer) {
		if outer.Map != nil && outer.Map.Distributed {
			b.Kind += " · in each child"
			return b
		}
	}
	b.Status = t.status(b.state)
	b.Ahead = b.Status == "" && t.note == ""
	if run := t.runs[b.Name]; run != "" {
		b.URL = runURL(run)
	}
	return b
}
