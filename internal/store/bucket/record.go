package bucket

import (
	"slices"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/pack"
	"github.com/maprun/maprun/internal/status"
	"github.com/maprun/maprun/internal/store"
)

// A record is the body of one object in an execution's journal. An epoch record
// has no groups.
type record struct {
	owner  string
	epoch  int64
	groups []*store.Group
}

// head starts a record's body. Its groups follow, to the end.
func (r record) head(b []byte) []byte {
	b = pack.Bytes(b, r.owner)
	return pack.Int(b, r.epoch)
}

func unpackRecord(id arn.ID, body []byte) (record, error) {
	r := &pack.Reader{Rest: body}
	rec := record{owner: r.Text(), epoch: r.Int64()}
	for r.More() {
		rec.groups = append(rec.groups, unpackGroup(r, id, rec.epoch))
	}
	return rec, r.Err
}

// A group's flags.
const (
	hasCreate = 1 << iota
	hasRow
	releases
	restarts
	hasChunks
)

func bit(set bool) int {
	if set {
		return 1
	}
	return 0
}

func packGroup(b []byte, g *store.Group) []byte {
	chunks := slices.ContainsFunc(g.Runs, func(run store.RunChange) bool { return len(run.Chunks) > 0 })
	flags := bit(g.Create != nil)*hasCreate | bit(g.Row != nil)*hasRow | bit(g.Release)*releases
	b = pack.Int(b, flags|bit(g.Restart != 0)*restarts|bit(chunks)*hasChunks)
	if g.Restart != 0 {
		b = pack.Int(b, int64(g.Restart))
	}
	if g.Create != nil {
		b = pack.Bytes(b, g.Create.Input)
	}
	if e := g.Row; e != nil {
		b = pack.Bytes(b, e.Machine)
		b = pack.Bytes(b, e.Name)
		b = pack.Int(b, e.Status)
		b = pack.Int(b, e.Ordered)
		b = pack.Bytes(b, e.Meta)
		b = pack.Bytes(b, e.Record)
	}
	b = pack.Int(b, len(g.Definitions))
	for _, d := range g.Definitions {
		b = pack.Bytes(b, d.Revision)
		b = pack.Bytes(b, d.Source)
	}
	b = pack.Int(b, len(g.Segments))
	for _, s := range g.Segments {
		b = pack.Int(b, int64(s.Holder))
		b = pack.Int(b, s.Child)
		b = pack.Int(b, s.Number)
		b = pack.Int(b, s.Last)
		b = pack.Bytes(b, s.Data)
	}
	b = pack.Int(b, len(g.Runs))
	for i := range g.Runs {
		b = packRunChange(b, &g.Runs[i])
		if chunks {
			b = packChunks(b, g.Runs[i].Chunks)
		}
	}
	b = pack.Int(b, len(g.Handled))
	for _, id := range g.Handled {
		b = pack.Int(b, id)
	}
	return b
}

func unpackGroup(r *pack.Reader, id arn.ID, epoch int64) *store.Group {
	flags := r.Int()
	g := &store.Group{Execution: id, Epoch: epoch, Release: flags&releases != 0}
	if flags&restarts != 0 {
		g.Restart = arn.ID(r.Int64())
	}
	if flags&hasCreate != 0 {
		g.Create = &store.Creation{Input: r.Bytes()}
	}
	if flags&hasRow != 0 {
		g.Row = &store.Execution{
			ID:      id,
			Machine: r.Text(),
			Name:    r.Text(),
			Status:  status.Status(r.Int()),
			Ordered: r.Int64(),
			Meta:    r.Bytes(),
			Record:  r.Bytes(),
		}
	} else if g.Create != nil {
		r.Fail()
	}
	for range r.Len() {
		g.Definitions = append(g.Definitions, store.Definition{Revision: r.Text(), Source: r.Bytes()})
	}
	for range r.Len() {
		g.Segments = append(g.Segments, unpackSegment(r))
	}
	for range r.Len() {
		run := unpackRunChange(r)
		if flags&hasChunks != 0 {
			run.Chunks = unpackChunks(r)
		}
		g.Runs = append(g.Runs, run)
	}
	for range r.Len() {
		g.Handled = append(g.Handled, r.Int64())
	}
	return g
}

func unpackSegment(r *pack.Reader) store.Segment {
	return store.Segment{
		Holder: arn.ID(r.Int64()),
		Child:  r.Int64(),
		Number: r.Int(),
		Last:   r.Int64(),
		Data:   r.Bytes(),
	}
}

func packChunks(b []byte, chunks []store.Chunk) []byte {
	b = pack.Int(b, len(chunks))
	for _, c := range chunks {
		b = pack.Int(b, c.First)
		b = pack.Int(b, c.RunRedrives)
		b = pack.Bytes(b, c.Data)
	}
	return b
}

func unpackChunks(r *pack.Reader) (chunks []store.Chunk) {
	for range r.Len() {
		chunks = append(chunks, store.Chunk{First: r.Int64(), RunRedrives: r.Int(), Data: r.Bytes()})
	}
	return chunks
}

func packRunChange(b []byte, run *store.RunChange) []byte {
	b = pack.Int(b, int64(run.ID))
	b = pack.Bytes(b, run.Data)
	b = pack.Int(b, bit(run.ClearPages))
	b = pack.Int(b, bit(run.Settle))
	b = pack.Int(b, int64(run.Starter.Run))
	b = pack.Int(b, run.Starter.Child)
	b = pack.Int(b, len(run.Pages))
	for _, p := range run.Pages {
		b = pack.Int(b, p.First)
		b = pack.Bytes(b, p.Data)
	}
	b = pack.Bytes(b, run.Log.Packed)
	b = pack.Int(b, len(run.Big))
	for i := range run.Big {
		b = run.Big[i].Pack(b, 0)
	}
	b = pack.Int(b, len(run.Groups))
	for _, g := range run.Groups {
		b = pack.Int(b, g.Number)
		b = pack.Bytes(b, g.Data)
	}
	return b
}

func unpackRunChange(r *pack.Reader) store.RunChange {
	run := store.RunChange{
		ID:         arn.ID(r.Int64()),
		Data:       r.Bytes(),
		ClearPages: r.Int() != 0,
		Settle:     r.Int() != 0,
		Starter:    store.Starter{Run: arn.ID(r.Int64()), Child: r.Int64()},
	}
	for range r.Len() {
		run.Pages = append(run.Pages, store.Page{First: r.Int64(), Data: r.Bytes()})
	}
	run.Log.Packed = r.Bytes()
	for range r.Len() {
		var child store.Child
		child.Unpack(r, 0)
		run.Big = append(run.Big, child)
	}
	for range r.Len() {
		run.Groups = append(run.Groups, store.FailureGroup{Number: r.Int(), Data: r.Bytes()})
	}
	return run
}
