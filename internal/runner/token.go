package runner

import (
	"context"

	"github.com/maprun/maprun/internal/interp"
)

func (w *wait) holdToken() {
	l, token := w.loop, w.frame.Token
	if token == "" {
		return
	}
	if l.tokens == nil {
		l.tokens = map[string]*wait{}
	}
	w.lengthen().token = token
	l.tokens[token] = w
}

// offer hands an activity task to the Host. The tasks that come while an activity
// is being looked up share the answer, since with state in a bucket it costs a request.
func (w *wait) offer() {
	l, resource := w.loop, w.task.Resource
	if l.lookups == nil {
		l.lookups = map[string][]*wait{}
	}
	l.lookups[resource] = append(l.lookups[resource], w)
	if len(l.lookups[resource]) > 1 {
		return
	}
	l.ReadAhead(func(context.Context) (func(), error) {
		name, err := l.Host.FindActivity(l.ctx, resource)
		return func() {
			waiting := l.lookups[resource]
			delete(l.lookups, resource)
			for _, w := range waiting {
				w.offerAs(name, err)
			}
		}, nil
	})
}

func (w *wait) offerAs(activity string, lookupErr error) {
	l := w.loop
	switch {
	case w.dropped || l.draining || l.ctx.Err() != nil:
	case lookupErr != nil:
		w.finish(interp.Outcome{Error: "States.Runtime", Cause: lookupErr.Error()})
	default:
		w.cancel = l.Host.Offer(activity, w.frame.Token, w.task.Input)
	}
}

// The methods below act for the holder of a token. They run on the loop, and
// report whether the token is still alive.

// PickUp starts the clocks of an activity task that a worker is about to get.
func (l *Loop) PickUp(token, worker string) bool {
	w := l.tokens[token]
	if w == nil {
		return false
	}
	if w.cancel != nil {
		w.cancel() // the offer holds the input
		w.cancel = nil
	}
	w.releaseInput()
	w.inThisGroup(func() {
		w.in.Step(func(t *interp.Turn) { w.in.X.PickedUp(t, w.frame, worker) })
		if !w.dropped {
			w.watchUntil()
			w.watchHeartbeat()
		}
	})
	return !w.dropped
}

// Heartbeat puts off the task's heartbeat timeout.
func (l *Loop) Heartbeat(token string) bool {
	w := l.tokens[token]
	if w != nil {
		w.watchHeartbeat()
	}
	return w != nil
}

// Report ends the task.
func (l *Loop) Report(token string, o interp.Outcome) bool {
	w := l.tokens[token]
	if w == nil {
		return false
	}
	// The function that was given the token may report before it returns. It has
	// done its work, and is left to end by itself.
	if w.frame.State.Task.Callback && w.running {
		w.leftRunning = w.cancel
		w.cancel = nil
	}
	w.inThisGroup(func() { w.finish(o) })
	return true
}
