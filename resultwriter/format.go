package resultwriter

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/maprun/maprun/internal/rawjson"
)

// The values of Format.Transformation. Under the first three, which are AWS's,
// a child that did not succeed always gives its full record.
const (
	None    = "NONE"    // each child's full record
	Compact = "COMPACT" // each child's output
	Flatten = "FLATTEN" // the same, but an array gives its elements
	Items   = "ITEMS"   // each child's input beside its output or error; see AppendItem
)

// The values of Format.OutputType.
const (
	JSON  = "JSON"  // one array
	JSONL = "JSONL" // one value a line
)

// A Format is a ResultWriter's WriterConfig. Left empty, Transformation is NONE
// for a Writer and COMPACT for a Collector, and OutputType is JSON.
type Format struct{ Transformation, OutputType string }

// NeedsRecord reports whether a record with this status may be written with its
// name, ARNs, dates and redrive fields. If not, they need not be filled in.
func (f Format) NeedsRecord(status string) bool {
	if status == Pending || f.Transformation == Items {
		return false
	}
	return status != Succeeded || f.Transformation == None || f.Transformation == ""
}

// An encoder writes a Format. It ends every value with a separator, so that
// what a record adds does not depend on what came before.
type encoder struct {
	transformation string
	lines          bool
}

func newEncoder(f Format, transformation string) (encoder, error) {
	e := encoder{cmp.Or(f.Transformation, transformation), f.OutputType == JSONL}
	switch e.transformation {
	case None, Compact, Flatten, Items:
	default:
		return e, fmt.Errorf("the Transformation %q is unknown; use NONE, COMPACT, FLATTEN or ITEMS", f.Transformation)
	}
	if !e.lines && cmp.Or(f.OutputType, JSON) != JSON {
		return e, fmt.Errorf("the OutputType %q is unknown; use JSON or JSONL", f.OutputType)
	}
	return e, nil
}

func (e encoder) append(dst []byte, r *Record) ([]byte, error) {
	if err := r.checkStatus(); err != nil {
		return dst, err
	}
	separator := byte(',')
	if e.lines {
		separator = '\n'
	}
	if e.transformation == Items {
		input, output, err := r.payloads()
		if err != nil {
			return dst, err
		}
		return append(appendItem(dst, r, input, output), separator), nil
	}
	if e.transformation == None || r.Status != Succeeded {
		return append(appendRecord(dst, r), separator), nil
	}
	output, err := r.compact("output", r.Output)
	if err != nil {
		return dst, err
	}
	if e.transformation == Compact || output[0] != '[' {
		return append(append(dst, output...), separator), nil
	}
	for element := range rawjson.Elements(output) {
		dst = append(append(dst, element...), separator)
	}
	return dst, nil
}

// closeArray ends an array whose last byte is its opening bracket or a comma.
func closeArray(array []byte) []byte {
	if array[len(array)-1] == ',' {
		array = array[:len(array)-1]
	}
	return append(array, ']')
}

// ErrTooLarge means that a Collector's result has outgrown its limit.
var ErrTooLarge = errors.New("the results are too large to hold in memory")

// A Collector gathers a Map state's result in memory: an array or, for JSONL,
// one string of lines.
type Collector struct {
	encoder encoder
	limit   int
	result  []byte // all but its end
	lines   []byte // one record's, before they are quoted
	err     error
}

// NewCollector returns a Collector whose result is at most limit bytes long.
// Zero means no limit.
func NewCollector(f Format, limit int) *Collector {
	c := &Collector{limit: limit, result: []byte{'['}}
	if c.encoder, c.err = newEncoder(f, Compact); c.encoder.lines {
		c.result[0] = '"'
	}
	return c
}

// Add appends a record. After an error, every later call gives the same one.
func (c *Collector) Add(r *Record) error {
	if c.err != nil {
		return c.err
	}
	var size int
	if c.encoder.lines {
		c.lines, c.err = c.encoder.append(c.lines[:0], r)
		// The new string's opening quote goes over the last byte, which is put back.
		last := len(c.result) - 1
		kept := c.result[last]
		c.result = rawjson.AppendString(c.result[:last], borrow(c.lines))
		c.result[last], size = kept, len(c.result)
		c.result = c.result[:size-1]
	} else {
		c.result, c.err = c.encoder.append(c.result, r)
		size = len(c.result)
	}
	if c.err == nil && c.limit > 0 && size > c.limit {
		c.err = fmt.Errorf("%w: they pass %d bytes at item %d; write them to a bucket with a ResultWriter", ErrTooLarge, c.limit, r.Index)
	}
	return c.err
}

// Bytes returns the result as JSON, or nil if Add has failed. The bytes are
// good until the next Add.
func (c *Collector) Bytes() []byte {
	switch {
	case c.err != nil:
		return nil
	case c.encoder.lines:
		return append(c.result, '"')
	}
	// Closed in a copy, so that more records can follow.
	return closeArray(append([]byte(nil), c.result...))
}
