package task

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/maprun/maprun/internal/config"
	"github.com/maprun/maprun/internal/pickle"
	"github.com/maprun/maprun/internal/rawjson"
)

// A caller talks to one of the runners, which call a function in the user's file.
//
// Tasks go out in frames, so that the runner decodes many at once:
//
//	TURN FIRST SIZE BODYSIZE\n[[item, ...], [detail, ...], [id, ...]]BODIES
//
// The items have the ids from FIRST on. There is a detail for each or for none, and
// the objects' bytes follow in that order. The last list names tasks to be stopped.
// For Python, the three lists are a pickle in place of JSON.
//
// Each reply is a line that begins with a task's id, or 0 for the process itself:
//
//	0={"async":false,"context":false}   the function is loaded
//	0!"why"                             it cannot be; with no reason, the log has it
//	0<                                  no unanswered task will be begun, nor any later frame of this TURN
//	7=JSON                              the output
//	7~SIZE\nPICKLES                     the outputs of consecutive tasks, of which this is the last
//	7!JSON                              an error's payload
//	7#SIZE\nBYTES                       the bytes to save
//	7>SIZE\nBYTES                       text for the task's log
//	7?                                  the request to stop it was heard
type caller struct {
	*command
	process *process
	late    *time.Timer

	// These are guarded by the pool's lock.
	wantsContext bool
	turn         int

	frame   frame          // belongs to the goroutine that writes
	outputs pickle.Decoder // to the one that reads
}

func startCaller(c *command, prog program) (*process, protocol, error) {
	p, err := c.start(prog, streams{})
	if err != nil {
		return nil, nil, err
	}
	late := c.hintIfLate("function %q is still loading after %v; code at the top level of its file runs before any item does")
	return p, &caller{command: c, process: p, late: late}, nil
}

func (c *caller) serve(w *worker) ending {
	s := newStream(w, c)
	if fault := c.awaitLoad(s); fault != nil {
		return s.end(fault)
	}
	for {
		line, err := s.readLine()
		if err == nil {
			err = c.addReply(s, line)
		}
		switch {
		case errors.Is(err, bufio.ErrTooLong):
			return s.end(s.tooLong())
		case errors.Is(err, errStray):
			return s.end(new(Failure(ErrorFailed, "the function wrote to a descriptor that is maprun's: %.200q", line)))
		case err != nil:
			return s.end(nil)
		}
	}
}

// awaitLoad waits for the runner's first reply, and says why if it is not a welcome one.
func (c *caller) awaitLoad(s *stream) *Result {
	defer c.late.Stop()
	unfit := func(why string) *Result {
		return new(Failure(ErrorFailed, "cannot load %s: %s", c.settings.Call, why))
	}
	for {
		line, err := s.readLine()
		if why, failed := bytes.CutPrefix(bytes.TrimSpace(line), []byte("0!")); failed {
			return unfit(cmp.Or(textOf(why), "importing it failed:\n"+c.loadLog()))
		}
		if err != nil && c.process.awaitExit() {
			return unfit(withLogEnd(interpreterOf(c.settings)+" ended ("+c.process.status.text+")", c.loadLog()))
		} else if err != nil {
			return unfit(withLogEnd(interpreterOf(c.settings)+" closed its output", c.loadLog()))
		}
		var hello struct{ Async, Context bool }
		text, loaded := bytes.CutPrefix(line, []byte("0="))
		if !loaded || json.Unmarshal(text, &hello) != nil {
			continue // from a script that stands in for the interpreter
		}
		kind := inTurn
		switch {
		case hello.Async && c.settings.Threads > 0:
			return unfit("it is async, so it needs no threads; leave out --threads")
		case hello.Async:
			kind = async
		case c.settings.Threads > 0:
			kind = onThreads
		}
		s.pool.mu.Lock()
		c.wantsContext = hello.Context
		if hello.Context {
			s.pool.isolate()
		}
		if hello.Context && hello.Async && !c.settings.CallsPython() { // Lambda has no async handlers in Python
			s.pool.keepAlone()
		}
		s.loaded(kind)
		s.pool.unlock()
		return nil
	}
}

func (c *caller) loadLog() string {
	return string(bytes.TrimSpace([]byte(c.process.log.take())))
}

// isolate gives each process of a Lambda handler its own /tmp. Only the first can
// have started without one, and it is replaced.
func (p *pool) isolate() {
	if p.isolated {
		return
	}
	p.isolated = true
	p.ceiling = p.isolateTmp(p.ceiling)
	if p.ownTmp {
		p.forget()
		p.generation++
	}
}

