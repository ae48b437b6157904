package bucket

import (
	"cmp"
	"slices"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/pack"
	"github.com/maprun/maprun/internal/status"
	"github.com/maprun/maprun/internal/store"
	"github.com/maprun/maprun/internal/store/bucket/journal"
	"github.com/maprun/maprun/internal/store/tables"
)

// A piece is a record or a frame of a snapshot, with a note of the items and history
// in it. The notes let a reader fetch only the pieces that hold what it wants.
type piece struct {
	journal.Place
	spans []span
}

// A span says that a piece holds something of one Map Run, or one history.
type span struct {
	kind        spanKind
	holder      arn.ID
	first, last int64  // indexes of children
	unfinished  uint64 // a searchBit for each of them that has not succeeded
}

type spanKind int

const (
	childSpan   spanKind = iota
	pageSpan             // the pages that begin from first to last
	segmentSpan          // of the histories from first to last
	clearSpan            // the run's earlier pages are void, or the execution's earlier history
)

const runningBit = 1

// searchBit stands for running children, or for a failure group. Groups share bits
// when there are many, which only costs a search some pieces that it did not need.
func searchBit(s status.Status, group int) uint64 {
	switch s {
	case status.Succeeded:
		return 0
	case status.Running:
		return runningBit
	}
	return 2 << (uint(group) % 62)
}

func searchBits(q store.Search) (bits uint64) {
	switch {
	case q.Group != 0:
		bits = searchBit(status.Failed, q.Group)
	case q.Statuses&status.Unsuccessful != 0:
		bits = ^uint64(runningBit)
	}
	if q.Statuses.Has(status.Running) {
		bits |= runningBit
	}
	return bits
}

// A bulk is the items and history in a piece.
type bulk struct {
	runs      []runBulk
	segments  []store.Segment
	restarted arn.ID // the execution, if its history before these segments is void
}

// A runBulk is part of a Map Run. Its log outranks whatever a snapshot has folded.
type runBulk struct {
	store.RunChange
	rows []store.Child
}

func bulkOfRecord(rec record) (b bulk) {
	for _, g := range rec.groups {
		if g.Restart != 0 {
			b.restarted = g.Execution
			b.segments = slices.DeleteFunc(b.segments, func(s store.Segment) bool { return s.Holder != g.Restart })
		}
		b.segments = append(b.segments, g.Segments...)
		for _, run := range g.Runs {
			b.runs = append(b.runs, runBulk{RunChange: run})
		}
	}
	return b
}

func bulkOfFrame(frame []byte) (b bulk, err error) {
	r := &pack.Reader{Rest: frame}
	// run takes the first two columns of a table that is keyed by run.
	run := func() (*runBulk, int64) {
		id := arn.ID(r.Int64())
		if len(b.runs) == 0 || b.runs[len(b.runs)-1].ID != id {
			b.runs = append(b.runs, runBulk{RunChange: store.RunChange{ID: id}})
		}
		return &b.runs[len(b.runs)-1], r.Int64()
	}
	for r.More() && err == nil {
		s := readSection(r, executionSections)
		switch s.table {
		case "segments":
			b.segments = append(b.segments, unpackSegment(r))
		case "pages":
			into, first := run()
			into.Pages = append(into.Pages, store.Page{First: first, Data: r.Bytes()})
		case "log":
			into, _ := run()
			into.Log.Packed, err = tables.AppendLogRow(into.Log.Packed, r.Bytes())
		case "chunks":
			into, first := run()
			into.Chunks = append(into.Chunks, store.Chunk{First: first, RunRedrives: r.Int(), Data: r.Bytes()})
		case "children":
			into, index := run()
			into.rows = append(into.rows, store.Child{
				Index:       index,
				Status:      status.Status(r.Int()),
				Group:       r.Int(),
				RunRedrives: r.Int(),
				Items:       r.Int64(),
				Record:      r.Bytes(),
			})
		default:
			s.readRow(r, nil)
		}
	}
	return b, cmp.Or(err, r.Err)
}

