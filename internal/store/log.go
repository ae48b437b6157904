package store

import (
	"cmp"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/maprun/maprun/internal/pack"
	"github.com/maprun/maprun/internal/status"
)

// A row for each child would cap a Map Run at SQLite's row rate. So a commit adds
// one row to the run's log, holding every child that changed, and now and then
// the log is folded:
//
//   - successes, which never change again, go into compressed chunks;
//   - failures get a row each, so that a redrive finds them without a scan;
//   - running children stay in the log.
//
// A child too large for the log goes straight to a row, and leaves a marker. For
// any child, the last word in the log outranks its row.
const (
	foldBytes = 512 << 10
	bigBytes  = 8 << 10
	// A chunk holds children from one aligned block of this many.
	blockSize = 256
	// MaxIndex is the highest index that a child can have.
	MaxIndex = 1<<32 - 1
)

// A Child is the stored form of one child of a Map Run.
type Child struct {
	Index   int64
	Status  status.Status
	Group   int    // its failure group, or zero
	Attempt int    // the run's redrive count when the child last started
	Items   int64  // how many items it holds
	Record  []byte // nil for a large one, until Fill
}

// Put adds a child's new state to the change. It copies the record.
func (r *RunChange) Put(c Child) {
	if len(c.Record) > bigBytes {
		c.Record = slices.Clone(c.Record)
		r.Big = append(r.Big, c)
		c.Record = nil
	}
	r.Log = c.pack(r.Log, 0)
}

func (c *Child) pack(b []byte, previous int64) []byte {
	b = pack.Int(pack.Int(pack.Int(b, c.Index-previous), c.Status), c.Group)
	return pack.Bytes(pack.Int(pack.Int(b, c.Attempt), c.Items), c.Record)
}

func (c *Child) unpack(r *pack.Reader, previous int64) {
	*c = Child{previous + r.Int64(), status.Status(r.Int()), r.Int(), r.Int(), r.Int64(), r.Bytes()}
	if len(c.Record) == 0 {
		c.Record = nil
	}
	if c.Status >= status.Count {
		r.Fail()
	}
}

// logRoom is the memory that a log is read into. The writer uses the same for every fold.
type logRoom struct {
	row, log, carried []byte
	order             []uint64
	children          []Child
}

// putLog compresses lightly. Children's records are much alike, and the fewer pages
// a commit touches, the sooner its slots are free.
func (c *conn) putLog(key int64, children []byte) {
	c.room.row = s2.Encode(c.room.row[:cap(c.room.row)], children)
	c.exec("INSERT INTO log VALUES (?, ?)", key, c.room.row)
}

// readLog returns, in index order, the latest word on each child in the log with
// an index from first to last. newest is a row that has not been written.
func (c *conn) readLog(base, first, last int64, newest []byte, room *logRoom) []Child {
	log := room.log[:0]
	for row := range c.rows("SELECT data FROM log WHERE key BETWEEN ? AND ?", base, base+MaxIndex) {
		var err error
		room.row, err = s2.Decode(room.row, row.ColumnRawBlob(0))
		c.check(err)
		log = append(log, room.row...)
	}
	log = append(log, newest...)

	// Sorting plain integers, the index above the offset, is several times
	// quicker than sorting children.
	order := room.order[:0]
	var child Child
	r := pack.Reader{Rest: log}
	for r.More() {
		offset := len(log) - len(r.Rest)
		if child.unpack(&r, 0); child.Index >= first && child.Index <= last {
			order = append(order, uint64(child.Index)<<32|uint64(offset))
		}
	}
	c.check(r.Err)
	slices.Sort(order)
	children := room.children[:0]
	for i, entry := range order {
		if i+1 == len(order) || order[i+1]>>32 != entry>>32 {
			child.unpack(&pack.Reader{Rest: log[uint32(entry):]}, 0)
			children = append(children, child)
		}
	}
	room.log, room.order, room.children = log, order, children
	return children
}

// fold empties the log of all but running children, and returns what is left in bytes.
func (c *conn) fold(base int64, newest []byte) int64 {
	children := c.readLog(base, 0, MaxIndex, newest, &c.room)
	c.exec("DELETE FROM log WHERE key BETWEEN ? AND ?", base, base+MaxIndex)
	var raw, compressed []byte
	carried := c.room.carried[:0]
	successes := children[:0]
	for _, child := range children {
		switch {
		case child.Status == status.Running:
			carried = child.pack(carried, 0)
		case child.Record == nil:
		case child.Status == status.Succeeded:
			successes = append(successes, child)
		default:
			c.putChild(base, &child)
		}
	}
	for len(successes) > 0 {
		first := successes[0].Index
		n, _ := find(successes, first|(blockSize-1)+1)
		chunk := successes[:n]
		successes = successes[n:]

		raw = raw[:0]
		previous, attempt := first, 0
		for i := range chunk {
			raw = chunk[i].pack(raw, previous)
			previous, attempt = chunk[i].Index, max(attempt, chunk[i].Attempt)
		}
		compressed = pack.Compress(compressed[:0], raw)
		c.exec("INSERT INTO chunks VALUES (?, ?, ?)", base+first, attempt, compressed)
		c.dropRows(base, chunk)
	}
	if len(carried) > 0 {
		c.putLog(base, carried)
	}
	if c.room.carried = carried; len(carried) == 0 {
		c.room = logRoom{} // the run is quiet
	}
	return int64(len(carried))
}

// dropRows removes the rows that a chunk's children had before they succeeded.
func (c *conn) dropRows(base int64, chunk []Child) {
	var stale []int64
	for row := range c.rows("SELECT key FROM children WHERE key BETWEEN ? AND ?", base+chunk[0].Index, base+chunk[len(chunk)-1].Index) {
		if _, found := find(chunk, row.ColumnInt64(0)-base); found {
			stale = append(stale, row.ColumnInt64(0))
		}
	}
	for _, key := range stale {
		c.exec("DELETE FROM children WHERE key = ?", key)
	}
}

func (c *conn) putChild(base int64, child *Child) {
	c.exec("INSERT OR REPLACE INTO children VALUES (?, ?, ?, ?, ?, ?)",
		base+child.Index, child.Status, child.Group, child.Attempt, child.Items, child.Record)
}

func find(children []Child, index int64) (int, bool) {
	return slices.BinarySearchFunc(children, index, func(c Child, index int64) int { return cmp.Compare(c.Index, index) })
}
