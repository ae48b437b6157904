package acceptance

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/maprun/maprun/parent"
)

// A worker serves the functions a to e. Each gives its input back, unless the test
// has said otherwise. A call is written "b(3)"; a pattern is a call, or a bare
// name for all of that function's calls.
type worker struct {
	mu      sync.Mutex
	log     []string
	tasks   []parent.Task
	failing []string
	holding []string
	gate    chan struct{}
	waiting int
	custom  map[string]parent.Func
}

func (w *worker) functions() map[string]parent.Func {
	all := map[string]parent.Func{}
	for _, name := range strings.Fields("a b c d e") {
		all[name] = func(ctx context.Context, input json.RawMessage) (json.RawMessage, error) {
			return w.serve(ctx, name, input)
		}
	}
	return all
}

func (w *worker) serve(ctx context.Context, name string, input json.RawMessage) (json.RawMessage, error) {
	call := name + "(" + string(input) + ")"
	matches := func(patterns []string) bool {
		return slices.Contains(patterns, name) || slices.Contains(patterns, call)
	}
	w.mu.Lock()
	w.log, w.tasks = append(w.log, call), append(w.tasks, *parent.TaskFrom(ctx))
	if gate := w.gate; matches(w.holding) {
		w.waiting++
		w.mu.Unlock()
		select {
		case <-gate:
		case <-ctx.Done():
		}
		w.mu.Lock()
		w.waiting--
	}
	fails, custom := matches(w.failing), w.custom[name]
	w.mu.Unlock()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case fails:
		return nil, &parent.TaskError{Name: "Broken", Cause: call + " is broken"}
	case custom != nil:
		return custom(ctx, input)
	}
	return input, nil
}

// fail makes these calls fail, and no others.
func (w *worker) fail(patterns ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failing = patterns
}

func (w *worker) repair() { w.fail() }

// hold makes these calls wait until release, or until they are cancelled.
func (w *worker) hold(patterns ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.holding, w.gate = patterns, make(chan struct{})
}

func (w *worker) release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.gate != nil {
		close(w.gate)
	}
	w.holding, w.gate = nil, nil
}

func (w *worker) held() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.waiting
}

func (s *site) untilHeld(n int) {
	s.t.Helper()
	s.until("the held calls", func() bool { return s.held() == n })
}

func (w *worker) define(name string, f parent.Func) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.custom == nil {
		w.custom = map[string]parent.Func{}
	}
	w.custom[name] = f
}

// calls returns the calls since it was last asked, in order.
func (w *worker) calls() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	log := w.log
	w.log = nil
	return log
}

func (w *worker) allTasks() []parent.Task {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.tasks)
}

// ran checks the calls since the last check, in order.
func (s *site) ran(want ...string) {
	s.t.Helper()
	same(s.t, "the calls", strings.Join(s.calls(), " "), strings.Join(want, " "))
}

// ranInAnyOrder takes them sorted.
func (s *site) ranInAnyOrder(want ...string) {
	s.t.Helper()
	same(s.t, "the calls", strings.Join(slices.Sorted(slices.Values(s.calls())), " "), strings.Join(want, " "))
}
