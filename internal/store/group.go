package store

import (
	"github.com/maprun/maprun/internal/arn"
)

// A Group is a set of changes to one top-level execution, made by the owner of
// one epoch. It is plain data, and becomes durable whole or not at all.
type Group struct {
	Execution arn.ID
	Epoch     int64

	Create      *Creation
	Row         *Execution // replaces the execution's own record
	Definitions []Definition
	Segments    []Segment
	Runs        []RunChange
	Handled     []int64 // inbox messages to remove
	Release     bool    // the owner is finished
}

// A Creation makes a Group the first of a new execution, at epoch 1.
type Creation struct {
	Input      []byte
	UniqueName bool // no execution of any machine may have the name
	Single     bool // no other execution of the machine may be running
}

// A Definition is one revision of a state machine, named by its digest.
type Definition struct {
	Revision string
	Source   []byte
}

// A Segment is a piece of a long history.
type Segment struct {
	Holder arn.ID // the execution, or the Map Run of a child
	Child  int64  // the child's index, or -1
	Number int
	Last   int64 // the id of its last event
	Data   []byte
}

// A RunChange is what happened to one Map Run.
type RunChange struct {
	Starter Starter // read from the run's first change

	ID         arn.ID
	Data       []byte // replaces the run's own record, unless nil
	ClearPages bool   // the items are being read again
	Pages      []Page
	Log        []byte  // children that changed, as Put packs them
	Big        []Child // those too large for the log
	Groups     []FailureGroup
	Settle     bool // the run is quiet: fold its log whatever its size
}

// A Page holds the inputs of consecutive children.
type Page struct {
	First int64
	Data  []byte
}

// A FailureGroup is the record of one kind of failure in a Map Run.
type FailureGroup struct {
	Number int
	Data   []byte
}

// Commit queues g and calls done, on another goroutine, once g is durable or has
// failed. An execution's groups commit in the order given. done must not block, and
// g must not change until it is called.
func (s *Store) Commit(g *Group, done func(error)) {
	if b := s.bucket; b != nil {
		b.commit(g, done)
		return
	}
	owner, err := s.owners.self()
	if err != nil {
		done(s.explain(err))
		return
	}
	if g.Release {
		done = s.insistOnRelease(g, done)
	}
	s.writer.submit(write{apply: func(c *conn) error { return c.apply(g, owner) }, done: done})
}

func (c *conn) apply(g *Group, owner string) error {
	if g.Release {
		owner = ""
	}
	if g.Create != nil {
		if err := c.admit(g.Execution, g.Row.Machine, g.Row.Name, g.Create); err != nil {
			return err
		}
		c.insert(g, owner)
	} else if c.number("SELECT epoch FROM executions WHERE id = ?", g.Execution) != g.Epoch {
		return ErrFenced
	} else if r := g.Row; r != nil {
		c.exec("UPDATE executions SET status = ?, ordered = ?, owner = ?, meta = ?, record = ? WHERE id = ?",
			r.Status, r.Ordered, owner, r.Meta, r.Record, g.Execution)
	} else if g.Release {
		c.exec("UPDATE executions SET owner = '' WHERE id = ?", g.Execution)
	}
	for _, d := range g.Definitions {
		c.exec("INSERT OR IGNORE INTO definitions VALUES (?, ?)", d.Revision, d.Source)
	}
	for _, s := range g.Segments {
		c.exec("INSERT INTO segments VALUES (?, ?, ?, ?, ?)", s.Holder, s.Child, s.Number, s.Last, s.Data)
	}
	for i := range g.Runs {
		c.changeRun(g.Execution, &g.Runs[i])
	}
	for _, id := range g.Handled {
		c.exec("DELETE FROM inbox WHERE id = ?", id)
	}
	return nil
}

// admit says why a new execution may not be created, if it may not.
func (c *conn) admit(id arn.ID, machine, name string, rules *Creation) error {
	if c.number("SELECT 1 FROM executions WHERE id = ?1 OR name = ?2 AND (machine = ?3 OR ?4)",
		id, name, machine, boolean(rules.UniqueName)) != 0 {
		return ErrNameTaken
	}
	if rules.Single && c.otherInstance(machine, id) {
		return ErrBusy
	}
	return nil
}

func (c *conn) insert(g *Group, owner string) {
	r := g.Row
	c.exec("INSERT INTO executions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
		g.Execution, r.Machine, r.Name, r.Status, r.Ordered, owner, g.Epoch, r.Meta, r.Record)
	c.exec("INSERT INTO inputs VALUES (?, ?)", g.Execution, g.Create.Input)
}

func (c *conn) otherInstance(machine string, id arn.ID) bool {
	return c.number(`SELECT 1 FROM executions INDEXED BY executions_open
		WHERE machine = ? AND id != ? AND (owner != '' OR status = 1) AND status = 1`, machine, id) != 0
}

func boolean(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (c *conn) changeRun(execution arn.ID, r *RunChange) {
	var base, logged, logBytes, carried int64
	for row := range c.rows("SELECT number, logged, log_bytes, carried FROM runs WHERE id = ?", r.ID) {
		base, logged, logBytes, carried = row.ColumnInt64(0)<<32, row.ColumnInt64(1), row.ColumnInt64(2), row.ColumnInt64(3)
	}
	if base == 0 {
		c.exec("INSERT INTO runs (id, execution, parent, child) VALUES (?, ?, ?, ?)", r.ID, execution, r.Starter.Run, r.Starter.Child)
		base = c.db.LastInsertRowID() << 32
	}
	if r.ClearPages {
		c.exec("DELETE FROM pages WHERE key BETWEEN ? AND ?", base, base+MaxIndex)
	}
	for _, p := range r.Pages {
		c.exec("INSERT INTO pages VALUES (?, ?)", base+p.First, p.Data)
	}
	for _, g := range r.Groups {
		c.exec("INSERT OR REPLACE INTO failure_groups VALUES (?, ?)", base+int64(g.Number), g.Data)
	}
	for i := range r.Big {
		c.putChild(base, &r.Big[i])
	}
	logBytes += int64(len(r.Log))
	if logBytes > foldBytes+2*carried || r.Settle && logBytes > 0 {
		carried = c.fold(base, r.Log)
		logged, logBytes = 1, carried
	} else if len(r.Log) > 0 {
		c.putLog(base+logged, r.Log)
		logged++
	}
	c.exec("UPDATE runs SET logged = ?, log_bytes = ?, carried = ?, data = iif(length(?4), ?4, data) WHERE number = ?",
		logged, logBytes, carried, r.Data, base>>32)
}
