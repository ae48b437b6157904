package task

import (
	"container/list"
	"context"
	"sync"
)

// turns is a semaphore that executions take in rotation, each serving its own
// tasks in order of arrival. So a small run never waits behind a big one's backlog.
type turns struct {
	mu   sync.Mutex
	free int
	// A drain channel stands for its execution, which gives the same one to all its tasks.
	lanes    map[<-chan struct{}]*lane
	rotation list.List // of *lane, the next to be served first
}

// A lane holds the waiting tasks of one execution. An empty one is dropped.
type lane struct {
	drain   <-chan struct{}
	place   *list.Element
	waiting list.List // of *waiter
}

type waiter struct {
	lane    *lane
	place   *list.Element // nil once it has been given a turn
	granted chan struct{}
}

func newTurns(n int) *turns { return &turns{free: n, lanes: map[<-chan struct{}]*lane{}} }

// acquire waits for a turn. It reports false if ctx is cancelled or drained first.
func (s *turns) acquire(ctx context.Context, drain <-chan struct{}) bool {
	w := s.join(drain)
	if w == nil {
		return true
	}
	defer Waiting(ctx)()
	select {
	case <-w.granted:
		if !stopping(ctx, drain) {
			return true
		}
	case <-drain:
	case <-ctx.Done():
	}
	if !s.withdraw(w) {
		s.release()
	}
	return false
}

// join takes a free turn and returns nil, or else queues for one.
func (s *turns) join(drain <-chan struct{}) *waiter {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.free > 0 {
		s.free--
		return nil
	}
	l := s.lanes[drain]
	if l == nil {
		l = &lane{drain: drain}
		s.lanes[drain], l.place = l, s.rotation.PushBack(l)
	}
	w := &waiter{lane: l, granted: make(chan struct{})}
	w.place = l.waiting.PushBack(w)
	return w
}

// withdraw leaves the queue. It reports false if w has been given its turn already.
func (s *turns) withdraw(w *waiter) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.place == nil {
		return false
	}
	s.remove(w)
	return true
}

func (s *turns) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.rotation.Front()
	if next == nil {
		s.free++
		return
	}
	s.rotation.MoveToBack(next)
	w := next.Value.(*lane).waiting.Front().Value.(*waiter)
	s.remove(w)
	close(w.granted)
}

func (s *turns) remove(w *waiter) {
	l := w.lane
	l.waiting.Remove(w.place)
	if w.place = nil; l.waiting.Len() == 0 {
		s.rotation.Remove(l.place)
		delete(s.lanes, l.drain)
	}
}
