package runner

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/maprun/maprun/internal/asl"
	"github.com/maprun/maprun/internal/interp"
	"github.com/maprun/maprun/internal/status"
	"github.com/maprun/maprun/internal/task"
)

// maxTaskInputs bounds the large inputs of the tasks under way, which cannot be swapped out.
const maxTaskInputs = 256 << 20

// An inputBudget holds tasks back while those under way have its limit between them.
type inputBudget struct {
	limit     int
	used      int
	postponed []*wait
}

func (b *inputBudget) ready() bool { return len(b.postponed) > 0 && b.used < b.limit }

// schedule has the frame's task launched once it is durable.
func (w *wait) schedule() {
	in, l, f := w.in, w.loop, w.frame
	w.task = l.newTask(&in.X, f)
	w.task.Key = idempotencyKey(in, f)
	w.task.Source, w.task.Line = in.Source, in.Line
	w.task.Log = w
	w.inputBytes = len(f.Args)
	if f.Long() {
		w.task.Resource = strings.TrimSuffix(w.task.Resource, ".waitForTaskToken")
		w.holdToken()
		w.watchUntil()
		if f.State.Task.Callback {
			w.watchHeartbeat()
		}
	}
	if in.begun && in.X.Setting.Express {
		l.Counters.Tasks.Add(1)
		w.launch() // it checkpoints nothing, so there is nothing to wait for
		return
	}
	l.next.launches = append(l.next.launches, w)
}

func (l *Loop) newTask(x *interp.Execution, f *interp.Frame) task.Task {
	return task.Task{
		Resource:  f.State.Task.Resource,
		Attempt:   f.Attempt,
		Execution: l.Name,
		Machine:   l.Machine,
		Index:     x.Index,
		Timeout:   time.Duration(f.Timeout) * time.Millisecond,
		MaxOutput: x.Setting.MaxPayload,
		User:      l.User,
	}
}

// launch starts a task that is durable, as soon as there is memory for its input.
func (w *wait) launch() {
	l := w.loop
	if w.dropped || l.draining {
		return
	}
	if w.latent != nil {
		w.markRunning()
		w.handOver()
		return
	}
	w.in.begun = true
	if w.inputBytes >= heavyBytes {
		if l.inputs.used >= l.inputs.limit || len(l.inputs.postponed) > 0 {
			w.putOff()
			l.inputs.postponed = append(l.inputs.postponed, w)
			return
		}
		w.reserveInput()
	}
	w.start()
}

func (l *Loop) launchPostponed() {
	for l.inputs.ready() {
		if w := shift(&l.inputs.postponed); !w.dropped {
			w.reserveInput()
			w.start()
		}
	}
}

func (w *wait) reserveInput() {
	w.reserved = w.inputBytes
	w.loop.inputs.used += w.reserved
	w.in.taskInputs += w.reserved
	w.in.weigh()
}

// releaseInput lets go of the input, once the task has ended or a worker has it.
func (w *wait) releaseInput() {
	w.task.Input = nil
	if w.reserved > 0 {
		w.loop.inputs.used -= w.reserved
		w.in.taskInputs -= w.reserved
		w.reserved = 0
	}
}

// putOff counts the time until the task starts as a wait for its turn.
func (w *wait) putOff() {
	if long := w.lengthen(); long.endDelay == nil {
		long.endDelay = task.Waiting(&w.ctx)
	}
}

func (w *wait) start() {
	in, l := w.in, w.loop
	switch {
	case w.dropped || l.draining:
		return
	case in.away != nil:
		w.whenInMemory(w.start)
		return
	case len(in.abandoned) > 0 && w.frame.Crowded(in.runningFrames):
		w.putOff()
		in.crowded = append(in.crowded, w)
		return
	}
	if w.long != nil && w.long.endDelay != nil {
		w.long.endDelay()
	}
	if l.Mock != nil && w.answerWithMock() {
		return
	}
	w.task.Input = w.frame.Args
	spec := w.frame.State.Task
	if spec.Kind == asl.KindActivity {
		w.offer()
		return
	}
	w.markRunning()
	in.tasks++
	if spec.Kind == asl.KindWorkflow || spec.Kind == asl.KindHub {
		ctx, cancel := context.WithCancelCause(l.ctx)
		w.cancel = func() { cancel(ErrCancelled) }
		go w.call(ctx, Call{Spec: spec, Task: &w.task, ID: w.frame.Call, Resumed: w.frame.Resumed})
		return
	}
	if w.frame.Long() {
		w.runOnGoroutine()
	} else {
		w.handOver()
	}
}

