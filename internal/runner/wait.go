package runner

import (
	"context"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/asl"
	"github.com/maprun/maprun/internal/interp"
	"github.com/maprun/maprun/internal/task"
	"github.com/maprun/maprun/internal/tasklog"
)

// A wait is the one thing that a frame is waiting for. Once it has been dropped,
// whatever still arrives for it is stale and has no effect.
type wait struct {
	in      *Instance // nil while latent is not, and so is frame
	latent  *Latent
	frame   *interp.Frame
	state   *asl.State // the frame's, which changes once the wait is dropped
	attempt int
	dropped bool
	running bool // its task has been launched, and has not reported back
	started bool // by a task.Starter, so it has no goroutine

	inputBytes int
	reserved   int // of those, how many the loop's inputBudget counts

	cancel func()
	long   *longWait
	// leftRunning frees the context of a task that outlives its wait.
	leftRunning func()

	// These never change, so the task's goroutine can read them.
	loop    *Loop
	holder  arn.ID
	members []tasklog.Span
	express bool // so its next task waits for no commit

	// These belong to the task's goroutine while it runs.
	ctx    taskContext
	task   task.Task
	result task.Result
	log    *tasklog.Stream // nil while it is quiet
	key    uint64          // for Yield
}

// A taskContext carries the task's Delay, without an allocation of its own.
type taskContext struct {
	context.Context
	delay task.Delay
}

func (c *taskContext) Value(key any) any {
	if key == (task.DelayKey{}) {
		return &c.delay
	}
	return c.Context.Value(key)
}

// A longWait is the part of a wait that plain tasks do without.
type longWait struct {
	until     timer
	heartbeat timer
	token     string
	endDelay  func() // set while the launch is put off
}

func (in *Instance) newWait(f *interp.Frame) *wait {
	w := &wait{in: in, frame: f, state: f.State, attempt: f.Attempt,
		loop: in.loop, holder: in.Holder, members: in.Members, express: in.X.Setting.Express}
	if in.only == nil {
		in.only = w
		return w
	}
	if in.waits == nil {
		in.waits = map[*interp.Frame]*wait{}
	}
	in.waits[f] = w
	return w
}

func (in *Instance) waitOf(f *interp.Frame) *wait {
	if in.only != nil && in.only.frame == f {
		return in.only
	}
	return in.waits[f]
}

// allWaits yields the instance's waits, in no order.
func (in *Instance) allWaits(yield func(*wait) bool) {
	if in.only != nil && !yield(in.only) {
		return
	}
	for _, w := range in.waits {
		if !yield(w) {
			return
		}
	}
}

// drop ends the wait, and cancels its work if that is still under way.
func (w *wait) drop() {
	in, l := w.in, w.loop
	w.dropped = true
	if in.only == w {
		in.only = nil
	} else {
		delete(in.waits, w.frame)
	}
	if w.long != nil {
		l.timers.stop(&w.long.until)
		l.timers.stop(&w.long.heartbeat)
		delete(l.tokens, w.long.token)
	}
	if w.running {
		in.abandoned = append(in.abandoned, w)
	} else {
		w.releaseInput()
	}
	if w.cancel != nil {
		w.cancel()
	}
}

func (w *wait) lengthen() *longWait {
	if w.long == nil {
		w.long = &longWait{}
	}
	return w.long
}

func (w *wait) watchUntil() {
	if w.frame.Until == 0 {
		return
	}
	w.loop.timers.set(&w.lengthen().until, w.frame.Until, func() {
		w.whenInMemory(w.wake)
	})
}

func (w *wait) wake() {
	w.drop()
	w.in.Step(func(t *interp.Turn) { w.in.X.Wake(t, w.frame) })
}

func (w *wait) watchHeartbeat() {
	if w.frame.Heartbeat == 0 || w.frame.Token == "" {
		return
	}
	l := w.loop
	l.timers.set(&w.lengthen().heartbeat, l.now+w.frame.Heartbeat, func() {
		w.finish(interp.Outcome{Error: interp.ErrHeartbeat})
	})
}

// finish gives the frame its task's outcome.
func (w *wait) finish(o interp.Outcome) {
	if w.in.away != nil {
		w.finishLater(o)
		return
	}
	w.drop()
	w.in.Step(func(t *interp.Turn) { w.in.X.Finish(t, w.frame, w.attempt, o) })
}

// finishLater is apart from finish so that the usual case allocates nothing.
func (w *wait) finishLater(o interp.Outcome) {
	w.whenInMemory(func() { w.finish(o) })
}

func (w *wait) runEnded(o RunOutcome) {
	in := w.in
	in.mapRuns--
	if w.dropped {
		in.owner.Stepped()
		return
	}
	w.cancel = nil
	w.drop()
	in.Step(func(t *interp.Turn) {
		if o.Partial {
			in.X.Stop(t, "", o.Cause)
		} else {
			in.X.FinishRun(t, w.frame, o.RunOutcome)
		}
	})
}
