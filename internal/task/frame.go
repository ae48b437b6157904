package task

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/maprun/maprun/internal/pickle"
	"github.com/maprun/maprun/internal/rawjson"
)

// A frame is the next requests for a caller's runner. Its lists are JSON, with a comma after each element.
type frame struct {
	turn    int
	first   uint64
	items   []byte
	details []byte
	bodies  []byte
	cancels []uint64

	offset  int // bytes in the frames before it
	lists   []byte
	pickled []byte
	pickler pickle.Encoder
}

func (c *caller) gather(w *worker, now time.Time) {
	f := &c.frame
	f.turn, f.first = c.turn, w.lastID+1
	f.items, f.details, f.bodies = f.items[:0], f.details[:0], f.bodies[:0]
	f.cancels, w.cancels = w.cancels, nil
	for len(f.items)+len(f.details)+len(f.bodies) < writeSize {
		next := w.send(now)
		if next == nil {
			break
		}
		next.offset = f.offset
		f.items = append(c.appendItem(f.items, next.task), ',')
		if c.wantsContext || next.task.Object != nil { // alike for all the tasks of a function
			f.details = append(c.appendDetail(f.details, next), ',')
		}
	}
}

func (c *caller) encode(b []byte) []byte {
	f := &c.frame
	if len(f.items)+len(f.cancels) == 0 {
		return b
	}
	cancels := []byte("[]")
	if len(f.cancels) > 0 {
		cancels, _ = json.Marshal(f.cancels)
	}
	comma := []byte(",")
	f.lists = fmt.Appendf(f.lists[:0], "[[%s],[%s],%s]", bytes.TrimSuffix(f.items, comma), bytes.TrimSuffix(f.details, comma), cancels)
	lists := f.lists
	if c.settings.CallsPython() {
		f.pickled = f.pickler.Append(f.pickled[:0], lists)
		lists = f.pickled
	}
	b = fmt.Appendf(b, "%d %d %d %d\n", f.turn, f.first, len(lists), len(f.bodies))
	b = append(append(b, lists...), f.bodies...)
	f.offset += len(b)
	if len(b) > InMemory {
		*f = frame{offset: f.offset} // or it would keep its room
	}
	return b
}

// appendItem appends the function's argument: a batch's items, or the item and where its object is.
func (c *caller) appendItem(b []byte, t *Task) []byte {
	if c.settings.Batch {
		if items := rawjson.Member(t.Input, "Items"); items != nil {
			return append(b, items...)
		}
	}
	o := t.Object
	if o == nil || o.In == "" || o.Pipe || t.Input[0] != '{' || rawjson.Member(t.Input, "@in") != nil {
		return append(b, t.Input...)
	}
	b = append(b, t.Input[:len(t.Input)-1]...)
	if len(t.Input) > len("{}") {
		b = append(b, ',')
	}
	return append(rawjson.AppendString(append(b, `"@in":`...), o.In), '}')
}

// A detail is what a runner needs for a task besides its item.
type detail struct {
	Context *callContext `json:"context,omitempty"`
	Size    *int         `json:"size,omitempty"` // of the object, if it is in the frame
	File    string       `json:"file,omitempty"` // holds the object, if it is not
	Save    *string      `json:"save,omitempty"` // for a result too large to send
}

// A callContext holds the fields of a Lambda handler's context, and then our own.
// Python's runner gives them Python's names.
type callContext struct {
	AwsRequestID       string `json:"awsRequestId"`
	FunctionName       string `json:"functionName"`
	FunctionVersion    string `json:"functionVersion"`
	InvokedFunctionArn string `json:"invokedFunctionArn"`
	MemoryLimitInMB    string `json:"memoryLimitInMB"`
	LogGroupName       string `json:"logGroupName"`
	LogStreamName      string `json:"logStreamName"`

	Timeout   float64 `json:"timeout"` // in seconds
	Key       string  `json:"key"`
	Attempt   int     `json:"attempt"`
	Index     int64   `json:"index"`
	Source    string  `json:"source"`
	Line      int64   `json:"line"`
	Execution string  `json:"execution"`
	InPath    string  `json:"inPath"`
	OutPath   string  `json:"outPath"`
}

func (c *caller) appendDetail(b []byte, next *call) []byte {
	t := next.task
	o := cmp.Or(t.Object, &Object{})
	var d detail
	switch {
	case o.Pipe && o.In != "":
		d.File = o.In
	case o.Pipe:
		d.Size = new(len(o.Body))
		c.frame.bodies = append(c.frame.bodies, o.Body...)
	}
	if o.Save {
		d.Save = &o.Out
	}
	if c.wantsContext {
		d.Context = &callContext{
			AwsRequestID: uuid.NewString(), FunctionName: c.name, FunctionVersion: "$LATEST", InvokedFunctionArn: invokedARN(t, c.name),
			MemoryLimitInMB: "1024", LogGroupName: "/aws/lambda/" + c.name, LogStreamName: "maprun",
			Timeout: cmp.Or(next.limit, noDeadline).Seconds(), Key: t.Key, Attempt: t.Attempt, Index: t.Index, Execution: t.Execution,
			Source: t.Source, Line: t.Line, InPath: o.In, OutPath: o.Out,
		}
	}
	text, _ := json.Marshal(d) // it holds only strings and numbers
	return append(b, text...)
}
