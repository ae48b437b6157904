package runner

import (
	"context"

	"github.com/maprun/maprun/internal/interp"
)

// answerWithMock ends the task with a test case's response, if that mocks its state.
// The response is the whole outcome, even of a task that would wait for a token.
func (w *wait) answerWithMock() bool {
	l := w.loop
	r, mocked := l.Mock(w.frame.State.Name)
	if !mocked {
		return false
	}
	w.releaseInput()
	finish := func() {
		if !w.dropped {
			w.finish(interp.Outcome{Output: r.Output, Error: r.Error, Cause: r.Cause})
		}
	}
	l.Go(func(context.Context) func() { return finish }) // in a later turn, as a task's result comes
	return true
}
