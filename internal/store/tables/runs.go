package tables

import (
	"cmp"
	"context"
	"slices"

	"github.com/ncruces/go-sqlite3"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/pack"
	"github.com/maprun/maprun/internal/status"
	"github.com/maprun/maprun/internal/store"
)

// Run is part of store.Contents, as are the other exported methods here.
func (db *DB) Run(ctx context.Context, id arn.ID) ([]byte, error) {
	return db.blob(ctx, "SELECT data FROM runs WHERE id = ? AND execution != 0", id)
}

// Runs returns the records of an execution's Map Runs, oldest first.
func (db *DB) Runs(ctx context.Context, execution arn.ID) ([][]byte, error) {
	return db.Blobs(ctx, "SELECT data FROM runs WHERE execution = ? ORDER BY number", execution)
}

// RunsWith is Runs for the records that contain some text.
func (db *DB) RunsWith(ctx context.Context, execution arn.ID, text string) ([][]byte, error) {
	const query = "SELECT data FROM runs WHERE execution = ? AND instr(data, CAST(? AS BLOB)) ORDER BY number"
	return db.Blobs(ctx, query, execution, text)
}

// RunsStartedBy is Runs for one starter.
func (db *DB) RunsStartedBy(ctx context.Context, execution arn.ID, by store.Starter) ([][]byte, error) {
	const query = "SELECT data FROM runs WHERE execution = ? AND parent = ? AND child = ? ORDER BY number"
	return db.Blobs(ctx, query, execution, by.Run, by.Child)
}

// inRun runs query with the first key of the run's range.
func (db *DB) inRun(ctx context.Context, id arn.ID, query func(c *Conn, base int64) error) error {
	return db.Read(ctx, func(c *Conn) error {
		number := c.Number("SELECT number FROM runs WHERE id = ? AND execution != 0", id)
		if number == 0 {
			return store.ErrNotFound
		}
		return query(c, number<<32)
	})
}

// Page returns the page that holds a child's input.
func (db *DB) Page(ctx context.Context, run arn.ID, index int64) (page store.Page, err error) {
	err = db.inRun(ctx, run, func(c *Conn, base int64) error {
		for row := range c.Rows("SELECT key, data FROM pages WHERE key BETWEEN ? AND ? ORDER BY key DESC LIMIT 1", base, base+index) {
			page = store.Page{First: row.ColumnInt64(0) - base, Data: c.Value(row, 1)}
			return nil
		}
		return store.ErrNotFound
	})
	return page, err
}

// FailureGroups returns the records of a run's failure groups, in order of number.
func (db *DB) FailureGroups(ctx context.Context, run arn.ID) (all [][]byte, err error) {
	err = db.inRun(ctx, run, func(c *Conn, base int64) error {
		all = c.Blobs("SELECT data FROM failure_groups WHERE key BETWEEN ? AND ?", base, base+store.MaxIndex)
		return nil
	})
	return all, err
}

// Large records are left for Fill, so that a batch of children stays small.
const childColumns = "SELECT key, status, grp, attempt, items, iif(length(data) > 8192, NULL, data) FROM children "

func (c *Conn) scanChild(row *sqlite3.Stmt, base int64) store.Child {
	return store.Child{
		Index:       row.ColumnInt64(0) - base,
		Status:      status.Status(row.ColumnInt(1)),
		Group:       row.ColumnInt(2),
		RunRedrives: row.ColumnInt(3),
		Items:       row.ColumnInt64(4),
		Record:      c.Value(row, 5),
	}
}

// Children returns, in order, the started children with an index from first to
// last. It may leave out successes from before minRunRedrives.
func (db *DB) Children(ctx context.Context, run arn.ID, first, last int64, minRunRedrives int) (children []store.Child, err error) {
	if ctx.Err() != nil {
		return nil, ctx.Err() // which ends a long scan
	}
	err = db.inRun(ctx, run, func(c *Conn, base int64) error {
		children = c.childrenApart(base, first, last, make([]store.Child, 0, last-first+1))
		for row := range c.Rows("SELECT key, data FROM chunks WHERE key BETWEEN ? AND ? AND attempt >= ?",
			base+first&^(store.BlockSize-1), base+last, minRunRedrives) {
			chunk := store.Chunk{First: row.ColumnInt64(0) - base, Data: row.ColumnRawBlob(1)}
			c.Check(chunk.Each(func(child *store.Child) {
				if child.Index >= first && child.Index <= last {
					children = append(children, *child)
				}
			}))
		}
		return nil
	})
	sortChildren(children)
	return children, err
}

