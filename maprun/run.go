// Package maprun runs one Map Run: it freezes the items, admits children within the
// concurrency limit, keeps the counts, judges the tolerance and writes the results.
//
// Programs reach it through package parent. Everything here is exported only for that
// package, and may change in any release.
package maprun

import (
	"fmt"
	"slices"

	"github.com/maprun/maprun/childexec"
	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/asl"
	"github.com/maprun/maprun/internal/interp"
	"github.com/maprun/maprun/internal/ledger"
	"github.com/maprun/maprun/internal/phrase"
	"github.com/maprun/maprun/internal/runner"
	"github.com/maprun/maprun/internal/status"
	"github.com/maprun/maprun/internal/store"
	"github.com/maprun/maprun/internal/task"
)

// maxActiveBytes bounds the inputs of running children, so that ten thousand
// large items are not all in memory at once.
const maxActiveBytes = 256 << 20

// A Run is an open Map Run. It belongs to its execution's loop.
type Run struct {
	s       *ledger.State
	fleet   *Fleet
	loop    *runner.Loop
	state   *asl.State
	plan    *interp.Plan // nil when no state waits for the run
	factory childexec.Factory
	done    func(runner.RunOutcome)

	groups      ledger.GroupSet
	kept        ledger.KeptSet
	queue       queue
	interrupted []store.Child // stored as running, and waiting for a slot; in order
	recalling   *queueReader  // set while some of those are loaded out of their turn
	active      []*childexec.Child
	seniority   seniority // of those
	activeBytes *int      // of their inputs; nested runs share one count
	stopJob     func()    // cancels the reading, while it is under way
	stateError  error     // an ItemSelector's
	noAccess    bool      // to the reader's or the writer's location, before any child had run
	batches     *batches  // nil unless its batches have an outcome for each item
	finishing   bool      // its function's processes have been told to exit
	finished    bool      // and have
	lingering   int       // calls that outlasted their tasks, and still hold slots
	afterClose  []func()

	change  store.RunChange // for the next group
	changed []*childexec.Child
	record  []byte // scratch
	lastLog []byte // of the last group
	unsaved bool
	awake   bool
}

func (f *Fleet) newRun(s *ledger.State, state *asl.State, done func(runner.RunOutcome)) *Run {
	r := &Run{s: s, fleet: f, loop: f.Loop, state: state, done: done, activeBytes: new(int)}
	if s.ParentRun != 0 {
		r.activeBytes = &f.nestedBytes
	}
	r.factory = childexec.Factory{Loop: f.Loop, Run: s.ID, Setting: ledger.ChildSetting(f.Setting, s, state), Parent: r}
	if s.PerItem {
		r.batches = &batches{run: r, running: map[*childexec.Child]*batch{}}
	}
	if f.live == nil {
		f.live = map[arn.ID]*Run{}
	}
	f.live[s.ID] = r
	r.touch()
	return r
}

// apply takes the state's evaluated fields. What an update has set stays, unless
// the definition itself has changed that field.
func (r *Run) apply(p *interp.Plan) {
	s := r.s
	r.plan = p
	s.IDField = p.State.Map.ItemID
	if p.Concurrency != s.Defined.Concurrency {
		s.Limits.Concurrency = p.Concurrency
	}
	if p.Tolerance != s.Defined.Tolerance {
		s.Limits.Tolerance = p.Tolerance
	}
	s.Defined = ledger.Limits{Concurrency: p.Concurrency, Tolerance: p.Tolerance}
	s.Halt = nil
	if p.State.Map.RunAllItems && (p.Halt.Count > 0 || p.Halt.Percent > 0) {
		s.Halt = new(p.Halt)
	}
	if own, ok := r.loop.Tasks.(task.Dedicated); ok {
		s.Capacity = own.Capacity()
	}
	target := newTarget(p, r.fleet.Dir)
	if target == nil || s.Target == nil || *target != *s.Target {
		s.Manifest, s.Exported = nil, 0
	}
	s.Target = target
	s.Table = newTable(p, r.fleet.Dir)
}

func (r *Run) touch() {
	if !r.unsaved {
		r.unsaved = true
		r.loop.Changed(r)
	}
}

func (r *Run) wake() {
	if !r.awake {
		r.awake = true
		r.loop.FeedSoon(r)
	}
}