// keepAlone gives an async Lambda handler one task at a time in each process, since it may
// count on that for its /tmp and its variables. Settings that ask for sharing are obeyed.
func (p *pool) keepAlone() {
	f := p.settings
	if p.alone || f.SharedTmp || f.Processes > 0 && f.Concurrency > f.Processes {
		return
	}
	p.alone = true
	if f.Processes > 0 {
		return
	}
	// A concurrency that was meant for an async function could be more processes than the memory holds.
	p.ceiling = min(p.ceiling, config.DefaultProcesses)
	if f.Concurrency > p.ceiling {
		p.launcher.hint(fmt.Sprintf("%s takes a context, so as on Lambda each of at most %d processes has one item at a time; "+
			"if items can share a process and its /tmp, give --shared-tmp, or sharedTmp: true in the config", f.Call, p.ceiling))
	}
}

// loaded makes ready a process whose function has been found to be of this kind.
func (w *worker) loaded(kind manner) {
	if w.state != starting {
		return
	}
	w.log.take()
	w.log.drain(func(text string) { w.preamble = text })
	w.pool.manner = kind
	w.pool.resize()
	w.prove()
	w.ready()
}

func (c *caller) addReply(s *stream, line []byte) error {
	r := reply{}
	at := 0
	for ; '0' <= line[at] && line[at] <= '9'; at++ { // the line ends in a newline
		r.id = 10*r.id + uint64(line[at]-'0')
	}
	if at == 0 || at == len(line)-1 {
		return errStray
	}
	rest := line[at+1 : len(line)-1]
	var err error
	switch line[at] {
	case '=':
		r.ends = true
		output, invalid := rawjson.Compact(bytes.Clone(rest))
		r.output, r.failure = output, badOutput(invalid)
	case '~':
		return c.addOutputs(s, r.id, rest)
	case '!':
		payload, _ := rawjson.Compact(rest)
		r.ends, r.failure = true, new(Reported(payload))
	case '#':
		r.ends = true
		r.body, err = s.readBytes(rest)
	case '>':
		r.log, err = s.readBytes(rest)
	case '?':
		r.heard = true
	case '<':
		s.deliver()
		s.pool.mu.Lock()
		defer s.pool.unlock()
		c.turn++
		s.takeBack()
		return nil
	default:
		return errStray
	}
	if err == nil {
		s.batch = append(s.batch, r)
	}
	return err
}

// addOutputs reads the pickles that follow a reply's line.
func (c *caller) addOutputs(s *stream, last uint64, sizeText []byte) error {
	size, err := strconv.Atoi(string(sizeText))
	if err != nil || size < 0 {
		return errStray
	}
	// A pickle can be twice the size of its JSON, and up to writeSize of others come before it.
	if size > 2*int(s.readLimit.Load())+writeSize {
		return bufio.ErrTooLong
	}
	pickles, err := s.readFull(size)
	if err != nil {
		return err
	}
	first := len(s.batch)
	for len(pickles) > 0 {
		var output []byte
		output, pickles, err = c.outputs.Next(pickles)
		if errors.Is(err, pickle.ErrMalformed) {
			s.batch = s.batch[:first]
			return errStray
		}
		s.batch = append(s.batch, reply{ends: true, output: bytes.Clone(output), failure: badOutput(err)})
	}
	for i := first; i < len(s.batch); i++ {
		s.batch[i].id = last - uint64(len(s.batch)-1-i)
	}
	if size > InMemory {
		c.outputs = pickle.Decoder{} // or it would keep its room
	}
	return nil
}

// badOutput returns the failure of a task whose output could not be read, or nil.
func badOutput(err error) *Result {
	if err == nil {
		return nil
	}
	if what, ok := errors.AsType[pickle.NotJSON](err); ok {
		message := rawjson.AppendString(nil, "the function returned "+what.Error())
		return new(Reported(fmt.Appendf(nil, `{"errorType":"NotJSON","errorMessage":%s,"retryable":false}`, message)))
	}
	return new(Failure(ErrorFailed, "the output's %v", err))
}

// readBytes reads what follows a reply's line. Of a flood of log it keeps the end.
func (s *stream) readBytes(sizeText []byte) ([]byte, error) {
	size, err := strconv.Atoi(string(sizeText))
	if err != nil || size < 0 {
		return nil, errStray
	}
	if size > InMemory {
		if _, err := s.replies.Discard(size - InMemory); err != nil {
			return nil, err
		}
	}
	return s.readFull(min(size, InMemory))
}

func (s *stream) readFull(size int) ([]byte, error) {
	if size > s.replies.Buffered() {
		s.deliver()
	}
	b := make([]byte, size)
	_, err := io.ReadFull(s.replies, b)
	return b, err
}

func (c *caller) dismiss() error { return c.process.finish() }

func (c *caller) close() { c.late.Stop() }