// childrenApart appends the children from first to last that are in no chunk.
func (c *Conn) childrenApart(base, first, last int64, children []store.Child) []store.Child {
	logged := c.readLog(base, first, last, nil, &logRoom{})
	children = append(children, logged...)
	for row := range c.Rows(childColumns+"WHERE key BETWEEN ? AND ?", base+first, base+last) {
		if _, newer := find(logged, row.ColumnInt64(0)-base); !newer {
			children = append(children, c.scanChild(row, base))
		}
	}
	return children
}

// sortChildren first sends each child straight to its place, for as long as none seems to be
// missing. That mostly leaves the sort nothing to do.
func sortChildren(children []store.Child) {
	if len(children) == 0 {
		return
	}
	first := slices.MinFunc(children, byIndex).Index
	for i := 0; i < len(children); {
		switch place := children[i].Index - first; {
		case place == int64(i):
			i++
		case place < int64(len(children)) && children[place].Index != children[i].Index:
			children[i], children[place] = children[place], children[i]
		default:
			i = len(children)
		}
	}
	slices.SortFunc(children, byIndex)
}

func byIndex(a, b store.Child) int { return cmp.Compare(a.Index, b.Index) }

// Unfinished returns, in order, the first children that match.
func (db *DB) Unfinished(ctx context.Context, run arn.ID, q store.Search) (children []store.Child, err error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	err = db.inRun(ctx, run, func(c *Conn, base int64) error {
		logged := c.readLog(base, q.From, store.MaxIndex, nil, &logRoom{})
		// A running child is always in the log.
		if stored := q.Statuses & status.Unsuccessful; stored != 0 {
			for row := range c.Rows(childColumns+"WHERE key BETWEEN ? AND ? AND (1 << status) & ? AND ?4 IN (0, grp)",
				base+q.From, base+store.MaxIndex, int(stored), q.Group) {
				if _, newer := find(logged, row.ColumnInt64(0)-base); !newer {
					children = append(children, c.scanChild(row, base))
				}
				if len(children) == q.Limit {
					break
				}
			}
		}
		for _, child := range logged {
			if q.Matches(&child) {
				child.Record = slices.Clone(child.Record) // or it keeps the whole log in memory
				children = append(children, child)
			}
		}
		return nil
	})
	sortChildren(children)
	return children[:min(len(children), q.Limit)], err
}

// Fill loads the record of a large child. On a live run the child may have moved
// on, and then all of it is brought up to date.
func (db *DB) Fill(ctx context.Context, run arn.ID, child *store.Child) error {
	for child.Record == nil {
		err := db.inRun(ctx, run, func(c *Conn, base int64) error {
			for row := range c.Rows("SELECT key, status, grp, attempt, items, data FROM children WHERE key = ?", base+child.Index) {
				*child = c.scanChild(row, base)
			}
			return nil
		})
		if err != nil || child.Record != nil {
			return err
		}
		now, err := db.Children(ctx, run, child.Index, child.Index, 0)
		if err != nil {
			return err
		}
		if len(now) == 0 || now[0].Record == nil && now[0].Status == child.Status && now[0].RunRedrives == child.RunRedrives {
			return db.explain(pack.ErrDamaged)
		}
		*child = now[0]
	}
	return nil
}

// Segments returns, in order, the segments of a history that hold any event from
// first to last, with some that lie just outside.
func (db *DB) Segments(ctx context.Context, holder arn.ID, child, first, last int64) (segments []store.Segment, err error) {
	err = db.Read(ctx, func(c *Conn) error {
		for row := range c.Rows("SELECT number, last, data FROM segments WHERE holder = ? AND child = ? AND last >= ? ORDER BY last, number",
			holder, child, first) {
			segments = append(segments, store.Segment{
				Holder: holder,
				Child:  child,
				Number: row.ColumnInt(0),
				Last:   row.ColumnInt64(1),
				Data:   c.Value(row, 2),
			})
			if row.ColumnInt64(1) > last {
				break
			}
		}
		return nil
	})
	return segments, err
}
