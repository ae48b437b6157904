package maprun

import (
	"context"
	"fmt"
	"slices"

	"github.com/maprun/maprun/childexec"
	"github.com/maprun/maprun/internal/interp"
	"github.com/maprun/maprun/internal/ledger"
	"github.com/maprun/maprun/internal/status"
	"github.com/maprun/maprun/internal/store"
)

// How much is read ahead at a time. Thousands of nested runs can be open, so they read less.
const (
	aheadChildren    = 4096
	aheadBytes       = 4 << 20
	nestedAheadBytes = 32 << 10
)

// A queued child has been read from the store, and waits for a slot.
type queued struct {
	index  int64
	status status.Status // Running if it was interrupted, Pending if it never started
	entry  ledger.Entry
	bytes  int

	// These are set for one that has run before.
	child        *childexec.Child
	member       *interp.Member // in place of child, for an item that is to join a batch
	failureGroup int

	// A batch of items has a child too, and the index and status of its first.
	batch *batch
}

// A queue holds the next children to run, which it reads off the loop. First come those
// that were interrupted, then those that are pending redrive, then unstarted ones.
type queue struct {
	ready   []queued
	room    []queued // the array that ready lies in
	spare   []queued // for the reader to fill
	bytes   int
	reader  *queueReader // nil until the run is first fed
	reading bool
	ended   bool // the reader has no more
}

// peek returns the next child. If there is none yet but there will be, the run is fed
// again when it has been read.
func (r *Run) peek() *queued {
	q := &r.queue
	if q.reader == nil {
		q.reader = r.newQueueReader()
		q.ended = q.reader.ended()
	}
	if !q.reading && !q.ended && len(q.ready) < aheadChildren && q.bytes < q.reader.maxBytes {
		r.readAhead()
	}
	if len(q.ready) == 0 {
		return nil
	}
	return &q.ready[0]
}

func (q *queue) pop() queued {
	next := q.ready[0]
	q.ready[0] = queued{}
	q.ready = q.ready[1:]
	q.bytes -= next.bytes
	return next
}

// add moves children to the end of the queue, and keeps their array for the next read.
func (q *queue) add(children []queued) {
	ready := append(append(q.room[:0], q.ready...), children...)
	clear(ready[len(ready):cap(ready)])
	clear(children)
	q.ready, q.room, q.spare = ready, ready, children[:0]
}

// awaited reports whether the queue is empty only until a read ends.
func (q *queue) awaited() bool { return len(q.ready) == 0 && q.reading }

func (r *Run) readAhead() {
	q, reader := &r.queue, r.queue.reader
	q.reading = true
	spare := q.spare
	q.spare = nil
	r.loop.ReadAhead(func(ctx context.Context) (func(), error) {
		children, bytes, err := reader.read(ctx, spare)
		return func() {
			if q.reader != reader {
				return // the queue has been emptied since
			}
			q.add(children)
			q.bytes += bytes
			q.reading = false
			q.ended = reader.ended()
			r.wake()
		}, err
	})
}

// A queueReader works off the loop, on a copy of the run's record.
type queueReader struct {
	run      ledger.State
	store    store.Store
	factory  *childexec.Factory
	inputs   *ledger.PageReader
	kept     ledger.KeptSet
	maxBytes int

	interrupted []store.Child
	unfinished  []store.Child // the next to be considered for the redrive
	toRedrive   int64         // how many the redrive has yet to find
	toStart     int64         // how many unstarted children it has yet to read
	next        int64         // where they begin

	// These are for a run with an outcome for each item of a batch.
	batcher  *batcher
	batches  map[int64]*batch // interrupted, by first item
	spare    queued           // an item that the last batch had no room for
	hasSpare bool
}

func (r *Run) newQueueReader() *queueReader {
	s := r.s
	reader := r.readerOf(r.interrupted)
	if s.Phase != ledger.Working {
		return reader
	}
	if s.Redo != nil {
		reader.run.Redo = new(*s.Redo)
		reader.toRedrive = s.Redo.Waiting.Sum(ledger.AnyStatus).Children
	}
	if s.Redo == nil || !s.Redo.Choice.IsSet() {
		reader.next = s.Next
		reader.toStart = s.Tally[status.Pending].Children
	}
	if s.First > 0 {
		left := max(s.First-s.Tally.Sum(ledger.Begun).Items, 0)
		reader.toStart = min(reader.toStart, left)
	}
	return reader
}