// Save implements runner.Saver.
func (r *Run) Save(g *store.Group) {
	s, change := r.s, &r.change
	for _, c := range r.changed {
		if r.batches != nil {
			r.batches.save(c, g)
		} else {
			c.Save(g, change)
		}
	}
	clear(r.changed)
	r.changed = r.changed[:0]

	s.Longest = r.seniority.stragglers()
	change.ID = s.ID
	change.Starter = store.Starter{Run: s.ParentRun, Child: s.ParentIndex}
	change.Data = s.Encode()
	change.Groups = r.groups.Changes()
	change.Settle = s.Phase == ledger.Writing || !s.Open()
	g.Runs = append(g.Runs, *change)
	log := change.Log.Packed
	r.change = store.RunChange{}
	switch {
	case len(r.active) == 0 || s.ParentRun != 0:
	case r.loop.SlowCommits:
		r.change.Log.Packed = make([]byte, 0, len(log)+len(log)/4)
	default:
		// The next group fills the buffer before this one, which the store has finished with.
		r.change.Log.Packed, r.lastLog = r.lastLog[:0], log
	}
	r.unsaved = false
}

// Feed implements runner.Feeder. Redriven children go before unstarted ones.
func (r *Run) Feed() {
	r.awake = false
	s := r.s
	limit := r.limit()
	if r.recalling != nil {
		return
	}
	for (s.Phase == ledger.Working || s.Phase == ledger.Stopping) && r.hasSlot(limit) {
		if !r.loop.Room() {
			r.wake()
			return
		}
		if !r.startNext() {
			break
		}
	}
	if len(r.active) > 0 || r.stopJob != nil || r.recalling != nil || r.crowdedOut(limit) || r.queue.awaited() {
		return
	}
	if s.Phase == ledger.Working {
		if !r.finishFunction() {
			return
		}
		r.judge()
		s.Phase = ledger.Stopping
	}
	if s.Phase == ledger.Stopping {
		r.export()
	}
}

func (r *Run) hasSlot(limit int) bool {
	return len(r.active) < limit && (len(r.active) == 0 || *r.activeBytes < maxActiveBytes)
}

// ChildChanged implements childexec.Parent.
func (r *Run) ChildChanged(c *childexec.Child) {
	r.changed = append(r.changed, c)
	r.touch()
}

// ChildClosed implements childexec.Parent.
func (r *Run) ChildClosed(c *childexec.Child) {
	x := &c.X
	if r.batches != nil {
		r.batches.closed(c, r.s.Phase == ledger.Stopping)
		r.checkTolerance()
		return
	}
	r.s.Chart(c.Began, r.loop.Time(), c.Items)
	c.FailureGroup = r.countEnded(x.Index, &x.Head, c.Items, x.Input)
	if x.Status != status.Succeeded {
		r.checkTolerance()
	}
}

// countEnded moves a running child to its outcome, and returns its failure group.
func (r *Run) countEnded(index int64, h *interp.Head, items int64, input []byte) int {
	r.s.Tally.Move(status.Running, h.Status, items)
	if h.Status == status.Succeeded {
		r.loop.Counters.ChildrenSucceeded.Add(1)
		return 0
	}
	r.loop.Counters.ChildrenUnsuccessful.Add(1)
	if r.s.TimedOut(h.Status, h.Error) {
		r.s.Timeouts.Add(1, items)
	}
	if h.Final() {
		r.s.Stuck.Add(1, items)
	}
	return r.groups.Add(index, ledger.ErrorName(h), h.Cause, input)
}

// ChildIdle implements childexec.Parent.
func (r *Run) ChildIdle(c *childexec.Child) {
	if c.Slot < 0 {
		return
	}
	last := len(r.active) - 1
	r.active[c.Slot] = r.active[last]
	r.active[c.Slot].Slot = c.Slot
	r.active[last] = nil
	r.active = r.active[:last]
	r.seniority.remove(c)
	c.Slot = -1
	*r.activeBytes -= len(c.Input)
	r.saveAtOnce(c)
	r.wake()
}

// saveAtOnce packs the last record of a child that has just closed, while that is in the processor's cache.
func (r *Run) saveAtOnce(c *childexec.Child) {
	if last := len(r.changed) - 1; last >= 0 && r.changed[last] == c && r.batches == nil {
		r.changed[last] = nil
		r.changed = r.changed[:last]
		c.Save(nil, &r.change)
	}
}

