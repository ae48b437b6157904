// Package runner drives the interpreter: it turns effects into timers and tasks,
// feeds their results back, and commits what changed in groups.
//
// One Loop serves one top-level execution and every child below it, on one
// goroutine, so nothing in them needs a lock. While one group is being committed
// the loop builds the next. No task starts before the group that asked for it is
// durable.
//
// The loop never waits for a disk or a network: see jobs.go.
package runner

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/interp"
	"github.com/maprun/maprun/internal/store"
	"github.com/maprun/maprun/internal/task"
	"github.com/maprun/maprun/internal/tasklog"
)

// ErrEnded is Do's answer once the loop has let go of its execution.
var ErrEnded = errors.New("the execution is no longer run here")

// turnBudget is how long a turn spends on one kind of work. It then goes on to the
// next kind, and so comes round to its commands however slow the expressions are.
const turnBudget = 50 * time.Millisecond

// Options say what a Loop runs and with what.
type Options struct {
	Store     store.Store
	Execution arn.ID
	Epoch     int64
	Name      string
	Machine   string
	User      string
	Now       func() time.Time
	Tasks     task.Runner
	Host      Host
	Counters  *Counters
	Launcher  *Launcher
	Logs      *tasklog.Writer // may be nil; the loop closes it
	// Mock, if set, may answer a Task state in place of whatever serves it.
	Mock func(state string) (_ task.Result, mocked bool)
	// SlowCommits says that each commit is a trip to a bucket, so groups are larger.
	SlowCommits bool
	// Finished reports whether the execution and all its Map Runs have closed.
	Finished func() bool
	// SwapDir is where waiting children's payloads go when memory is short. Empty
	// stands for the system's temporary folder.
	SwapDir string

	// Seed fixes every random number that the loop and its executions draw.
	Seed [32]byte
	// Yield, if set, is called before each turn, task and job, with a number drawn
	// from Seed. A simulation blocks in it to decide which goroutine goes next.
	Yield func(key uint64)
}

// Counters add up the work of all loops.
type Counters struct {
	Tasks, Commits, ChildrenSucceeded, ChildrenUnsuccessful atomic.Int64
}

// A Feeder starts children for as long as the loop has Room.
type Feeder interface{ Feed() }

// A Loop owns one execution for one epoch. Post, Do, Ask, Drain, Kill and Commit
// may be called from anywhere; all else belongs to the loop's goroutine.
type Loop struct {
	Options

	mu        sync.Mutex
	inbox     []message
	sealed    bool // the loop has ended, and takes no more messages
	woken     bool // since it last took its messages
	unhurried bool // see setUnhurried
	wake      chan struct{}

	ctx       context.Context // of every task and job
	kill      context.CancelFunc
	readCtx   context.Context // of reads, which only a failure cuts short
	stopReads context.CancelFunc
	drain     chan struct{}
	drainOnce sync.Once
	draining  bool
	err       error

	now    int64
	random rand.ChaCha8
	late   atomic.Bool // the turn has used its budget
	budget *time.Timer // sets late
	turns  []*interp.Turn

	// Work that waits for a turn.
	commands []func()
	results  []*wait
	timers   timers
	yielded  []*Instance
	feeders  []Feeder

	tokens  map[string]*wait
	lookups map[string][]*wait // activity tasks, while their activity is looked up
	busy    int                // goroutines that have yet to report back
	reads   int                // those of them that the next group waits for

	next       batch
	pacer      pacer
	committing bool
	commitTime time.Duration // see timeCommit

	backlog task.Backlog
	inputs  inputBudget
	swap    swap
}

// New returns a loop that is ready to Run.
func New(o Options) *Loop {
	l := &Loop{Options: o, wake: make(chan struct{}, 1), drain: make(chan struct{}), now: o.Now().UnixMilli()}
	l.random.Seed(o.Seed)
	l.swap.limit = maxHeld
	l.inputs.limit = maxTaskInputs
	ctx := task.WithDrain(context.Background(), l.drain)
	l.ctx, l.kill = context.WithCancel(task.WithBacklog(ctx, &l.backlog))
	l.readCtx, l.stopReads = context.WithCancel(context.Background())
	return l
}

// Time is when the current turn began, in Unix milliseconds.
func (l *Loop) Time() int64 { return l.now }

// Random returns the next of the loop's random numbers.
func (l *Loop) Random() uint64 { return l.random.Uint64() }

// Drain lets running tasks finish and starts nothing new. The loop then ends, and
// leaves the execution for a later owner to continue.
func (l *Loop) Drain() {
	l.drainOnce.Do(func() {
		close(l.drain)
		l.Post(func() {})
	})
}

