package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/ncruces/go-sqlite3"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/pack"
	"github.com/maprun/maprun/internal/status"
)

// Run returns a Map Run's own record.
func (s *Store) Run(ctx context.Context, id arn.ID) ([]byte, error) {
	if b := s.bucket; b != nil {
		if err := b.refreshRun(ctx, id); err != nil {
			return nil, err
		}
	}
	return s.blob("SELECT data FROM runs WHERE id = ?", id)
}

// Runs returns the records of an execution's Map Runs, nested ones too, oldest first.
func (s *Store) Runs(execution arn.ID) (all [][]byte, err error) {
	err = s.read(func(c *conn) error {
		all = c.blobs("SELECT data FROM runs WHERE execution = ? ORDER BY number", execution)
		return nil
	})
	return all, err
}

// A Starter is the child whose state started a nested Map Run. The zero value
// stands for the top-level execution.
type Starter struct {
	Run   arn.ID
	Child int64
}

// RunsStartedBy is Runs for one starter. Its cost does not depend on the others' runs.
func (s *Store) RunsStartedBy(execution arn.ID, by Starter) (all [][]byte, err error) {
	err = s.read(func(c *conn) error {
		all = c.blobs("SELECT data FROM runs WHERE execution = ? AND parent = ? AND child = ? ORDER BY number", execution, by.Run, by.Child)
		return nil
	})
	return all, err
}

// inRun runs query with the first key of the run's range.
func (s *Store) inRun(id arn.ID, query func(c *conn, base int64) error) error {
	return s.read(func(c *conn) error {
		number := c.number("SELECT number FROM runs WHERE id = ?", id)
		if number == 0 {
			return ErrNotFound
		}
		return query(c, number<<32)
	})
}

// Page returns the page that holds a child's input.
func (s *Store) Page(run arn.ID, index int64) (page Page, err error) {
	err = s.inRun(run, func(c *conn, base int64) error {
		for row := range c.rows("SELECT key, data FROM pages WHERE key BETWEEN ? AND ? ORDER BY key DESC LIMIT 1", base, base+index) {
			page = Page{row.ColumnInt64(0) - base, row.ColumnBlob(1, nil)}
			return nil
		}
		return ErrNotFound
	})
	return page, err
}

// FailureGroups returns the records of a run's failure groups, in order of number.
func (s *Store) FailureGroups(run arn.ID) (all [][]byte, err error) {
	err = s.inRun(run, func(c *conn, base int64) error {
		all = c.blobs("SELECT data FROM failure_groups WHERE key BETWEEN ? AND ?", base, base+MaxIndex)
		return nil
	})
	return all, err
}

// Large records are left for Fill, so that a batch of children stays small.
const childColumns = "SELECT key, status, grp, attempt, items, iif(length(data) > 8192, NULL, data) FROM children "

func scanChild(row *sqlite3.Stmt, base int64) Child {
	return Child{row.ColumnInt64(0) - base, status.Status(row.ColumnInt(1)), row.ColumnInt(2), row.ColumnInt(3),
		row.ColumnInt64(4), row.ColumnBlob(5, nil)}
}

// Children returns, in order, the started children with an index from first to
// last. It may leave out successes from before minAttempt.
func (s *Store) Children(run arn.ID, first, last int64, minAttempt int) (children []Child, err error) {
	err = s.inRun(run, func(c *conn, base int64) error {
		logged := c.readLog(base, first, last, nil, &logRoom{})
		children = append(make([]Child, 0, last-first+1), logged...)
		for row := range c.rows(childColumns+"WHERE key BETWEEN ? AND ?", base+first, base+last) {
			if _, newer := find(logged, row.ColumnInt64(0)-base); !newer {
				children = append(children, scanChild(row, base))
			}
		}
		for row := range c.rows("SELECT key, data FROM chunks WHERE key BETWEEN ? AND ? AND attempt >= ?",
			base+first&^(blockSize-1), base+last, minAttempt) {
			raw, err := pack.Expand(row.ColumnRawBlob(1))
			r, child := pack.Reader{Rest: raw, Err: err}, Child{Index: row.ColumnInt64(0) - base}
			for r.More() {
				if child.unpack(&r, child.Index); child.Index >= first && child.Index <= last {
					children = append(children, child)
				}
			}
			c.check(r.Err)
		}
		return nil
	})
	sortChildren(children)
	return children, err
}

func sortChildren(children []Child) {
	slices.SortFunc(children, func(a, b Child) int { return cmp.Compare(a.Index, b.Index) })
}

// A Search picks among the children that have started and not succeeded. Its
// cost follows their number, and not the size of the run.
type Search struct {
	From     int64
	Limit    int
	Statuses status.Set
	Group    int // zero for any
}

// Unfinished returns, in order, the first children that match.
func (s *Store) Unfinished(run arn.ID, q Search) (children []Child, err error) {
	err = s.inRun(run, func(c *conn, base int64) error {
		logged := c.readLog(base, q.From, MaxIndex, nil, &logRoom{})
		// A running child is always in the log.
		if stored := q.Statuses & status.Unsuccessful; stored != 0 {
			for row := range c.rows(childColumns+"WHERE key BETWEEN ? AND ? AND (1 << status) & ? AND ?4 IN (0, grp)",
				base+q.From, base+MaxIndex, int(stored), q.Group) {
				if _, newer := find(logged, row.ColumnInt64(0)-base); !newer {
					if children = append(children, scanChild(row, base)); len(children) == q.Limit {
						break
					}
				}
			}
		}
		for _, child := range logged {
			if q.Statuses.Has(child.Status) && (q.Group == 0 || q.Group == child.Group) {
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
func (s *Store) Fill(run arn.ID, child *Child) error {
	for child.Record == nil {
		err := s.inRun(run, func(c *conn, base int64) error {
			for row := range c.rows("SELECT key, status, grp, attempt, items, data FROM children WHERE key = ?", base+child.Index) {
				*child = scanChild(row, base)
			}
			return nil
		})
		if err != nil || child.Record != nil {
			return err
		}
		now, err := s.Children(run, child.Index, child.Index, 0)
		if err != nil {
			return err
		}
		if len(now) == 0 || now[0].Record == nil && now[0].Status == child.Status && now[0].Attempt == child.Attempt {
			return s.explain(pack.ErrDamaged)
		}
		*child = now[0]
	}
	return nil
}

// Segments returns, in order, the segments of a history that hold any event from
// first to last, with some that lie just outside.
func (s *Store) Segments(holder arn.ID, child, first, last int64) (segments []Segment, err error) {
	err = s.read(func(c *conn) error {
		for row := range c.rows("SELECT number, last, data FROM segments WHERE holder = ? AND child = ? AND last >= ? ORDER BY last, number",
			holder, child, first) {
			segments = append(segments, Segment{holder, child, row.ColumnInt(0), row.ColumnInt64(1), row.ColumnBlob(2, nil)})
			if row.ColumnInt64(1) > last {
				break
			}
		}
		return nil
	})
	return segments, err
}
