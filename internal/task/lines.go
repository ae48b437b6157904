package task

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/maprun/maprun/internal/rawjson"
)

// lateReply is how long a first reply may take before the operator gets a hint.
var lateReply = 10 * time.Second

// lines sends a process one line for each task, and reads one back.
type lines struct {
	process *process
	replies *bufio.Reader
	late    *time.Timer // nil after the first reply
	count   uint64
	request []byte
}

func startLines(c *command, prog program) (*process, protocol, error) {
	p, err := c.start(prog, streams{})
	if err != nil {
		return nil, nil, err
	}
	wait := lateReply
	late := time.AfterFunc(wait, func() {
		c.launcher.hint(fmt.Sprintf("function %q has not answered its first task after %v; in mode lines it must flush its output after each line "+
			"(Python: print(..., flush=True); jq: --unbuffered) and not wait for its input to end", c.name, wait))
	})
	return p, &lines{process: p, replies: bufio.NewReaderSize(p.stdout, 16<<10), late: late}, nil
}

func (l *lines) exchange(t *Task) (Result, fate) {
	l.count++
	b := append(l.request[:0], `{"id":`...)
	from := len(b)
	b = append(strconv.AppendUint(append(b, '"'), l.count, 10), '"')
	id := b[from:]
	b = rawjson.AppendString(append(b, `,"key":`...), t.Key)
	b = strconv.AppendInt(append(b, `,"attempt":`...), int64(t.Attempt), 10)
	b = append(append(append(b, `,"data":`...), t.Input...), "}\n"...)

	if len(b) <= pipeRoom {
		l.request = b
		if _, err := l.process.stdin.Write(b); err != nil {
			return Result{Error: ErrorFailed}, diedIdle
		}
		return l.await(t, id, len(b))
	}
	// A process such as cat answers while it reads, so a long line is written
	// while the reply is read.
	sent := make(chan int, 1)
	go func() {
		n, _ := l.process.stdin.Write(b)
		sent <- n
	}()
	r, state := l.await(t, id, len(b))
	switch state {
	case healthy:
		<-sent
	case died:
		if l.process.awaitExit() {
			if n := <-sent; n == unread(l.process.stdin) {
				state = diedIdle
			}
		}
	}
	return r, state
}

func (l *lines) await(t *Task, id []byte, requestSize int) (Result, fate) {
	line, err := l.readLine(t.ReadLimit())
	if l.late != nil {
		l.late.Stop()
		l.late = nil
	}
	switch {
	case errors.Is(err, bufio.ErrTooLong):
		return t.TooLarge(), spoiled
	case len(line) > 0:
		// A last line need not end in a newline.
		if r, ok := parseReply(t, line, id); ok && err == nil {
			return r, healthy
		} else if ok || err == nil {
			return r, spoiled
		}
	case unread(l.process.stdin) >= requestSize:
		return Result{Error: ErrorFailed}, diedIdle
	}
	return Result{Error: ErrorFailed}, died
}

// readLine returns the next line, which is the caller's to keep.
func (l *lines) readLine(limit int) (line []byte, err error) {
	var parts [][]byte
	for size := 0; size <= limit; {
		part, err := l.replies.ReadSlice('\n')
		part = bytes.Clone(part)
		if !errors.Is(err, bufio.ErrBufferFull) {
			if parts != nil {
				part = bytes.Join(append(parts, part), nil)
			}
			return part, err
		}
		parts, size = append(parts, part), size+len(part)
	}
	return nil, bufio.ErrTooLong
}

// parseReply reads a process's line, and reports whether it answers the task
// with this id. If not, the Result shows the line.
func parseReply(t *Task, line, id []byte) (Result, bool) {
	line = bytes.TrimRight(line, "\r\n")
	reply, err := rawjson.Compact(line)
	if err != nil {
		why := "is not JSON"
		if bytes.HasPrefix(line, []byte(`{"`)) {
			why = fmt.Sprintf("is not valid JSON (%v)", err)
		}
		return strayLine(line, why), false
	}
	var replyID, data []byte
	failed := false
	for name, value := range rawjson.QuotedMembers(reply) {
		switch string(name) {
		case `"id"`:
			replyID = value
		case `"data"`:
			data = value
		case `"errorType"`, `"errorMessage"`:
			failed = failed || textOf(value) != ""
		}
	}
	switch {
	case !bytes.Equal(replyID, id):
		return strayLine(line, "does not carry the task's id"), false
	case failed:
		return Reported(errorPayload(reply)), true
	case data == nil:
		return strayLine(line, `has neither "data" nor "errorType"`), false
	}
	return t.Success(data[:len(data):len(data)]), true
}

func strayLine(line []byte, why string) Result {
	const shown = 500
	return Failure(ErrorFailed, "the process printed a line that %s (in mode lines, logs go to standard error): %s",
		why, clip(string(line[:min(len(line), shown+1)]), shown))
}

// errorPayload is a reply less what it echoes of the request.
func errorPayload(reply []byte) []byte {
	var members [][]byte
	for name, value := range rawjson.QuotedMembers(reply) {
		switch string(name) {
		case `"id"`, `"key"`, `"attempt"`, `"data"`:
		default:
			members = append(members, fmt.Appendf(nil, "%s:%s", name, value))
		}
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(",")))
}

func (l *lines) dismiss() bool { return l.process.stdin.Close() == nil }

func (l *lines) close() {
	if l.late != nil {
		l.late.Stop()
	}
}
