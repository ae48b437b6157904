package tables

import (
	"cmp"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/maprun/maprun/internal/pack"
	"github.com/maprun/maprun/internal/status"
	"github.com/maprun/maprun/internal/store"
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
const foldBytes = 512 << 10

// logRoom is the memory that a log is read into. The writer uses the same for every fold.
type logRoom struct {
	row, log, carried []byte
	order, places     []uint64
	children          []store.Child
}

// putLog compresses lightly. Children's records are much alike, and the fewer pages
// a commit touches, the sooner its slots are free.
func (c *Conn) putLog(key int64, children []byte) {
	c.room.row = s2.Encode(c.room.row[:cap(c.room.row)], children)
	c.Exec("INSERT INTO log VALUES (?, ?)", key, c.room.row)
}

// AppendLogRow appends the children in a row of the log table to log.
func AppendLogRow(log, row []byte) ([]byte, error) {
	children, err := s2.Decode(nil, row)
	return append(log, children...), err
}

// readLog returns, in index order, the latest word on each child in the log with
// an index from first to last. newest is a row that has not been written.
func (c *Conn) readLog(base, first, last int64, newest []byte, room *logRoom) []store.Child {
	log := room.log[:0]
	for row := range c.Rows("SELECT data FROM log WHERE key BETWEEN ? AND ?", base, base+store.MaxIndex) {
		var err error
		room.row, err = s2.Decode(room.row, row.ColumnRawBlob(0))
		c.Check(err)
		log = append(log, room.row...)
	}
	log = append(log, newest...)

	// Sorting plain integers, the index above the offset, is several times
	// quicker than sorting children.
	order := room.order[:0]
	c.Check((&store.Log{Packed: log}).EachState(new(store.Child), func(index int64, offset int) {
		if index >= first && index <= last {
			order = append(order, uint64(index)<<32|uint64(offset))
		}
	}))
	order = room.latest(order)
	children := slices.Grow(room.children[:0], len(order))[:len(order)]
	for i, entry := range order {
		if offset := uint32(entry); i > 0 && offset == uint32(order[i-1]) {
			children[i] = children[i-1]
		} else {
			children[i].UnpackState(&pack.Reader{Rest: log[offset:]})
		}
		children[i].Index = int64(entry >> 32)
	}
	room.log, room.order, room.children = log, order, children
	return children
}

// latest sorts entries that have an index above an offset, and keeps the last of each index.
func (room *logRoom) latest(order []uint64) []uint64 {
	if len(order) == 0 {
		return order
	}
	lowest := slices.Min(order) >> 32
	span := int(slices.Max(order)>>32-lowest) + 1
	if span > 4*len(order) {
		slices.Sort(order)
		slices.Reverse(order)
		order = slices.CompactFunc(order, func(a, b uint64) bool { return a>>32 == b>>32 })
		slices.Reverse(order)
		return order
	}
	// The indexes are close together, so each can go straight to its place.
	places := slices.Grow(room.places[:0], span)[:span]
	clear(places)
	for _, entry := range order {
		places[entry>>32-lowest] = entry + 1 // since zero is an empty place
	}
	order = order[:0]
	for _, place := range places {
		if place != 0 {
			order = append(order, place-1)
		}
	}
	room.places = places
	return order
}

// fold empties the log of all but running children, and returns what is left.
func (c *Conn) fold(base int64, newest []byte) (rows, bytes int64) {
	children := c.readLog(base, 0, store.MaxIndex, newest, &c.room)
	c.Exec("DELETE FROM log WHERE key BETWEEN ? AND ?", base, base+store.MaxIndex)
	var raw, compressed []byte
	carried := store.Log{Packed: c.room.carried[:0]}
	carry := func() {
		c.putLog(base+rows, carried.Packed)
		rows++
		bytes += int64(len(carried.Packed))
		carried = store.Log{Packed: carried.Packed[:0]}
	}
	successes := children[:0]
	for _, child := range children {
		switch {
		case child.Status == status.Running:
			carried.Add(&child)
			if len(carried.Packed) >= partBytes {
				carry()
			}
		case child.Record == nil:
			// It is large, and has its row already.
		case child.Status == status.Succeeded:
			successes = append(successes, child)
		default:
			c.putChild(base, &child)
		}
	}
	for len(successes) > 0 {
		first := successes[0].Index
		nextBlock := first - first%store.BlockSize + store.BlockSize
		n, _ := find(successes, nextBlock)
		chunk := successes[:n]
		successes = successes[n:]

		raw = raw[:0]
		previous, attempt := first, 0
		for i := range chunk {
			raw = chunk[i].Pack(raw, previous)
			previous, attempt = chunk[i].Index, max(attempt, chunk[i].RunRedrives)
		}
		compressed = pack.CompressQuickly(compressed[:0], raw)
		c.Exec("INSERT INTO chunks VALUES (?, ?, ?)", base+first, attempt, compressed)
		c.dropRows(base, chunk)
	}
	if len(carried.Packed) > 0 {
		carry()
	}
	c.room.carried = carried.Packed
	if bytes == 0 {
		c.room = logRoom{} // the run is quiet
	}
	return rows, bytes
}

// dropRows removes the rows that a chunk's children had before they succeeded.
func (c *Conn) dropRows(base int64, chunk []store.Child) {
	var stale []int64
	for row := range c.Rows("SELECT key FROM children WHERE key BETWEEN ? AND ?", base+chunk[0].Index, base+chunk[len(chunk)-1].Index) {
		if _, found := find(chunk, row.ColumnInt64(0)-base); found {
			stale = append(stale, row.ColumnInt64(0))
		}
	}
	for _, key := range stale {
		c.Exec("DELETE FROM children WHERE key = ?", key)
	}
}

func (c *Conn) putChild(base int64, child *store.Child) {
	c.Exec("INSERT OR REPLACE INTO children VALUES (?, ?, ?, ?, ?, ?)",
		base+child.Index, child.Status, child.Group, child.RunRedrives, child.Items, c.Stored(child.Record, c.execution, "child", base+child.Index))
}

func find(children []store.Child, index int64) (int, bool) {
	return slices.BinarySearchFunc(children, index, func(c store.Child, index int64) int { return cmp.Compare(c.Index, index) })
}
