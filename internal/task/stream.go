package task

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"math"
	"runtime"
	"slices"
	"time"
)

const (
	// writeSize is the size past which requests are written rather than gathered.
	writeSize = 60 << 10
	readSize  = 16 << 10
	// idleRead is how long the output of a process that has no task may go unread.
	idleRead = 20 * time.Millisecond
)

// A stream carries a worker's requests and replies over its standard input and
// output. What gathers while it is busy goes in one system call.
type stream struct {
	*worker
	replies *bufio.Reader
	batch   []reply // read, and not yet given to the pool
	stray   *Result // shows a reply that answered no task, after which none counts

	written int           // bytes of requests
	wrote   chan struct{} // signals that a reply may be on its way
	idling  *time.Timer
	stop    chan struct{} // ends the writing
	stopped chan struct{}
}

// A reply is what a process has said about one task.
type reply struct {
	id      uint64
	output  []byte  // compact JSON
	body    []byte  // bytes to save
	failure *Result // in place of those
	log     []byte
	ends    bool // it ends the task
	heard   bool
	line    []byte // good until the next read from the process
}

var errStray = errors.New("the process wrote something other than a reply")

// An encoder makes the bytes that a process is sent.
type encoder interface {
	// gather takes some of what the worker has to send, under the pool's lock.
	gather(w *worker, now time.Time)
	// encode follows gather, without the lock. It may use or keep spare, which is empty.
	encode(spare []byte) []byte
}

// newStream starts to write the worker's requests.
func newStream(w *worker, requests encoder) *stream {
	s := &stream{
		worker:  w,
		replies: bufio.NewReaderSize(w.stdout, readSize),
		wrote:   make(chan struct{}, 1),
		idling:  time.NewTimer(idleRead),
		stop:    make(chan struct{}),
		stopped: make(chan struct{}),
	}
	go s.write(requests)
	return s
}

func (s *stream) write(requests encoder) {
	defer close(s.stopped)
	var b []byte
	for {
		select {
		case <-s.wake:
		case <-s.stop:
			return
		}
		s.pool.mu.Lock()
		requests.gather(s.worker, time.Now())
		if len(s.unsent) > 0 && s.state == running {
			s.ring()
		}
		s.pool.mu.Unlock()
		b = requests.encode(b[:0])
		if len(b) == 0 {
			continue
		}
		if len(b) > writeSize {
			s.expectReply() // a process that echoes as it reads would fill both pipes
		}
		n, err := s.stdin.Write(b)
		s.written += n
		if err != nil {
			return
		}
		s.expectReply()
		if cap(b) > 4*writeSize {
			b = nil
		}
	}
}

// expectReply ends awaitRequest.
func (s *stream) expectReply() {
	select {
	case s.wrote <- struct{}{}:
	default:
	}
}

// end stops the writing, and says how the conversation ended.
func (s *stream) end(fault *Result) ending {
	s.deliver()
	close(s.stop)
	end := ending{fault: cmp.Or(s.stray, fault), died: ErrorFailed, taken: math.MaxInt}
	if end.fault == nil && s.awaitExit() {
		<-s.stopped
		end.taken = s.written - unread(s.stdin)
	}
	return end
}

// readLine returns the next line, which is good until the next read. Before it
// waits for one, it delivers the replies that it has.
func (s *stream) readLine() ([]byte, error) {
	buffered, _ := s.replies.Peek(s.replies.Buffered())
	if end := bytes.IndexByte(buffered, '\n'); end >= 0 {
		_, _ = s.replies.Discard(end + 1)
		return buffered[:end+1], nil
	}
	select {
	case <-s.wrote: // it was for the requests that are being answered
	default:
	}
	idle := s.deliver()
	if s.stray != nil {
		return nil, errStray
	}
	if idle {
		s.awaitRequest()
	}
	var parts [][]byte
	for size := 0; size <= max(int(s.readLimit.Load()), readSize); {
		part, err := s.replies.ReadSlice('\n')
		if !errors.Is(err, bufio.ErrBufferFull) {
			if parts != nil {
				part = bytes.Join(append(parts, part), nil)
			}
			return part, err
		}
		parts = append(parts, bytes.Clone(part))
		size += len(part)
	}
	return nil, bufio.ErrTooLong
}

// tooLong is the fault of a process that wrote a line past every task's limit.
func (s *stream) tooLong() *Result {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	t := &Task{}
	if len(s.calls) > 0 {
		t = s.calls[0].task
	}
	return new(t.TooLarge())
}

// awaitRequest puts off the next read until there may be something to read. A quick
// reply is then taken at once; a read that had begun would wait for the runtime to
// poll, which a busy program does only every 10 ms.
func (s *stream) awaitRequest() {
	s.idling.Reset(idleRead)
	select {
	case <-s.wrote:
		runtime.Gosched() // the process answers while others are written to, which spares a read that finds nothing
	case <-s.exited:
	case <-s.idling.C:
	}
}

// deliver gives the batch to the pool, and reports whether that answered all that was sent.
func (s *stream) deliver() (idle bool) {
	if len(s.batch) > 0 && s.stray == nil {
		s.pool.mu.Lock()
		s.stray = s.accept(s.batch)
		idle = len(s.calls) == 0
		s.pool.unlock()
	}
	clear(s.batch)
	s.batch = s.batch[:0]
	return idle
}

// accept takes a process's replies, under the pool's lock. It stops at one that
// answers none of its tasks, and returns a fault that shows it.
func (w *worker) accept(batch []reply) (stray *Result) {
	// What it wrote to its streams is most likely about a failure, if there is one.
	logged := max(0, slices.IndexFunc(batch, func(r reply) bool { return r.failure != nil }))
	answered := 0
	for i := range batch {
		r := &batch[i]
		c := w.find(r.id)
		if c == nil && r.ends && w.state != leaving {
			stray = strayLine(r.line, "does not carry the task's id")
			break
		}
		if c == nil {
			continue // from something that its task left running
		}
		if i == logged {
			w.collectLog(c)
		}
		c.heard = c.heard || r.heard
		if r.log != nil {
			c.write(r.log)
		}
		// Once it is being stopped, what it had at that moment shows who is to blame.
		if r.ends && (w.state == running || w.condemned == 0) {
			w.answer(c, r.result(c.task))
			answered++
		}
	}
	w.mixed = w.mixed && len(w.calls) > 0
	if answered > 0 {
		w.settle(answered)
	}
	return stray
}

func (r *reply) result(t *Task) Result {
	switch {
	case r.failure != nil:
		return *r.failure
	case r.body != nil:
		return Result{Output: []byte("null"), Body: r.body}
	}
	return t.Success(r.output)
}