// spans returns a span for each kind of thing in each block of children.
func (b bulk) spans() ([]span, error) {
	type key struct {
		kind   spanKind
		holder arn.ID
		block  int64
	}
	var spans []span
	places := map[key]int{}
	var latest key // most children are in the same block as the one before
	place := -1
	add := func(kind spanKind, holder arn.ID, index int64, bit uint64) {
		k := key{kind, holder, index / store.BlockSize}
		if place < 0 || k != latest {
			var found bool
			place, found = places[k]
			if !found {
				place = len(spans)
				places[k] = place
				spans = append(spans, span{kind: kind, holder: holder, first: index, last: index})
			}
			latest = k
		}
		s := &spans[place]
		s.first = min(s.first, index)
		s.last = max(s.last, index)
		s.unfinished |= bit
	}
	if b.restarted != 0 {
		spans = append(spans, span{kind: clearSpan, holder: b.restarted})
	}
	for _, s := range b.segments {
		add(segmentSpan, s.Holder, s.Child, 0)
	}
	for _, run := range b.runs {
		if run.ClearPages {
			spans = append(spans, span{kind: clearSpan, holder: run.ID})
			clear(places) // later pages must come after it
			place = -1
		}
		for _, p := range run.Pages {
			add(pageSpan, run.ID, p.First, 0)
		}
		for _, c := range run.Chunks {
			add(childSpan, run.ID, c.First, 0)
			add(childSpan, run.ID, c.First|(store.BlockSize-1), 0)
		}
		addChild := func(c *store.Child) { add(childSpan, run.ID, c.Index, searchBit(c.Status, c.Group)) }
		for i := range run.rows {
			addChild(&run.rows[i])
		}
		if err := run.Log.Each(addChild); err != nil {
			return nil, err
		}
	}
	return spans, nil
}

// pack stores each span as its difference from the one before, since most are alike.
func (p piece) pack(b []byte) []byte {
	b = pack.Int(b, p.Number)
	b = pack.Int(b, p.Offset)
	b = pack.Int(b, p.Length)
	b = pack.Int(b, len(p.spans))
	var before span
	for _, s := range p.spans {
		b = pack.Int(b, s.kind)
		b = pack.Int(b, int64(s.holder-before.holder))
		b = pack.Int(b, s.first-before.last)
		b = pack.Int(b, s.last-s.first)
		b = pack.Int(b, s.unfinished)
		before = s
	}
	return b
}

func unpackPiece(r *pack.Reader) (p piece) {
	p.Place = journal.Place{Number: r.Int64(), Offset: r.Int64(), Length: r.Int64()}
	var s span
	for range r.Len() {
		s.kind = spanKind(r.Int())
		s.holder += arn.ID(r.Int64())
		s.first = s.last + r.Int64()
		s.last = s.first + r.Int64()
		s.unfinished = uint64(r.Int64())
		p.spans = append(p.spans, s)
	}
	return p
}

func (p piece) holds(wanted func(span) bool) bool { return slices.ContainsFunc(p.spans, wanted) }

func pieceOfRecord(number int64, rec record) (piece, error) {
	spans, err := bulkOfRecord(rec).spans()
	return piece{journal.Place{Number: number}, spans}, err
}

func pieceOfFrame(f journal.Frame) (piece, error) {
	b, err := bulkOfFrame(f.Body)
	if err != nil {
		return piece{}, err
	}
	spans, err := b.spans()
	return piece{f.Place, spans}, err
}

// notePiece adds a piece to the cache's list, from which an owner makes its summaries.
func notePiece(c *tables.Conn, id arn.ID, p piece) {
	if len(p.spans) > 0 {
		c.Exec("INSERT OR REPLACE INTO pieces VALUES (?, ?, ?, ?)", id, p.Number, p.Offset, p.pack(nil))
	}
}
