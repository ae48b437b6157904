package store

import (
	"bytes"

	"github.com/maprun/maprun/internal/pack"
	"github.com/maprun/maprun/internal/status"
)

// A Log is children one after another, each as its index and its state. Logs can be joined.
//
// Children that begin together mostly have the same state, for a record holds neither
// its index nor its input. So a running child that is like the one before has sameState
// in place of its own.
type Log struct {
	Packed []byte
	last   span // the latest state that was written out
}

type span struct{ from, to int }

// sameState is no status, which is what any other state begins with.
const sameState = 0x7f

// Add appends a child.
func (l *Log) Add(c *Child) {
	b := pack.Int(l.Packed, c.Index)
	from := len(b)
	b = c.packState(b)
	if c.Status == status.Running && bytes.Equal(b[from:], b[l.last.from:l.last.to]) {
		l.Packed = append(b[:from], sameState)
		return
	}
	l.Packed = b
	l.last = span{from, len(b)}
}

// EachState visits each child's index, and the offset in Packed of its state. It
// unpacks the state into scratch.
func (l *Log) EachState(scratch *Child, visit func(index int64, offset int)) error {
	r := pack.Reader{Rest: l.Packed}
	offset := 0
	for r.More() {
		index := r.Int64()
		if offset > 0 && r.More() && r.Rest[0] == sameState {
			r.Rest = r.Rest[1:]
		} else {
			offset = len(l.Packed) - len(r.Rest)
			scratch.UnpackState(&r)
		}
		if r.Err == nil {
			visit(index, offset)
		}
	}
	return r.Err
}

// Each visits the children. Each is valid until the next.
func (l *Log) Each(visit func(*Child)) error {
	var child Child
	return l.EachState(&child, func(index int64, _ int) {
		child.Index = index
		visit(&child)
	})
}
