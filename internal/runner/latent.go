package runner

import (
	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/interp"
	"github.com/maprun/maprun/internal/task"
)

// Where a Map Run's children begin alike, the first step is taken once for all that start
// in one millisecond, by a Model. Each of them is then a Latent: its task is under way,
// and it gets an Instance only when it has a step of its own to take. With thousands of
// quick tasks in flight, their Instances would otherwise be most of the engine's work.

// A Model is a child that has taken its first step, and never takes another.
type Model struct {
	Record []byte // of every child that starts as it did

	loop    *Loop
	holder  arn.ID
	setting *interp.Setting
	x       interp.Execution
	frame   *interp.Frame
	task    task.Task
	keys    keyPattern

	// Where children have a deadline, one timer serves all that are still latent.
	deadline    timer
	timed       []*Latent // nil in the place of each that no longer is
	stillLatent int
}

// CanBeLatent reports whether a child that begins alike may be a Latent with this input.
// A large one has to be weighed, and might be refused.
func (l *Loop) CanBeLatent(s *interp.Setting, input []byte) bool {
	return l.Mock == nil && len(input) < min(heavyBytes, s.MaxPayload)
}

// NewModel starts a child, under a Setting that BeginsAlike.
func (l *Loop) NewModel(s *interp.Setting, run arn.ID) *Model {
	m := &Model{loop: l, holder: run, setting: s}
	inOneRecord := *s
	inOneRecord.OneRecord = true
	m.x.Init(&inOneRecord, 0, []byte("0"))
	turn := l.borrow()
	m.x.Start(turn, nil)
	m.frame = turn.Effects[0].Frame
	l.giveBack(turn)
	m.Record, _ = m.x.Save(nil)
	m.task = l.newTask(&m.x, m.frame)
	m.keys = newKeyPattern(run, m.frame)
	return m
}

// Current reports whether children that start now do so as the model did.
func (m *Model) Current() bool { return m.x.Started == m.loop.now }

// A Latent is a running child that has no Instance yet.
type Latent struct {
	wait
	model *Model
	owner LatentOwner
	item  Item
	place int // in the model's timed
}

// A LatentOwner provides the Instance when one is needed.
type LatentOwner interface {
	// Embody calls the Latent's method of that name.
	Embody()
	// Settled follows the first step after that, if the step was the child's last, and
	// nothing holds on to the Instance any more.
	Settled()
}

// Start has the child's task launched once the next group is durable. The caller puts Record in that group.
func (m *Model) Start(t *Latent, owner LatentOwner, index int64, input []byte, item Item) {
	t.model, t.owner, t.item = m, owner, item
	w := &t.wait
	w.loop, w.holder, w.latent = m.loop, m.holder, t
	w.express = m.setting.Express
	w.state, w.attempt = m.frame.State, m.frame.Attempt
	w.task = m.task
	w.task.Key = m.keys.of(item.KeyStem, index)
	w.task.Index, w.task.Input = index, input
	w.task.Source, w.task.Line = item.Source, item.Line
	w.task.Log = w
	m.loop.next.launches = append(m.loop.next.launches, w)
	if m.x.Deadline != 0 {
		m.watch(t)
	}
}

func (m *Model) watch(t *Latent) {
	if m.stillLatent == 0 {
		m.loop.timers.set(&m.deadline, m.x.Deadline, m.expire)
	}
	m.stillLatent++
	t.place = len(m.timed)
	m.timed = append(m.timed, t)
}

func (m *Model) unwatch(t *Latent) {
	m.timed[t.place] = nil
	m.stillLatent--
	if m.stillLatent == 0 {
		m.loop.timers.stop(&m.deadline)
	}
}

// expire leaves each child to a timer of its own, which is due at once.
func (m *Model) expire() {
	for _, t := range m.timed {
		if t != nil {
			t.owner.Embody()
			t.in.watchDeadline()
		}
	}
}

// Embody sets up an Instance as the child's would be, had it taken the first step itself.
// The Instance must be new, or one that has settled.
func (t *Latent) Embody(in *Instance, owner Owner, index int64, input []byte) {
	w := &t.wait
	w.latent = nil
	w.in = in
	w.frame = in.X.StartAs(&t.model.x, t.model.setting, index, input)
	if in.X.Deadline != 0 {
		t.model.unwatch(t)
	}
	t.model = nil
	in.Attach(w.loop, owner, w.holder)
	in.Item = t.item
	in.only = w
	in.delayed = 0
	in.begun = w.running
	if w.running {
		in.tasks = 1
	}
}
