package task

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// A Gate makes tasks wait their turn, first come first served: for one of a
// number of slots, and then for the rate. In that order, slots that come free
// together cannot let a burst through.
type Gate struct {
	slots   chan struct{} // nil for no limit
	limiter *rate.Limiter // nil for no limit
	head    chan struct{} // held by the one task that waits on the clock

	mu    sync.Mutex
	pause time.Time
}

// NewGate returns a Gate with these limits, where zero is none.
func NewGate(slots int, perSecond float64) *Gate {
	g := &Gate{head: make(chan struct{}, 1)}
	if slots > 0 {
		g.slots = make(chan struct{}, slots)
	}
	if perSecond > 0 {
		// Timers are too coarse to space out more than a hundred starts a second.
		g.limiter = rate.NewLimiter(rate.Limit(perSecond), int(min(max(1, perSecond/100), 1e6)))
	}
	return g
}

// Enter waits for a turn, which the caller ends with Leave. It reports false if
// ctx is cancelled or drained first.
func (g *Gate) Enter(ctx context.Context) bool {
	drain := Draining(ctx)
	if stopping(ctx, drain) || (g.slots != nil && !acquire(ctx, drain, g.slots)) {
		return false
	}
	if g.limiter != nil && !g.pace(ctx, drain) {
		g.Leave()
		return false
	}
	return true
}

// Leave ends a turn.
func (g *Gate) Leave() {
	if g.slots != nil {
		<-g.slots
	}
}

// Pause makes EnterAfterPause admit nothing for d.
func (g *Gate) Pause(d time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if until := time.Now().Add(d); until.After(g.pause) {
		g.pause = until
	}
}

// EnterAfterPause is Enter for a Gate that may be paused.
func (g *Gate) EnterAfterPause(ctx context.Context) bool {
	for g.Enter(ctx) {
		g.mu.Lock()
		left := time.Until(g.pause)
		g.mu.Unlock()
		if left <= 0 {
			return true
		}
		// Queue again afterwards, so that the rate spreads out those who waited.
		g.Leave()
		if !hold(ctx, Draining(ctx), left) {
			break
		}
	}
	return false
}

// pace waits for the rate. Only the head of the queue holds a reservation, so
// a stopped run leaves no debt for the next.
func (g *Gate) pace(ctx context.Context, drain <-chan struct{}) bool {
	if !acquire(ctx, drain, g.head) {
		return false
	}
	defer func() { <-g.head }()
	turn := g.limiter.Reserve()
	if delay := turn.Delay(); delay > 0 && !hold(ctx, drain, delay) {
		turn.Cancel()
		return false
	}
	return true
}

func stopping(ctx context.Context, drain <-chan struct{}) bool {
	select {
	case <-drain:
		return true
	default:
		return ctx.Err() != nil
	}
}

func acquire(ctx context.Context, drain <-chan struct{}, slots chan struct{}) bool {
	select {
	case slots <- struct{}{}:
		return true
	default:
	}
	defer Waiting(ctx)()
	select {
	case slots <- struct{}{}:
		if !stopping(ctx, drain) {
			return true
		}
		<-slots
	case <-drain:
	case <-ctx.Done():
	}
	return false
}

// hold is sleep for a task that waits its turn.
func hold(ctx context.Context, drain <-chan struct{}, d time.Duration) bool {
	defer Waiting(ctx)()
	return sleep(ctx, drain, d)
}

// sleep reports whether d passed before a cancellation or a drain.
func sleep(ctx context.Context, drain <-chan struct{}, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-drain:
	case <-ctx.Done():
	}
	return false
}
