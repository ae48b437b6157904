package store

import (
	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/pack"
	"github.com/maprun/maprun/internal/status"
)

// A record is the body of one object in an execution's journal. An epoch record
// has no groups.
type record struct {
	owner  string
	epoch  int64
	groups []*Group
}

// A group's flags.
const (
	hasCreate = 1 << iota
	hasRow
	releases
)

func packList[T any](b []byte, list []T, one func([]byte, *T) []byte) []byte {
	b = pack.Int(b, len(list))
	for i := range list {
		b = one(b, &list[i])
	}
	return b
}

func unpackList[T any](r *pack.Reader, one func() T) (list []T) {
	for range r.Len() {
		list = append(list, one())
	}
	return list
}

func (g *Group) pack(b []byte) []byte {
	b = pack.Int(b, boolean(g.Create != nil)*hasCreate|boolean(g.Row != nil)*hasRow|boolean(g.Release)*releases)
	if g.Create != nil {
		b = pack.Bytes(b, g.Create.Input)
	}
	if e := g.Row; e != nil {
		b = pack.Int(pack.Int(pack.Bytes(pack.Bytes(b, e.Machine), e.Name), e.Status), e.Ordered)
		b = pack.Bytes(pack.Bytes(b, e.Meta), e.Record)
	}
	b = packList(b, g.Definitions, func(b []byte, d *Definition) []byte { return pack.Bytes(pack.Bytes(b, d.Revision), d.Source) })
	b = packList(b, g.Segments, func(b []byte, s *Segment) []byte {
		return pack.Bytes(pack.Int(pack.Int(pack.Int(pack.Int(b, int64(s.Holder)), s.Child), s.Number), s.Last), s.Data)
	})
	b = packList(b, g.Runs, func(b []byte, r *RunChange) []byte {
		b = pack.Int(pack.Int(pack.Bytes(pack.Int(b, int64(r.ID)), r.Data), boolean(r.ClearPages)), boolean(r.Settle))
		b = pack.Int(pack.Int(b, int64(r.Starter.Run)), r.Starter.Child)
		b = packList(b, r.Pages, func(b []byte, p *Page) []byte { return pack.Bytes(pack.Int(b, p.First), p.Data) })
		b = packList(pack.Bytes(b, r.Log), r.Big, func(b []byte, c *Child) []byte { return c.pack(b, 0) })
		return packList(b, r.Groups, func(b []byte, f *FailureGroup) []byte { return pack.Bytes(pack.Int(b, f.Number), f.Data) })
	})
	return packList(b, g.Handled, func(b []byte, id *int64) []byte { return pack.Int(b, *id) })
}

func unpackGroup(r *pack.Reader, id arn.ID, epoch int64) *Group {
	flags := r.Int()
	g := &Group{Execution: id, Epoch: epoch, Release: flags&releases != 0}
	if flags&hasCreate != 0 {
		g.Create = &Creation{Input: r.Bytes()}
	}
	if flags&hasRow != 0 {
		g.Row = &Execution{ID: id, Machine: r.Text(), Name: r.Text(), Status: status.Status(r.Int()), Ordered: r.Int64(),
			Meta: r.Bytes(), Record: r.Bytes()}
	} else if g.Create != nil {
		r.Fail()
	}
	g.Definitions = unpackList(r, func() Definition { return Definition{r.Text(), r.Bytes()} })
	g.Segments = unpackList(r, func() Segment { return Segment{arn.ID(r.Int64()), r.Int64(), r.Int(), r.Int64(), r.Bytes()} })
	g.Runs = unpackList(r, func() RunChange {
		return RunChange{
			ID: arn.ID(r.Int64()), Data: r.Bytes(), ClearPages: r.Int() != 0, Settle: r.Int() != 0,
			Starter: Starter{arn.ID(r.Int64()), r.Int64()},
			Pages:   unpackList(r, func() Page { return Page{r.Int64(), r.Bytes()} }),
			Log:     r.Bytes(),
			Big:     unpackList(r, func() (c Child) { c.unpack(r, 0); return c }),
			Groups:  unpackList(r, func() FailureGroup { return FailureGroup{r.Int(), r.Bytes()} }),
		}
	})
	g.Handled = unpackList(r, r.Int64)
	return g
}

// head starts a record's body. Its groups follow, to the end.
func (r record) head(b []byte) []byte { return pack.Int(pack.Bytes(b, r.owner), r.epoch) }

func unpackRecord(id arn.ID, body []byte) (record, error) {
	r := &pack.Reader{Rest: body}
	rec := record{owner: r.Text(), epoch: r.Int64()}
	for r.More() {
		rec.groups = append(rec.groups, unpackGroup(r, id, rec.epoch))
	}
	return rec, r.Err
}
