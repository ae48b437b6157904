package store

import (
	"slices"

	"github.com/maprun/maprun/internal/pack"
	"github.com/maprun/maprun/internal/status"
)

const (
	// MaxIndex is the highest index that a child can have.
	MaxIndex = 1<<32 - 1
	// BigBytes is the size above which a child's record is kept apart, so that a
	// batch of children stays small.
	BigBytes = 8 << 10
	// BlockSize is the size of the aligned blocks of children that no Chunk reaches beyond.
	BlockSize = 256
)

// A Child is the stored form of one child of a Map Run.
type Child struct {
	Index       int64
	Status      status.Status
	Group       int    // its failure group, or zero
	RunRedrives int    // the run's redrive count when the child last started
	Items       int64  // how many items it holds
	Record      []byte // nil for a large one, until Fill
}

// A Chunk is successful children of one block, compressed. It holds their indexes
// as distances from First, so it can be given to another block as it is.
type Chunk struct {
	First       int64
	RunRedrives int // the highest among them
	Data        []byte
}

// Each visits the chunk's children in order. Each is valid until the next.
func (c Chunk) Each(visit func(*Child)) error {
	raw, err := pack.Expand(c.Data)
	r := pack.Reader{Rest: raw, Err: err}
	child := Child{Index: c.First}
	for r.More() {
		child.Unpack(&r, child.Index)
		visit(&child)
	}
	return r.Err
}

// A Stretch is all that is stored of the children in some blocks, but for their inputs.
type Stretch struct {
	Chunks   []Chunk // in order
	Apart    []Child // those in no chunk
	Segments []Segment
}

// A Search picks among the children that have started and not succeeded. Its
// cost follows their number, and not the size of the run.
type Search struct {
	From     int64
	Limit    int
	Statuses status.Set
	Group    int // zero for any
}

// Matches reports whether the search would pick c, were there no limit.
func (q Search) Matches(c *Child) bool {
	return c.Index >= q.From && q.Statuses.Has(c.Status) && (q.Group == 0 || q.Group == c.Group)
}

// Put adds a child's new state to the change. It copies the record.
func (r *RunChange) Put(c Child) {
	if len(c.Record) > BigBytes {
		c.Record = slices.Clone(c.Record)
		r.Big = append(r.Big, c)
		c.Record = nil
	}
	r.Log.Add(&c)
}

// Pack appends the child to b. Its index is stored as the distance from previous.
func (c *Child) Pack(b []byte, previous int64) []byte {
	return c.packState(pack.Int(b, c.Index-previous))
}

func (c *Child) packState(b []byte) []byte {
	b = pack.Int(b, c.Status)
	b = pack.Int(b, c.Group)
	b = pack.Int(b, c.RunRedrives)
	b = pack.Int(b, c.Items)
	return pack.Bytes(b, c.Record)
}

// Unpack undoes Pack. The record is not copied.
func (c *Child) Unpack(r *pack.Reader, previous int64) {
	c.Index = previous + r.Int64()
	c.UnpackState(r)
}

// UnpackState reads all of a packed child that follows its index.
func (c *Child) UnpackState(r *pack.Reader) {
	c.Status = status.Status(r.Int())
	c.Group = r.Int()
	c.RunRedrives = r.Int()
	c.Items = r.Int64()
	c.Record = r.Bytes()
	if len(c.Record) == 0 {
		c.Record = nil
	}
	if c.Status >= status.Count {
		r.Fail()
	}
}
