package runner

import (
	"errors"
	"time"

	"github.com/maprun/maprun/internal/store"
)

// One group admits only so much, so that commits overlap with the work and a
// large run leaves the writer free for small ones.
const (
	groupChildren     = 2048
	slowGroupChildren = 4096
	groupBytes        = 8 << 20
)

// A Saver adds its changes to the next group.
type Saver interface{ Save(g *store.Group) }

// A batch is the next group, and what waits for it.
type batch struct {
	savers   []Saver
	launches []*wait
	after    []func(error)
	children int
	bytes    int
	outputs  int // bytes that leave the backlog once the group is durable
}

func (b *batch) empty() bool {
	return len(b.savers)+len(b.launches)+len(b.after)+b.children+b.bytes+b.outputs == 0
}

func (b *batch) hasRoom(slowCommits bool) bool {
	limit := groupChildren
	if slowCommits {
		limit = slowGroupChildren
	}
	return b.children < limit && b.bytes < groupBytes
}

// Changed has s saved with the next group. The caller sees to it that s is named once.
func (l *Loop) Changed(s Saver) { l.next.savers = append(l.next.savers, s) }

// Room reports whether this turn and the next group can take another child.
func (l *Loop) Room() bool { return l.next.hasRoom(l.SlowCommits) && !l.late.Load() }

// Admit counts a child against the next group.
func (l *Loop) Admit(bytes int) {
	l.next.children++
	l.next.bytes += bytes
}

// After runs f once everything that has changed so far is durable.
func (l *Loop) After(f func()) {
	l.next.after = append(l.next.after, func(err error) {
		if err == nil {
			f()
		}
	})
}

// Commit writes a job's own group, outside the loop's order.
func (l *Loop) Commit(g *store.Group) <-chan error {
	done := make(chan error, 1)
	g.Execution = l.Execution
	g.Epoch = l.Epoch
	l.Store.Commit(g, func(err error) { done <- err })
	return done
}

// take closes the next batch, and returns it with its group.
func (l *Loop) take() (batch, *store.Group) {
	b := l.next
	l.next = batch{launches: make([]*wait, 0, len(b.launches))}
	g := &store.Group{Execution: l.Execution, Epoch: l.Epoch}
	if l.err == nil {
		for _, s := range b.savers {
			s.Save(g)
		}
	}
	return b, g
}

// flush commits the next group. It reports whether it got through the batch at
// once, there being nothing to write.
func (l *Loop) flush() bool {
	if l.next.empty() {
		return false
	}
	b, g := l.take()
	if len(b.savers) == 0 || l.err != nil {
		l.committed(b, l.err)
		return true
	}
	l.committing = true
	l.Counters.Commits.Add(1)
	l.setUnhurried(!l.SlowCommits)
	began := time.Now()
	l.Store.Commit(g, func(err error) {
		took := time.Since(began)
		l.setUnhurried(false)
		l.Post(func() {
			l.timeCommit(took)
			l.committed(b, err)
		})
	})
	return false
}

// timeCommit follows the quickest of recent commits. A large commit is slow because of its
// size, and making room for that would make the next one larger still.
func (l *Loop) timeCommit(took time.Duration) {
	const farthest = 250 * time.Millisecond
	took = min(took, farthest)
	if l.commitTime == 0 || took < l.commitTime {
		l.commitTime = took
	}
	l.commitTime += (took - l.commitTime) / 32
}

// Refill is about how long a slot stands empty after its task ends: for the rest of the
// commit under way, for its own, and with some margin for the pacer.
func (l *Loop) Refill() time.Duration { return 3 * l.commitTime }

func (l *Loop) committed(b batch, err error) {
	l.committing = false
	if err != nil {
		l.Fail(err)
	}
	l.backlog.Add(-b.outputs)
	for _, w := range b.launches {
		w.launch()
	}
	l.Counters.Tasks.Add(int64(len(b.launches)))
	for _, f := range b.after {
		f(err)
	}
}

// release makes the last commit, which gives the execution up.
func (l *Loop) release() error {
	b, g := l.take()
	g.Release = true
	// An execution that was never created, or has another owner, is not ours to give up.
	notOurs := errors.Is(l.err, store.ErrNameTaken) || errors.Is(l.err, store.ErrBusy) || errors.Is(l.err, store.ErrFenced)
	if !notOurs {
		l.Counters.Commits.Add(1)
		err := <-l.Commit(g)
		if l.err == nil {
			l.err = err
		}
	}
	for _, w := range l.tokens {
		w.drop()
	}
	for _, f := range b.after {
		f(l.err)
	}
	return l.err
}
