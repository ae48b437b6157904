package runner

import (
	"github.com/maprun/maprun/internal/interp"
)

func (w *wait) holdToken() {
	l, token := w.in.loop, w.frame.Token
	if token == "" {
		return
	}
	if l.tokens == nil {
		l.tokens = map[string]*wait{}
	}
	w.lengthen().token, l.tokens[token] = token, w
}

func (w *wait) offer() {
	withdraw, err := w.in.loop.Host.Offer(w.task.Resource, w.frame.Token, w.task.Input)
	if err != nil {
		w.finish(interp.Outcome{Error: "States.Runtime", Cause: err.Error()})
		return
	}
	w.cancel = withdraw
}

// The methods below act for the holder of a token. They run on the loop, and
// report whether the token is still alive.

// PickUp starts the clocks of an activity task that a worker is about to get.
func (l *Loop) PickUp(token, worker string) bool {
	w := l.tokens[token]
	if w != nil {
		w.in.Step(func(t *interp.Turn) { w.in.X.PickedUp(t, w.frame, worker) })
	}
	if w == nil || w.dropped {
		return false
	}
	w.watchUntil()
	w.watchHeartbeat()
	return true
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
	if cancel := w.cancel; w.frame.State.Task.Callback && cancel != nil {
		w.cancel, w.leftRunning = nil, cancel
	}
	w.finish(o)
	return true
}
