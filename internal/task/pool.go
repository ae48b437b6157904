package task

import (
	"context"
	"slices"
	"sync"
	"time"
)

// A warm process ends once it has been idle for between one and two of these.
const idlePeriod = 2 * time.Minute

// A protocol is how a warm process is given tasks, one at a time.
type protocol interface {
	// exchange hands over a task and waits for the answer. It returns soon after
	// the process is killed.
	exchange(t *Task) (Result, fate)
	// dismiss tells an idle process to exit, and reports whether it may.
	dismiss() bool
	// close frees what the protocol holds, once the process is gone.
	close()
}

// A fate is the state that an exchange leaves its process in.
type fate int

const (
	healthy  fate = iota
	spoiled       // the Result stands, but the process cannot be used again
	died          // it ended during the task; the Result holds only an error name
	diedIdle      // the same, but before it took the task
)

type worker struct {
	*process
	protocol
	user       string
	generation int
	served     bool // it has answered a task
	stale      bool // it has been idle since the last sweep
}

// A pool holds a command's warm processes. Its function's Gate admits at most
// capacity tasks at once.
type pool struct {
	*command
	capacity int
	startOne func(*command, program) (*process, protocol, error)

	mu         sync.Mutex
	idle       []*worker // the most recently used is last
	size       int       // idle, busy and starting
	generation int
	sweeper    *time.Timer
}

func newPool(c *command, capacity int, start func(*command, program) (*process, protocol, error)) *pool {
	return &pool{command: c, capacity: capacity, startOne: start}
}

func (p *pool) run(ctx context.Context, t *Task, limit time.Duration) Result {
	for {
		w, r := p.get(ctx, t.User)
		if w == nil {
			return r
		}
		watch := w.watch(ctx, limit)
		r, state := w.exchange(t)
		stop, stopped := watch.stop()
		if state == healthy && !stopped {
			r.Log = w.log.take()
			p.put(w)
			return r
		}
		ending := "closed its output"
		if (state == died || state == diedIdle) && w.awaitExit() {
			ending = "ended (" + w.status.text + ")"
		}
		log := p.discard(w)
		switch {
		case state == healthy: // the answer came just in time
		case stopped:
			r = stop
		case p.launcher.isClosed():
			r = Cancelled()
		case state == diedIdle && w.served:
			continue // no fault of this task's
		case state != spoiled:
			r = Failure(r.Error, "%s", withLogEnd("the process "+ending+" before it answered", log))
		}
		r.Log = log
		return r
	}
}

// get returns an idle process of this user's or a new one, or else the task's Result.
func (p *pool) get(ctx context.Context, user string) (*worker, Result) {
	var since time.Time
	for {
		w, evicted := p.take(user)
		if w.process != nil {
			if !w.hasExited() {
				return w, Result{}
			}
			p.discard(w)
			continue
		}
		if evicted != nil {
			evicted.retire()
		}
		prog, err := p.prepare(user)
		if err != nil {
			p.shrink()
			return nil, Failure(ErrorFailed, "function %q: %v", p.name, err)
		}
		if w.process, w.protocol, err = p.startOne(p.command, prog); err == nil {
			return w, Result{}
		}
		p.shrink()
		if since.IsZero() {
			since = time.Now()
		}
		if r, again := p.retryStart(ctx, err, since); !again {
			return nil, r
		}
	}
}

// take returns the user's most recently used process, whose memory is the
// warmest. Failing that it returns a place for a new one, which in a full pool
// is that of another user's idle process.
func (p *pool) take(user string) (w, evicted *worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, w := range slices.Backward(p.idle) {
		if w.user == user {
			p.idle = slices.Delete(p.idle, i, i+1)
			return w, nil
		}
	}
	if p.size >= p.capacity && len(p.idle) > 0 {
		evicted = p.idle[0]
		p.idle = slices.Delete(p.idle, 0, 1)
	} else {
		p.size++
	}
	return &worker{user: user, generation: p.generation}, evicted
}

func (p *pool) put(w *worker) {
	w.served, w.stale = true, false
	p.mu.Lock()
	current := w.generation == p.generation
	if current {
		p.idle = append(p.idle, w)
		if p.sweeper == nil {
			p.sweeper = time.AfterFunc(idlePeriod, p.sweep)
		}
	}
	p.mu.Unlock()
	if !current {
		p.retire([]*worker{w})
	}
}

func (p *pool) shrink() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.size--
}

func (p *pool) discard(w *worker) (log string) {
	log = w.release()
	w.close()
	p.shrink()
	return log
}

// retire ends an idle process, after a moment in which it may tidy up.
func (w *worker) retire() {
	if w.dismiss() {
		w.awaitExit()
	}
	w.release()
	w.close()
}

func (p *pool) retire(workers []*worker) {
	var wg sync.WaitGroup
	for _, w := range workers {
		wg.Go(func() {
			w.retire()
			p.shrink()
		})
	}
	wg.Wait()
}

// sweep retires the processes that no task has wanted since the last sweep.
func (p *pool) sweep() {
	var unwanted []*worker
	p.mu.Lock()
	p.idle = slices.DeleteFunc(p.idle, func(w *worker) bool {
		if w.stale {
			unwanted = append(unwanted, w)
			return true
		}
		w.stale = true
		return false
	})
	if p.sweeper = nil; len(p.idle) > 0 {
		p.sweeper = time.AfterFunc(idlePeriod, p.sweep)
	}
	p.mu.Unlock()
	p.retire(unwanted)
}

// refresh retires the idle processes now, and the busy ones after their task.
func (p *pool) refresh() {
	p.mu.Lock()
	p.generation++
	idle := p.idle
	p.idle = nil
	if p.sweeper != nil {
		p.sweeper.Stop()
		p.sweeper = nil
	}
	p.mu.Unlock()
	p.retire(idle)
}