// Kill is Drain, with running tasks ended at once.
func (l *Loop) Kill() {
	l.Drain()
	l.kill()
}

// DrainNow is Drain from the loop itself. It holds for the current turn too.
func (l *Loop) DrainNow() {
	l.draining = true
	l.Drain()
}

// Fail ends the loop without another commit. What is durable stays consistent.
func (l *Loop) Fail(err error) {
	if l.err == nil {
		l.err = err
		l.draining = true
		l.stopReads()
		l.Kill()
	}
}

// FeedSoon has f fed in this turn or a later one. The caller sees to it that f is named once.
func (l *Loop) FeedSoon(f Feeder) { l.feeders = append(l.feeders, f) }

// Run returns when the execution has closed or the loop has drained, with the
// fault that stopped it, if any.
func (l *Loop) Run() error {
	defer l.kill()
	defer l.stopReads()
	defer l.swap.file.close()
	l.budget = time.AfterFunc(turnBudget, func() { l.late.Store(true) })
	alarm := alarm{timer: time.NewTimer(time.Hour)}
	defer alarm.timer.Stop()

	var messages []message
	gaveWay := false
	for {
		l.yield(l.yieldKey())
		alarm.acknowledge()
		messages = l.receive(messages)
		l.turn(messages)
		clear(messages)

		if !l.committing && l.reads == 0 {
			if l.settled() && l.seal() {
				l.closeLogs()
				return l.release()
			}
			// Results that are about to arrive would otherwise wait for a whole commit
			// of the few that came first. Giving way once lets them join this group.
			gaveWay = !gaveWay && l.busy > 0 && len(l.next.savers) > 0
			if gaveWay {
				runtime.Gosched()
				continue
			}
			if !l.holds() && l.flush() {
				continue
			}
		}
		l.moveSwap()
		if l.hasWork() {
			continue
		}
		if len(l.timers) > 0 {
			alarm.set(l.timers[0].at, l.now)
		}
		select {
		case <-l.wake:
		case <-alarm.timer.C:
			alarm.at = 0
		}
	}
}

// hasWork reports whether another turn has something to do, with no new message.
func (l *Loop) hasWork() bool {
	switch {
	case len(l.results) > 0:
		return true
	case l.draining:
		return false
	case len(l.timers) > 0 && l.timers[0].at <= l.now:
		return true
	case len(l.yielded) > 0 && l.next.bytes < groupBytes:
		return true
	case len(l.feeders) > 0 && l.next.hasRoom(l.SlowCommits):
		return true
	}
	return l.inputs.ready()
}

// turn takes what has arrived, and then does the work that was waiting.
func (l *Loop) turn(messages []message) {
	l.now = l.Now().UnixMilli()
	select {
	case <-l.drain:
		l.draining = true
	default:
	}
	l.budget.Reset(turnBudget)
	defer l.endBudget()

	l.deliver(messages)
	if l.draining {
		l.timers.clear()
		return
	}

	l.renewBudget()
	l.timers.fire(l.now, &l.late)

	l.renewBudget()
	for n := len(l.yielded); n > 0 && l.next.bytes < groupBytes && !l.late.Load(); n-- {
		in := shift(&l.yielded)
		in.yielded = false
		in.Step(in.X.Continue)
	}

	l.renewBudget()
	l.launchPostponed()
	for n := len(l.feeders); n > 0 && l.Room(); n-- {
		shift(&l.feeders).Feed()
	}
}

// renewBudget keeps one kind of slow work from starving the next.
func (l *Loop) renewBudget() {
	if l.late.Load() {
		l.late.Store(false)
		l.budget.Reset(turnBudget)
	}
}

// endBudget leaves the turn's timer stopped. If the timer has just fired, it may still
// set late, which costs the next turn no more than an early renewal.
func (l *Loop) endBudget() {
	l.budget.Stop()
	l.late.Store(false)
}

// settled reports whether all that is left is to let go of the execution.
func (l *Loop) settled() bool {
	if l.busy > 0 {
		return false
	}
	if l.err != nil || l.Finished() {
		return true
	}
	// Something that waits for the next group may still start a job, and a result
	// that waits for its child's payloads has yet to be recorded.
	return l.draining && len(l.next.after) == 0 && len(l.swap.wanted) == 0
}

// shift takes the first element off a queue.
func shift[T any](queue *[]T) T {
	var zero T
	first := (*queue)[0]
	(*queue)[0] = zero
	*queue = (*queue)[1:]
	return first
}
