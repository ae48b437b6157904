package store

import (
	"context"
	"math"

	"github.com/ncruces/go-sqlite3"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/status"
)

// An Execution is the stored form of a top-level execution.
type Execution struct {
	ID      arn.ID
	Machine string
	Name    string
	Status  status.Status
	Ordered int64 // listings are newest first by this time
	Meta    []byte
	Record  []byte // left out of listings

	// The store keeps these two itself.
	Owner string // the process that holds it, or empty
	Epoch int64  // rises with each new owner
}

const executionColumns = "SELECT id, machine, name, status, ordered, meta, owner, epoch"

func scanExecution(row *sqlite3.Stmt) *Execution {
	e := &Execution{ID: arn.ID(row.ColumnInt64(0)), Machine: row.ColumnText(1), Name: row.ColumnText(2),
		Status: status.Status(row.ColumnInt(3)), Ordered: row.ColumnInt64(4), Meta: row.ColumnBlob(5, nil),
		Owner: row.ColumnText(6), Epoch: row.ColumnInt64(7)}
	if row.ColumnCount() > 8 {
		e.Record = row.ColumnBlob(8, nil)
	}
	return e
}

func (s *Store) executions(query string, args ...any) (all []*Execution, err error) {
	err = s.readOnce(func(c *conn) error {
		for row := range c.rows(executionColumns+query, args...) {
			all = append(all, scanExecution(row))
		}
		return nil
	})
	return all, err
}

func (s *Store) blob(query string, args ...any) (data []byte, err error) {
	err = s.readOnce(func(c *conn) (err error) {
		data, err = c.blob(query, args...)
		return err
	})
	return data, err
}

// Execution returns one execution as it stands now.
func (s *Store) Execution(ctx context.Context, id arn.ID) (*Execution, error) {
	if b := s.bucket; b != nil {
		return b.execution(ctx, id)
	}
	return s.execution(id)
}

func (s *Store) execution(id arn.ID) (*Execution, error) {
	all, err := s.executions(", record FROM executions WHERE id = ?", id)
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, ErrNotFound
	}
	return all[0], nil
}

// Named returns the executions of that name: one at most for each machine, and of
// any machine if machine is empty. If no machine has one, the name also stands for
// those that go on after a colon, as EXPRESS executions' do.
func (s *Store) Named(ctx context.Context, machine, name string) ([]*Execution, error) {
	if b := s.bucket; b != nil {
		return b.named(ctx, machine, name)
	}
	if machine == "" {
		found, err := s.executions(", record FROM executions WHERE name = ? LIMIT 20", name)
		if len(found) > 0 || err != nil {
			return found, err
		}
		return s.executions(", record FROM executions WHERE name > ? AND name < ? LIMIT 20", name+":", name+";")
	}
	return s.executions(", record FROM executions WHERE name = ? AND machine = ?", name, machine)
}

// A Listing asks for executions, newest first.
type Listing struct {
	Machine  string     // empty for all
	Statuses status.Set // zero for all
	After    *Execution // the last of the previous page; only Ordered and ID matter
	Limit    int
}

// List returns one page of executions, without their records.
func (s *Store) List(ctx context.Context, l Listing) ([]*Execution, error) {
	if b := s.bucket; b != nil {
		return b.list(ctx, l)
	}
	after := Execution{Ordered: math.MaxInt64}
	if l.After != nil {
		after = *l.After
	}
	const page = "(ordered, id) < (?1, ?2) AND (?3 = 0 OR (1 << status) & ?3) ORDER BY ordered DESC, id DESC LIMIT ?4"
	from := " FROM executions WHERE "
	if l.Statuses == status.Of(status.Running) {
		// By date, the few that are running would be sought among all that ever ran.
		from = " FROM executions INDEXED BY executions_open WHERE (owner != '' OR status = 1) AND "
	}
	if l.Machine == "" {
		return s.executions(from+page, after.Ordered, after.ID, int(l.Statuses), l.Limit)
	}
	return s.executions(from+"machine = ?5 AND "+page, after.Ordered, after.ID, int(l.Statuses), l.Limit, l.Machine)
}

// Unsettled returns, without their records, the executions that are running or
// whose owner never let go.
func (s *Store) Unsettled(ctx context.Context) ([]*Execution, error) {
	if b := s.bucket; b != nil {
		if err := b.catalog.refresh(ctx); err != nil {
			return nil, err
		}
		return b.catalog.index.Unsettled(ctx)
	}
	return s.executions(" FROM executions INDEXED BY executions_open WHERE owner != '' OR status = 1")
}

// Input returns an execution's input.
func (s *Store) Input(id arn.ID) ([]byte, error) {
	return s.blob("SELECT data FROM inputs WHERE execution = ?", id)
}

// Definition returns the source of a revision that some execution has run.
func (s *Store) Definition(revision string) ([]byte, error) {
	return s.blob("SELECT source FROM definitions WHERE revision = ?", revision)
}

// Delete removes an execution that has not been claimed since e was read, and
// gives its space back to the disk.
func (s *Store) Delete(ctx context.Context, e *Execution) error {
	if b := s.bucket; b != nil {
		return b.delete(ctx, e)
	}
	return s.writer.do(func(c *conn) error {
		if c.number("SELECT epoch FROM executions WHERE id = ?", e.ID) != e.Epoch {
			return ErrOwned
		}
		c.deleteExecution(e.ID)
		c.vacuum()
		return nil
	})
}

func (c *conn) vacuum() {
	for range c.rows("PRAGMA incremental_vacuum") {
		continue // each step frees one page
	}
}

func (c *conn) deleteExecution(id arn.ID) {
	var bases []int64
	for row := range c.rows("SELECT number FROM runs WHERE execution = ?", id) {
		bases = append(bases, row.ColumnInt64(0)<<32)
	}
	for _, base := range bases {
		for _, table := range []string{"pages", "log", "chunks", "children", "failure_groups"} {
			c.exec("DELETE FROM "+table+" WHERE key BETWEEN ? AND ?", base, base+MaxIndex)
		}
	}
	c.exec("DELETE FROM segments WHERE holder IN (SELECT id FROM runs WHERE execution = ?1 UNION SELECT ?1)", id)
	for _, table := range []string{"runs", "inputs", "inbox"} {
		c.exec("DELETE FROM "+table+" WHERE execution = ?", id)
	}
	c.exec("DELETE FROM executions WHERE id = ?", id)
}
