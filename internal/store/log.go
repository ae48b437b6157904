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
	last   Child // the latest that was written out, with its Record in Packed
}

// sameState is no status, which is what any other state begins with.
const sameState = 0x7f

// Add appends a child.
func (l *Log) Add(c *Child) {
	l.Packed = pack.Int(l.Packed, c.Index)
	if c.Status == status.Running && c.isLike(&l.last) {
		l.Packed = append(l.Packed, sameState)
		return
	}
	l.Packed = c.packState(l.Packed)
	l.last = *c
	l.last.Record = l.Packed[len(l.Packed)-len(c.Record):]
}

func (c *Child) isLike(other *Child) bool {
	return c.Status == other.Status && c.Group == other.Group && c.RunRedrives == other.RunRedrives &&
		c.Items == other.Items && bytes.Equal(c.Record, other.Record)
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