func (r *Run) readerOf(interrupted []store.Child) *queueReader {
	reader := &queueReader{
		run:         *r.s,
		store:       r.loop.Store,
		factory:     &r.factory,
		inputs:      ledger.NewPageReader(r.loop.Store, r.s.ID),
		kept:        r.kept,
		maxBytes:    aheadBytes,
		interrupted: slices.Clone(interrupted),
	}
	if r.s.ParentRun != 0 {
		reader.maxBytes = nestedAheadBytes
	}
	if r.batches != nil {
		reader.batcher = r.newBatcher()
		reader.batches = r.batches.interrupted
	}
	return reader
}

func (q *queueReader) ended() bool {
	return len(q.interrupted) == 0 && q.toRedrive == 0 && q.toStart == 0 && !q.hasSpare
}

func (q *queueReader) read(ctx context.Context, room []queued) (children []queued, bytes int, err error) {
	children = room
	if q.batcher == nil {
		children = slices.Grow(room, int(min(aheadChildren, q.toStart)))
	}
	for !q.ended() && len(children) < aheadChildren && bytes < q.maxBytes {
		var c queued
		switch {
		case len(q.interrupted) > 0:
			c, err = q.nextInterrupted(ctx)
		case q.batcher != nil:
			c, err = q.nextBatch(ctx)
		default:
			err = q.nextChild(ctx, &c)
		}
		if err != nil {
			return nil, 0, err
		}
		children = append(children, c)
		bytes += c.bytes
	}
	return children, bytes, nil
}

func (q *queueReader) nextInterrupted(ctx context.Context) (queued, error) {
	stored := q.interrupted[0]
	q.interrupted = q.interrupted[1:]
	if q.batcher != nil {
		return q.loadBatch(ctx, q.batches[stored.Index])
	}
	return q.load(ctx, stored)
}

// nextChild reads one that is pending redrive or, after those, one that is unstarted.
func (q *queueReader) nextChild(ctx context.Context, c *queued) (err error) {
	if q.toRedrive > 0 {
		q.toRedrive--
		*c, err = q.nextToRedrive(ctx)
		return err
	}
	q.next = q.kept.Skip(q.next)
	entry, err := q.inputs.At(ctx, q.next)
	if err != nil {
		return err
	}
	*c = queued{index: q.next, status: status.Pending, entry: *entry, bytes: len(entry.Input)}
	q.next++
	q.toStart--
	return nil
}

func (q *queueReader) nextToRedrive(ctx context.Context) (queued, error) {
	s := &q.run
	for {
		if len(q.unfinished) == 0 {
			var err error
			q.unfinished, err = q.store.Unfinished(ctx, s.ID, store.Search{From: s.Redo.Cursor, Limit: 2048, Statuses: status.Unsuccessful})
			if err != nil {
				return queued{}, err
			}
			if len(q.unfinished) == 0 {
				return queued{}, ledger.ErrMissing(s, s.Redo.Cursor)
			}
		}
		stored := q.unfinished[0]
		q.unfinished = q.unfinished[1:]
		if err := q.store.Fill(ctx, s.ID, &stored); err != nil {
			return queued{}, err
		}
		head, err := interp.ReadHead(stored.Record, nil)
		if err != nil {
			return queued{}, err
		}
		waits := s.Waits(&stored, &head)
		s.Redo.Cursor = stored.Index + 1
		if waits {
			return q.load(ctx, stored)
		}
	}
}

func (q *queueReader) load(ctx context.Context, stored store.Child) (queued, error) {
	entry, err := q.inputs.At(ctx, stored.Index)
	if err != nil {
		return queued{}, err
	}
	c := queued{index: stored.Index, status: stored.Status, entry: *entry, failureGroup: stored.Group}
	// A copy, or each scattered child would keep a whole page in memory.
	c.entry.Input = slices.Clone(entry.Input)
	if q.batcher != nil {
		c.member, _, err = interp.ReadMember(stored.Record)
		return c, err
	}
	c.child, err = q.factory.Load(ctx, &stored, q.run.Redrives, c.entry.Input)
	if err != nil {
		return queued{}, fmt.Errorf("child %d of %s: %w", stored.Index, q.run.Arn(), err)
	}
	c.child.Item = itemOf(entry)
	c.bytes = len(entry.Input) + len(stored.Record) + c.child.X.Held()
	return c, nil
}
