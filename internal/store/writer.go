package store

import "sync"

// A write is one caller's part of a transaction. If apply refuses, it does so
// before it has changed anything, and the other writes go ahead.
type write struct {
	apply   func(c *conn) (refusal error)
	done    func(error)
	refusal error
}

// writer commits everything that queued while the previous fsync was under way.
type writer struct {
	mu      sync.Mutex
	queue   []write
	stopped bool
	wake    chan struct{}
	ended   chan error
}

func (w *writer) start(s *Store, c *conn) {
	w.wake, w.ended = make(chan struct{}, 1), make(chan error, 1)
	go func() {
		var batch []write
		for range w.wake {
			w.mu.Lock()
			batch, w.queue = w.queue, batch[:0]
			w.mu.Unlock()
			if len(batch) > 0 {
				s.commit(c, batch)
				clear(batch)
			}
		}
		w.ended <- c.close()
	}()
}

func (s *Store) commit(c *conn, batch []write) {
	c.exec("BEGIN IMMEDIATE")
	for i := range batch {
		batch[i].refusal = batch[i].apply(c)
	}
	c.exec("COMMIT")
	fault := s.explain(c.rollback())
	for _, w := range batch {
		if fault != nil {
			w.refusal = fault
		}
		w.done(w.refusal)
	}
}

func (w *writer) submit(next write) {
	w.mu.Lock()
	if w.stopped {
		w.mu.Unlock()
		next.done(ErrClosed)
		return
	}
	w.queue = append(w.queue, next)
	select {
	case w.wake <- struct{}{}:
	default:
	}
	w.mu.Unlock()
}

// do returns once the change is durable.
func (w *writer) do(apply func(c *conn) error) error {
	done := make(chan error, 1)
	w.submit(write{apply: apply, done: func(err error) { done <- err }})
	return <-done
}

func (w *writer) stop() error {
	w.mu.Lock()
	w.stopped = true
	close(w.wake)
	w.mu.Unlock()
	return <-w.ended
}