func (w *wait) markRunning() {
	w.running = true
	w.key = w.loop.yieldKey()
	w.loop.busy++
}

// handOver gives the task to the Runner, with no goroutine if it can do without.
func (w *wait) handOver() {
	l := w.loop
	if starter, ok := l.Tasks.(task.Starter); ok {
		w.cancel = starter.Start(l.ctx, &w.task, w)
		w.started = w.cancel != nil
	}
	if !w.started {
		w.runOnGoroutine()
	}
}

func (w *wait) runOnGoroutine() {
	l := w.loop
	w.ctx.Context, w.cancel = context.WithCancel(l.ctx)
	l.Launcher.add(w)
}

// runningFrames yields the frame of each task that has yet to end, cancelled or not.
func (in *Instance) runningFrames(yield func(*interp.Frame) bool) {
	for _, w := range in.abandoned {
		if !yield(w.frame) {
			return
		}
	}
	for w := range in.allWaits {
		if w.running && !yield(w.frame) {
			return
		}
	}
}

// run is the task itself, off the loop.
func (w *wait) run() {
	l := w.loop
	l.yield(w.key)
	w.Receive(l.Tasks.Run(&w.ctx, &w.task))
}

func (w *wait) call(ctx context.Context, c Call) {
	l := w.loop
	l.yield(w.key)
	w.Receive(l.Host.Call(ctx, c, func(reply []byte) {
		l.Post(func() { w.submitted(reply) })
	}))
}

// Receive sends the task's result to the loop.
func (w *wait) Receive(result task.Result) {
	l := w.loop
	w.result = result
	l.backlog.Add(w.backlogBytes())
	l.send(w, w.express || result.Error != "")
}

// Delay implements task.Delayed.
func (w *wait) Delay() *task.Delay { return &w.ctx.delay }

func (w *wait) backlogBytes() int {
	if n := len(w.result.Output); n >= heavyBytes {
		return n
	}
	return 0
}

func (w *wait) submitted(reply []byte) {
	if w.dropped {
		return
	}
	w.whenInMemory(func() {
		w.in.Step(func(t *interp.Turn) { w.in.X.Submitted(t, w.frame, reply) })
	})
}

func (w *wait) tellSiblings(r *task.Result) {
	siblings, ok := w.in.owner.(Sibling)
	if ok && r.Lingering != nil {
		siblings.Linger(r.Lingering)
	}
	if ok && r.Halt && !w.dropped {
		siblings.Halt(r.Error, r.Cause)
	}
}

// deliver takes the task's result back on the loop.
func (w *wait) deliver() {
	latent := w.latent
	if latent == nil {
		w.takeResult()
		return
	}
	latent.owner.Embody()
	w.takeResult()
	if in := w.in; in.X.Status == status.Succeeded && !in.Busy() && !in.yielded {
		latent.owner.Settled()
	} else {
		in.watchDeadline() // for it may have taken no step
	}
}

func (w *wait) takeResult() {
	in, l := w.in, w.loop
	if w.started {
		w.started = false
		w.cancel = nil
		if w.result.IsThrottled() && !w.dropped {
			w.runOnGoroutine()
			return
		}
	}
	w.running = false
	in.tasks--
	l.busy--
	in.delayed += w.ctx.delay.Total()
	w.releaseInput()
	if in.away != nil {
		in.away.outputs += w.backlogBytes()
	} else {
		l.next.outputs += w.backlogBytes()
	}
	r := w.result
	w.closeLog(&r)
	w.result = task.Result{} // a callback's wait lives on
	if r.Halt || r.Lingering != nil {
		w.tellSiblings(&r)
	}

	switch {
	case w.dropped:
		if w.leftRunning != nil {
			w.leftRunning()
		}
		in.abandoned = slices.DeleteFunc(in.abandoned, func(other *wait) bool { return other == w })
		in.owner.Stepped()
	case r.Unstarted || r.Error != "" && l.ctx.Err() != nil:
		// Our own shutdown cut it short. It stays scheduled, for the next owner.
	case r.Error != "":
		w.finish(interp.Outcome{Error: r.Error, Cause: r.Cause, Log: r.Log, Worker: r.Worker, Final: r.Final})
	case w.frame.State.Task.Callback:
		w.submitted(r.Output)
	default:
		w.finish(interp.Outcome{Output: r.Output, Log: r.Log, Worker: r.Worker})
	}

	crowded := in.crowded
	in.crowded = nil
	for _, next := range crowded {
		next.start()
	}
}
