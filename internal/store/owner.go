package store

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/ncruces/go-sqlite3"
)

// owners tells live processes from dead ones. Each holds a lock on a file named
// after itself, which the kernel lets go of however the process ends.
type owners struct {
	dir string

	mu   sync.Mutex
	name string
	lock *flock.Flock
}

// self returns this process's name, and takes its lock the first time.
func (o *owners) self() (string, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.lock == nil {
		name := rand.Text()
		lock := flock.New(filepath.Join(o.dir, name))
		if err := lock.Lock(); err != nil {
			return "", err
		}
		o.name, o.lock = name, lock
	}
	return o.name, nil
}

func (o *owners) leave() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.lock == nil {
		return nil
	}
	err := o.lock.Unlock()
	_ = os.Remove(o.lock.Path()) // a file left behind reads as a dead owner
	return err
}

// livesElsewhere reports whether name is another process that is still alive.
func (o *owners) livesElsewhere(name string) (bool, error) {
	o.mu.Lock()
	mine := name == o.name
	o.mu.Unlock()
	if name == "" || mine {
		return false, nil
	}
	lock := flock.New(filepath.Join(o.dir, name), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	if free {
		err = lock.Unlock()
		_ = os.Remove(lock.Path())
	}
	return !free, err
}

// insistOnRelease wraps the done of an owner's last group. If a fault such as a full
// disk stops that group, the execution would stay this process's for as long as it
// lived, so the release alone is tried each second until it goes through.
func (s *Store) insistOnRelease(g *Group, done func(error)) func(error) {
	release := &Group{Execution: g.Execution, Epoch: g.Epoch, Release: true}
	return func(err error) {
		if errors.As(err, new(sqlite3.ErrorCode)) {
			time.AfterFunc(time.Second, func() { s.Commit(release, func(error) {}) })
		}
		done(err)
	}
}

// OwnedElsewhere reports whether another live process holds the execution. In a
// bucket a dead one seems to until its lease lapses, so a caller that means to take
// over goes straight to Claim.
func (s *Store) OwnedElsewhere(ctx context.Context, e *Execution) (bool, error) {
	if b := s.bucket; b != nil {
		return b.ownedElsewhere(ctx, e)
	}
	owned, err := s.owners.livesElsewhere(e.Owner)
	return owned, s.explain(err)
}

// Claim makes this process the owner of an execution, at the next epoch, and
// returns the execution as its last owner left it. It fails with ErrOwned if that
// owner is alive or anyone has claimed it since e was read, and, with single, with
// ErrBusy if another execution of its machine is running. In a bucket it waits until
// the owner's lease is renewed or lapses.
func (s *Store) Claim(ctx context.Context, e *Execution, single bool) (*Execution, error) {
	if b := s.bucket; b != nil {
		return b.claim(ctx, e, single)
	}
	self, err := s.owners.self()
	if err != nil {
		return nil, s.explain(err)
	}
	if owned, err := s.OwnedElsewhere(ctx, e); err != nil {
		return nil, err
	} else if owned {
		return nil, ErrOwned
	}
	err = s.writer.do(func(c *conn) error {
		if single && c.otherInstance(e.Machine, e.ID) {
			return ErrBusy
		}
		c.exec("UPDATE executions SET owner = ?, epoch = epoch + 1 WHERE id = ? AND epoch = ?", self, e.ID, e.Epoch)
		if c.db.Changes() == 0 {
			return ErrOwned
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s.Execution(ctx, e.ID)
}

// LeaseEnds returns when this process's tasks must have ended, unless it renews
// its lease first. It is zero where there is no lease.
func (s *Store) LeaseEnds() time.Time {
	if s.bucket == nil {
		return time.Time{}
	}
	return s.bucket.leases.Ends()
}
