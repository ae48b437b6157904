package task

import (
	"context"
	"sync"

	"github.com/maprun/maprun/internal/fair"
)

// turns is a semaphore that executions take in rotation.
type turns struct {
	mu   sync.Mutex
	free int
	// A drain channel stands for its execution, which gives the same one to all its tasks.
	waiting fair.Queue[<-chan struct{}, chan struct{}]
}

func newTurns(n int) *turns { return &turns{free: n} }

// acquire waits for a turn. It reports false if ctx is cancelled or drained first.
func (s *turns) acquire(ctx context.Context, drain <-chan struct{}) bool {
	s.mu.Lock()
	if s.free > 0 {
		s.free--
		s.mu.Unlock()
		return true
	}
	granted := make(chan struct{})
	place := s.waiting.PushBack(drain, granted)
	s.mu.Unlock()

	defer Waiting(ctx)()
	select {
	case <-granted:
		if !stopping(ctx, drain) {
			return true
		}
	case <-drain:
	case <-ctx.Done():
	}
	s.mu.Lock()
	withdrawn := s.waiting.Remove(place)
	s.mu.Unlock()
	if !withdrawn {
		s.release() // the turn came, and goes to the next
	}
	return false
}

func (s *turns) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting.Len() == 0 {
		s.free++
		return
	}
	close(s.waiting.Pop())
}