// checkTolerance stops the run early if this attempt has failed too many items.
func (r *Run) checkTolerance() {
	s := r.s
	if s.Phase != ledger.Working {
		return
	}
	bad, total := s.Tally.Sum(ledger.Failures).Items, s.Total().Items
	if s.Redo != nil {
		bad -= s.Redo.Waiting.Sum(ledger.Failures).Items + s.Redo.Deferred
	}
	switch halt := s.Halt; {
	case !r.state.Map.RunAllItems:
		if s.Limits.Tolerance.Exceeded(bad, total) {
			r.stop(status.Failed, interp.ErrTolerance, interp.CauseTolerance)
		}
	case halt == nil || bad <= 0:
	case halt.Count > 0 && bad >= halt.Count:
		r.haltAfter(phrase.Plural(halt.Count, "failed item", "failed items"))
	case halt.Percent > 0 && float64(bad)*100 >= halt.Percent*float64(total):
		r.haltAfter(fmt.Sprintf("%g%% of its items had failed", halt.Percent))
	}
}

func (r *Run) haltAfter(limit string) {
	r.s.Halted = true
	r.stop(status.Failed, interp.ErrTolerance, "The run halted, as it was told to, after "+limit+".")
}

// judge decides how a run ends once it has run all that it was asked to.
func (r *Run) judge() {
	s := r.s
	pending, aborted := s.Tally[status.Pending].Items, s.Tally[status.Aborted].Items
	chosen := s.Redo != nil && s.Redo.Choice.IsSet()
	bad := s.Tally.Sum(ledger.Failures).Items
	if !chosen {
		// A child stopped by hand did not do its work either.
		bad += aborted
		aborted = 0
	}
	switch {
	case pending > 0 && !chosen:
		s.Tried = true
		s.End = status.Aborted
		tried := s.Tally.Sum(ledger.Begun).Items - s.Kept
		s.Cause = fmt.Sprintf("Stopped after the first %d, as asked; %s pending.", tried, phrase.Plural(pending, "item is", "items are"))
	case s.Limits.Tolerance.Exceeded(bad, s.Total().Items):
		s.End, s.Error, s.Cause = status.Failed, interp.ErrTolerance, interp.CauseTolerance
	case pending+aborted > 0:
		s.End = status.Aborted
		s.Cause = fmt.Sprintf("The chosen items have run; %d others have yet to.", pending+aborted)
	default:
		s.End = status.Succeeded
	}
}

// stop admits no more children and aborts the STANDARD ones. EXPRESS children
// cannot be stopped, so they run to their end.
func (r *Run) stop(end status.Status, name, cause string) {
	s := r.s
	if s.Phase != ledger.Reading && s.Phase != ledger.Working {
		return
	}
	s.Phase = ledger.Stopping
	s.End, s.Error, s.Cause = end, name, cause
	s.Redo = nil
	r.abortInterrupted(r.interrupted, "", "")
	r.touch()
	r.wake()
	if r.stopJob != nil {
		r.stopJob()
	}
	if r.batches != nil {
		r.batches.stop()
	}
	if !s.Express {
		for _, c := range slices.Clone(r.active) {
			c.Stop("", "")
		}
	}
}

func (r *Run) cancel() {
	if r.s.Open() {
		r.s.Cancelled = true
		r.touch()
		if r.s.Phase == ledger.Stopping {
			r.abortInterrupted(r.interrupted, "", "")
		}
		r.stop(status.Aborted, "", "")
	}
}

func (r *Run) close(output []byte) {
	s := r.s
	s.Phase = ""
	s.Stopped = r.loop.Time()
	s.Redo = nil
	r.touch()
	outcome := failure(s.Error, s.Cause)
	outcome.NoAccess = r.noAccess
	outcome.Err = r.stateError
	outcome.Partial = s.End == status.Aborted
	if s.End == status.Succeeded {
		outcome.Output = output
		outcome.Tolerated = s.Tally.Sum(status.Unsuccessful).Children > 0
	}
	// Whoever opens the run next reads it from the store.
	r.loop.After(func() {
		delete(r.fleet.live, s.ID)
		for _, open := range r.afterClose {
			open()
		}
	})
	r.done(outcome)
}

// An Update changes the limits of an open run. Nil fields stay as they are.
type Update struct {
	Concurrency *int64   `json:"concurrency,omitempty"`
	Count       *int64   `json:"count,omitempty"`
	Percent     *float64 `json:"percent,omitempty"`
}

// Update applies u. Lowering the concurrency stops no running child.
func (r *Run) Update(u Update) {
	limits := &r.s.Limits
	if u.Concurrency != nil {
		limits.Concurrency = *u.Concurrency
	}
	if u.Count != nil {
		limits.Tolerance.Count = *u.Count
	}
	if u.Percent != nil {
		limits.Tolerance.Percent = *u.Percent
	}
	r.touch()
	r.wake()
	r.checkTolerance()
}
