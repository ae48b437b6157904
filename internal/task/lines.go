package task

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/maprun/maprun/internal/phrase"
	"github.com/maprun/maprun/internal/rawjson"
)

// lines sends a process one line for each task, and reads one back.
type lines struct {
	process  *process
	late     *time.Timer
	encoded  int // bytes of requests
	gathered []byte
}

func startLines(c *command, prog program) (*process, protocol, error) {
	p, err := c.start(prog, streams{})
	if err != nil {
		return nil, nil, err
	}
	late := c.hintIfLate("function %q has not answered its first task after %v; in mode lines it must flush its output after each line " +
		"(Python: print(..., flush=True); jq: --unbuffered) and not wait for its input to end")
	return p, &lines{process: p, late: late}, nil
}

func (l *lines) serve(w *worker) ending {
	s := newStream(w, l)
	for first := true; ; first = false {
		line, err := s.readLine()
		if first {
			l.late.Stop()
		}
		var fault *Result
		switch {
		case errors.Is(err, bufio.ErrTooLong):
			fault = s.tooLong()
		case len(line) > 0:
			fault = s.addLine(line)
			if err != nil {
				fault = nil // a last line need not end in a newline, and one that was cut short is no stray
			}
		}
		if fault != nil && w.isLeaving() {
			_, _ = io.Copy(io.Discard, s.replies) // it may print what it likes as it exits
			return s.end(nil)
		}
		if fault != nil || err != nil {
			return s.end(fault)
		}
	}
}

func (w *worker) isLeaving() bool {
	w.pool.mu.Lock()
	defer w.pool.mu.Unlock()
	return w.state == leaving
}

// addLine adds a reply to the batch, or else returns what is wrong with it.
func (s *stream) addLine(line []byte) *Result {
	r, fault := parseReply(line)
	if fault != nil {
		return fault
	}
	s.batch = append(s.batch, r)
	return nil
}

func (l *lines) gather(w *worker, now time.Time) {
	b := l.gathered
	for len(b) < writeSize {
		c := w.send(now)
		if c == nil {
			break
		}
		if c.id == 1 && c.limit > 0 {
			go l.awaitFirstRead(w)
		}
		t := c.task
		c.offset = l.encoded + len(b)
		b = strconv.AppendUint(append(b, `{"id":"`...), c.id, 10)
		b = rawjson.AppendString(append(b, `","key":`...), t.Key)
		b = strconv.AppendInt(append(b, `,"attempt":`...), int64(t.Attempt), 10)
		if t.Line > 0 {
			b = rawjson.AppendString(append(b, `,"source":`...), t.Source)
			b = strconv.AppendInt(append(b, `,"line":`...), t.Line, 10)
		}
		if t.Object != nil {
			b = appendPaths(b, t.Object)
		}
		b = append(append(append(b, `,"data":`...), t.Input...), "}\n"...)
	}
	l.encoded += len(b)
	l.gathered = b
}

// encode trades buffers with the stream.
func (l *lines) encode(spare []byte) (requests []byte) {
	requests, l.gathered = l.gathered, spare
	return requests
}

// appendPaths adds the members that name a task's local files.
func appendPaths(b []byte, o *Object) []byte {
	if o.In != "" {
		b = rawjson.AppendString(append(b, `,"in":`...), o.In)
	}
	if o.Out != "" {
		b = rawjson.AppendString(append(b, `,"out":`...), o.Out)
	}
	return b
}

// awaitFirstRead starts the first task's clock when the process begins to read it,
// so that its start-up does not count. Nothing announces that, so it looks.
func (l *lines) awaitFirstRead(w *worker) {
	for most := 0; ; {
		select {
		case <-l.process.killed:
			return
		case <-time.After(5 * time.Millisecond):
		}
		waiting := unread(l.process.stdin)
		if waiting == 0 || waiting < most {
			break
		}
		most = waiting
	}
	w.pool.mu.Lock()
	defer w.pool.mu.Unlock()
	if !w.proven {
		w.began()
	}
}

// parseReply reads a process's line. If that is no reply, the fault shows it.
func parseReply(line []byte) (r reply, fault *Result) {
	line = bytes.TrimRight(line, "\r\n")
	object, err := rawjson.Compact(line)
	if err != nil {
		why := "is not JSON"
		if bytes.HasPrefix(line, []byte(`{"`)) {
			why = fmt.Sprintf("is not valid JSON (%v)", err)
		}
		return r, strayLine(line, why)
	}
	failed := false
	for name, value := range rawjson.QuotedMembers(object) {
		switch string(name) {
		case `"id"`:
			r.id = parseID(value)
		case `"data"`:
			r.output = bytes.Clone(value)
		case `"log"`:
			r.log = []byte(textOf(value))
		case `"errorType"`, `"errorMessage"`:
			failed = failed || textOf(value) != ""
		}
	}
	r.ends, r.line = true, line
	switch {
	case r.id == 0:
		return r, strayLine(line, "does not carry the task's id")
	case failed:
		r.failure = new(Reported(errorPayload(object)))
	case r.output == nil:
		return r, strayLine(line, `has neither "data" nor "errorType"`)
	}
	return r, nil
}

// parseID returns the number in a JSON string, or zero.
func parseID(value []byte) uint64 {
	if len(value) < 3 || value[0] != '"' {
		return 0
	}
	id, _ := strconv.ParseUint(string(value[1:len(value)-1]), 10, 64)
	return id
}

func strayLine(line []byte, why string) *Result {
	const shown = 500
	return new(Failure(ErrorFailed, "the process printed a line that %s (in mode lines, logs go to standard error): %s",
		why, phrase.Clip(string(line[:min(len(line), shown+1)]), shown)))
}

// errorPayload is a reply less what it echoes of the request.
func errorPayload(reply []byte) []byte {
	var members [][]byte
	for name, value := range rawjson.QuotedMembers(reply) {
		switch string(name) {
		case `"id"`, `"key"`, `"attempt"`, `"source"`, `"line"`, `"data"`, `"in"`, `"out"`, `"log"`:
		default:
			members = append(members, fmt.Appendf(nil, "%s:%s", name, value))
		}
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(",")))
}

func (l *lines) dismiss() error { return l.process.finish() }

func (l *lines) close() { l.late.Stop() }
