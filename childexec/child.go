// Package childexec runs one child execution of a Map Run.
//
// A STANDARD child checkpoints around each task, so after a crash or a failure it
// continues at the state it had reached. An EXPRESS child records only that it
// started and how it ended, and always starts over.
//
// Programs reach it through package parent. Everything here is exported only for
// package maprun, and may change in any release.
package childexec

import (
	"context"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/interp"
	"github.com/maprun/maprun/internal/runner"
	"github.com/maprun/maprun/internal/status"
	"github.com/maprun/maprun/internal/store"
)

// A Parent is the Map Run, as its children see it.
type Parent interface {
	// ChildChanged asks for the child's Save to be called with the next group.
	ChildChanged(c *Child)
	// ChildClosed says that the child has its outcome.
	ChildClosed(c *Child)
	// ChildIdle follows once none of its tasks is running: its slot is free.
	ChildIdle(c *Child)
	runner.Sibling
}

// A Factory makes the children of one Map Run, and holds what they share.
type Factory struct {
	Loop    *runner.Loop
	Run     arn.ID
	Setting *interp.Setting
	Parent  Parent

	scratch []byte
	model   *runner.Model    // of the latest latent child
	spare   *runner.Instance // for the next that needs one
}

// A Child is a running child execution.
type Child struct {
	*runner.Instance // nil while it is latent, and perhaps once it has closed

	Index        int64
	Input        []byte
	Items        int64 // how many it holds
	RunRedrives  int   // the Map Run's redrive count when it last started
	FailureGroup int   // which the Parent sets
	Slot         int   // for the Parent's own use
	Began        int64 // when this attempt at it began

	Older, Younger *Child // for the Parent's own use

	factory  *Factory
	latent   *runner.Latent // nil once it has an Instance
	recorded bool           // a record of it as running is on its way
	unsaved  bool
	closed   bool
}

// New returns a child that has not started. Like Load, it may be called off the loop.
func (f *Factory) New(index, items int64, runRedrives int, input []byte) *Child {
	both := &struct { // in one allocation
		Child
		instance runner.Instance
	}{}
	c := &both.Child
	*c = Child{Instance: &both.instance, Index: index, Input: input, Items: items, RunRedrives: runRedrives, factory: f}
	c.X.Init(f.Setting, index, input)
	return c
}

// Load returns a stored child. Once it has joined the loop, it can Recover, Redrive or Stop.
func (f *Factory) Load(ctx context.Context, stored *store.Child, runRedrives int, input []byte) (*Child, error) {
	if err := f.Loop.Store.Fill(ctx, f.Run, stored); err != nil {
		return nil, err
	}
	c := f.New(stored.Index, stored.Items, runRedrives, input)
	return c, c.Restore(ctx, stored.Record)
}

// Restore makes a new child the one that a record describes.
func (c *Child) Restore(ctx context.Context, record []byte) error {
	return runner.Load(ctx, c.factory.Loop.Store, &c.X, c.factory.Run, record)
}

// Join hands the child to the loop. It comes before the child's first step.
func (c *Child) Join() {
	f := c.factory
	c.Began = f.Loop.Time()
	c.Attach(f.Loop, c, f.Run)
}

// Running reports whether a child that has joined the loop has no outcome yet.
func (c *Child) Running() bool { return !c.closed }

// Tied reports whether a stored child holds a task token, or has started a workflow or a Map Run.
func (c *Child) Tied() bool { return c.X.Tied() }

// Start runs the child from its first state.
func (c *Child) Start() {
	c.Step(func(t *interp.Turn) { c.X.Start(t, nil) })
}

// Recover continues a child that was running when its process ended.
func (c *Child) Recover() {
	if c.X.Setting.Express {
		c.Start()
		return
	}
	c.Step(c.X.Recover)
}

// Redrive runs an unsuccessful child again.
func (c *Child) Redrive(resume bool) {
	if c.X.Setting.Express {
		c.X.Redrives++
		c.Start()
		return
	}
	c.Step(func(t *interp.Turn) { c.X.Reopen(t, interp.Reopening{Resume: resume}) })
}

// Stop aborts the child.
func (c *Child) Stop(name, cause string) {
	if c.latent != nil {
		c.Embody()
	}
	c.Step(func(t *interp.Turn) { c.X.Stop(t, name, cause) })
}

// Halt implements runner.Sibling.
func (c *Child) Halt(name, cause string) { c.factory.Parent.Halt(name, cause) }

// Linger implements runner.Sibling.
func (c *Child) Linger(returned <-chan struct{}) { c.factory.Parent.Linger(returned) }

// Stepped implements runner.Owner.
func (c *Child) Stepped() {
	parent, running := c.factory.Parent, c.X.Status == status.Running
	// An EXPRESS child is stored when it starts and when it ends, and not in between.
	worthSaving := !c.X.Setting.Express || !c.recorded || !running
	if worthSaving && !c.closed && !c.unsaved {
		c.unsaved = true
		c.recorded = true
		parent.ChildChanged(c)
	}
	if running {
		return
	}
	if !c.closed {
		c.closed = true
		parent.ChildClosed(c)
	}
	if !c.Busy() {
		parent.ChildIdle(c)
	}
}

// AppendRecord is Save for a Parent that stores the record in its own way.
func (c *Child) AppendRecord(g *store.Group, dst []byte) []byte {
	c.unsaved = false
	return c.SaveTo(g, dst)
}

// Save adds the child's latest state to a group. One that has closed adds only to change.
func (c *Child) Save(g *store.Group, change *store.RunChange) {
	f := c.factory
	f.scratch = c.AppendRecord(g, f.scratch[:0])
	change.Put(store.Child{Index: c.X.Index, Status: c.X.Status, Group: c.FailureGroup, RunRedrives: c.RunRedrives, Items: c.Items, Record: f.scratch})
}
