package maprun

import (
	"fmt"

	"github.com/maprun/maprun/internal/interp"
	"github.com/maprun/maprun/internal/ledger"
	"github.com/maprun/maprun/internal/runner"
	"github.com/maprun/maprun/internal/status"
	"github.com/maprun/maprun/internal/store"
)

// startNext gives a slot to the next child or batch, and reports whether it got any further.
func (r *Run) startNext() bool {
	if r.batches != nil {
		return r.batches.startNext()
	}
	return r.startQueued()
}

func (r *Run) startQueued() bool {
	s := r.s
	first := r.peek()
	if first == nil {
		return false
	}
	if first.status == status.Pending && s.First > 0 && s.Tally.Sum(ledger.Begun).Items >= s.First {
		return false
	}
	switch next := r.queue.pop(); {
	case next.status == status.Running:
		r.interrupted = r.interrupted[1:]
		r.seat(&next)
		next.child.Recover()
	case next.batch != nil:
		r.batches.admit(&next)
	case next.entry.Fault != "":
		r.failBadLine(&next)
		r.checkTolerance()
	case next.status == status.Pending:
		r.countRunning(next.index, next.status, 0, next.entry.Items)
		r.startNew(&next)
	default:
		r.countRunning(next.index, next.status, next.failureGroup, next.entry.Items)
		r.seat(&next)
		next.child.Redrive(s.Redo.Resume)
	}
	return true
}

func (r *Run) startNew(q *queued) {
	f, e := &r.factory, &q.entry
	if f.CanStartLatent(e.Input) {
		q.child = f.StartLatent(q.index, e.Items, r.s.Redrives, e.Input, itemOf(e), &r.change)
		r.occupy(q)
		r.touch()
		return
	}
	q.child = f.New(q.index, e.Items, r.s.Redrives, e.Input)
	q.child.Item = itemOf(e)
	r.seat(q)
	q.child.Start()
}

// countRunning counts an unstarted child, or one that is pending redrive, as running.
func (r *Run) countRunning(index int64, was status.Status, failureGroup int, items int64) {
	s := r.s
	s.Tally.Move(was, status.Running, items)
	if was == status.Pending {
		s.Next = max(s.Next, index+1)
		return
	}
	s.Redo.Cursor = index + 1
	s.Redo.Waiting[was].Add(-1, -items)
	if s.TimedOut(was, r.groups.Remove(failureGroup)) {
		s.Timeouts.Add(-1, -items)
		s.Redo.Timeouts.Add(-1, -items)
	}
}

func (r *Run) seat(q *queued) {
	q.child.Join()
	r.occupy(q)
}

func (r *Run) occupy(q *queued) {
	c := q.child
	c.Slot = len(r.active)
	r.active = append(r.active, c)
	r.seniority.add(c)
	*r.activeBytes += len(c.Input)
	r.loop.Admit(q.bytes)
	if q.batch != nil {
		r.batches.running[c] = q.batch
	}
}

func itemOf(entry *ledger.Entry) runner.Item {
	item := runner.Item{Source: entry.Place.File, Line: entry.Place.Number}
	if origin := entry.Origin; origin.Run != 0 {
		item.KeyStem = keyStem(origin)
	}
	return item
}

// keyStem is how the idempotency keys of a child's tasks begin.
func keyStem(child ledger.Origin) string {
	return fmt.Sprintf("%x-%d", int64(child.Run), child.Index)
}

// failBadLine ends a child whose record could not be read, without running it.
func (r *Run) failBadLine(bad *queued) {
	place, now := bad.entry.Place, r.loop.Time()
	var m interp.Member
	m.Begin(now)
	m.End(now, &interp.Ending{
		Status: status.Failed,
		Error:  interp.ErrBadLine,
		Cause:  fmt.Sprintf("%s: %s %d: %s", place.File, place.Unit, place.Number, bad.entry.Fault),
	})
	r.loop.Admit(len(m.Cause))
	r.countRunning(bad.index, status.Pending, 0, 1)
	r.s.Progress.Count(now, 1)
	r.put(bad.index, &m, r.countEnded(bad.index, &m.Head, 1, bad.entry.Input), nil)
}

// put adds the state of an item that has no execution of its own to the next group.
func (r *Run) put(index int64, m *interp.Member, failureGroup int, batch []byte) {
	r.record = m.Append(r.record[:0], batch)
	r.change.Put(store.Child{
		Index:       index,
		Status:      m.Status,
		Group:       failureGroup,
		RunRedrives: r.s.Redrives,
		Items:       1,
		Record:      r.record,
	})
	r.touch()
}
