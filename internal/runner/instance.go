package runner

import (
	"context"
	"errors"
	"time"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/asl"
	"github.com/maprun/maprun/internal/interp"
	"github.com/maprun/maprun/internal/status"
	"github.com/maprun/maprun/internal/store"
	"github.com/maprun/maprun/internal/task"
	"github.com/maprun/maprun/internal/tasklog"
)

// A Host does the work that reaches beyond one execution.
type Host interface {
	// RunMap starts or continues the frame's Map Run. It calls done on the loop,
	// on a later turn, when the run has closed: even after cancel.
	RunMap(in *Instance, f *interp.Frame, p *interp.Plan, done func(RunOutcome)) (cancel func())
	// Call runs a task that starts or awaits workflows. It is called off the loop,
	// and reports through submitted that a workflow has been started.
	Call(ctx context.Context, c Call, submitted func(reply []byte)) task.Result
	// FindActivity returns the name of the activity that a Resource stands for, if
	// the execution may use it. It is called off the loop.
	FindActivity(ctx context.Context, resource string) (name string, err error)
	// Offer queues an activity task until a worker picks it up.
	Offer(activity, token string, input []byte) (withdraw func())
}

// A RunOutcome is how a Map Run ended.
type RunOutcome struct {
	interp.RunOutcome
	Partial bool // it was told to leave items out, so the execution ends ABORTED with Cause
}

// A Call is a workflow or hub task.
type Call struct {
	Spec    *asl.TaskSpec
	Task    *task.Task
	ID      arn.ID // of the execution to start, fixed before it starts
	Resumed bool
}

// ErrCancelled is the cause of a Call's context when its state was given up, as
// opposed to the process ending.
var ErrCancelled = errors.New("the state was cancelled")

// An Owner hears of every step of its Instance, and of every change in Busy.
type Owner interface{ Stepped() }

// A Sibling is an Owner whose Instance is one of many that run the same tasks.
type Sibling interface {
	// Halt says that their function does not work, so none should start.
	Halt(name, cause string)
	// Linger takes up one of their slots until returned is closed.
	Linger(returned <-chan struct{})
}

// An Item is what a child's tasks are told of its item.
type Item struct {
	// KeyStem begins their idempotency keys. If empty, the Map Run's id and the index do.
	KeyStem string
	// Source and Line say where it was read.
	Source string
	Line   int64
}

// An Instance is an execution, top-level or child, being driven by a Loop.
type Instance struct {
	X interp.Execution
	// Holder is the execution's id or, for a child, its Map Run's.
	Holder arn.ID
	Item
	// Members, unless nil, are the items of a batch, which share its logs.
	Members []tasklog.Span

	loop     *Loop
	owner    Owner
	only     *wait // nearly every execution waits for one thing at a time
	waits    map[*interp.Frame]*wait
	deadline timer
	delayed  time.Duration // how long its finished tasks waited for their turn
	tasks    int           // those running, cancelled or not
	mapRuns  int           // those open, cancelled or not
	begun    bool          // its start is durable
	yielded  bool          // it is in the loop's queue of that name

	abandoned []*wait // tasks that were cancelled and have yet to end
	crowded   []*wait // tasks that wait for one of those to leave its place in an inline Map

	weight
}

// Attach joins the instance to a loop.
func (in *Instance) Attach(l *Loop, owner Owner, holder arn.ID) {
	in.loop = l
	in.owner = owner
	in.Holder = holder
	in.X.Seed(l.Random())
}

// Busy reports whether a task or a Map Run of the instance has yet to end. A
// closed execution can be busy, while they are being cancelled.
func (in *Instance) Busy() bool { return in.tasks+in.mapRuns > 0 }

// Step runs one step of the interpreter and carries out its effects. A child's payloads
// may be on disk, so the only step that others may take on a running child is to stop it.
func (in *Instance) Step(step func(*interp.Turn)) {
	l := in.loop
	turn, unsaved := l.borrow(), in.X.Unsaved()
	step(turn)
	l.next.bytes += max(0, in.X.Unsaved()-unsaved)
	for _, e := range turn.Effects {
		in.carryOut(e)
	}
	l.giveBack(turn)
	in.watchDeadline()
	in.weigh()
	in.owner.Stepped()
}

func (in *Instance) watchDeadline() {
	x, timers := &in.X, &in.loop.timers
	if x.Status != status.Running || x.Deadline == 0 {
		timers.stop(&in.deadline)
	} else if in.deadline.place == 0 || in.deadline.at < x.Deadline {
		timers.set(&in.deadline, x.Deadline, in.expire)
	}
}

// expire times the execution out. An EXPRESS child is first given back the time
// that its tasks spent waiting for their turn.
func (in *Instance) expire() {
	if in.X.Index >= 0 {
		var waiting time.Duration
		for w := range in.allWaits {
			waiting = max(waiting, w.ctx.delay.Total())
		}
		at := in.X.Deadline + (in.delayed + waiting).Milliseconds()
		if at > in.loop.now {
			in.loop.timers.set(&in.deadline, max(at, in.loop.now+1000), in.expire)
			return
		}
	}
	in.Step(in.X.TimeOut)
}

// Steps nest, since stopping an execution stops its children, so turns are pooled.
func (l *Loop) borrow() *interp.Turn {
	if len(l.turns) == 0 {
		return &interp.Turn{Now: l.now, Late: l.late.Load}
	}
	t := l.turns[len(l.turns)-1]
	l.turns = l.turns[:len(l.turns)-1]
	t.Now = l.now
	return t
}

func (l *Loop) giveBack(t *interp.Turn) {
	clear(t.Effects)
	t.Effects = t.Effects[:0]
	l.turns = append(l.turns, t)
}

func (in *Instance) carryOut(e interp.Effect) {
	if e.Kind == interp.Continue {
		if !in.yielded {
			in.yielded = true
			in.loop.yielded = append(in.loop.yielded, in)
		}
		return
	}
	if old := in.waitOf(e.Frame); old != nil {
		old.drop()
	}
	// A Map Run is opened even if the same turn went on to close the execution,
	// since its history already names it.
	if e.Kind == interp.Cancel || in.X.Status != status.Running && e.Kind != interp.RunMap {
		return
	}
	w := in.newWait(e.Frame)
	switch e.Kind {
	case interp.Sleep:
		w.watchUntil()
	case interp.Await:
		w.holdToken()
		w.watchUntil()
		w.watchHeartbeat()
	case interp.RunTask:
		w.schedule()
	case interp.RunMap:
		in.mapRuns++
		w.cancel = in.loop.Host.RunMap(in, e.Frame, e.Plan, w.runEnded)
	}
}

// SaveTo appends the instance's record to dst, and adds any new segment to g.
func (in *Instance) SaveTo(g *store.Group, dst []byte) []byte {
	record, segment := in.X.Save(dst)
	if segment != nil {
		g.Segments = append(g.Segments, store.Segment{
			Holder: in.Holder,
			Child:  in.X.Index,
			Number: in.X.Segments,
			Last:   in.X.Events,
			Data:   segment,
		})
	}
	if in.held > 0 {
		in.weigh() // it can now be swapped out
	}
	return record
}
