package tables

import (
	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/store"
)

// Apply makes the changes of a group that owner commits.
func (c *Conn) Apply(g *store.Group, owner string) error {
	c.execution = g.Execution
	if g.Release {
		owner = ""
	}
	if g.Create != nil {
		if err := c.Admit(g.Execution, g.Row.Machine, g.Row.Name, g.Create); err != nil {
			return err
		}
		c.Insert(g, owner)
	} else if c.Epoch(g.Execution) != g.Epoch {
		return store.ErrFenced
	} else if r := g.Row; r != nil {
		c.Exec("UPDATE executions SET status = ?, ordered = ?, owner = ?, meta = ?, record = ? WHERE id = ?",
			r.Status, r.Ordered, owner, r.Meta, c.Stored(r.Record, g.Execution, "record"), g.Execution)
	} else if g.Release {
		c.Exec("UPDATE executions SET owner = '' WHERE id = ?", g.Execution)
	}
	if g.Restart != 0 {
		c.restart(g.Execution, g.Restart)
	}
	for _, d := range g.Definitions {
		c.Exec("INSERT OR IGNORE INTO definitions VALUES (?, ?)", d.Revision, d.Source)
	}
	for _, s := range g.Segments {
		data := c.Stored(s.Data, g.Execution, "segment", int64(s.Holder), s.Child, int64(s.Number), s.Last)
		c.Exec("INSERT INTO segments VALUES (?, ?, ?, ?, ?)", s.Holder, s.Child, s.Number, s.Last, data)
	}
	for i := range g.Runs {
		c.changeRun(g.Execution, &g.Runs[i])
	}
	for _, id := range g.Handled {
		c.Exec("DELETE FROM inbox WHERE id = ?", id)
	}
	return nil
}

// Epoch returns an execution's epoch, or zero if there is no such execution.
func (c *Conn) Epoch(id arn.ID) int64 {
	return c.Number("SELECT epoch FROM executions WHERE id = ?", id)
}

// Admit says why a new execution may not be created, if it may not.
func (c *Conn) Admit(id arn.ID, machine, name string, rules *store.Creation) error {
	const clash = "SELECT 1 FROM executions WHERE id = ?1 OR name = ?2 AND (machine = ?3 OR ?4)"
	if c.Number(clash, id, name, machine, rules.UniqueName) != 0 {
		return store.ErrNameTaken
	}
	if rules.Single && c.OtherInstance(machine, id) {
		return store.ErrBusy
	}
	return nil
}

// Insert adds the execution that a group creates, without asking whether it may.
func (c *Conn) Insert(g *store.Group, owner string) {
	r := g.Row
	c.Exec("INSERT INTO executions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
		g.Execution, r.Machine, r.Name, r.Status, r.Ordered, owner, g.Epoch, r.Meta, c.Stored(r.Record, g.Execution, "record"))
	c.Exec("INSERT INTO inputs VALUES (?, ?)", g.Execution, c.Stored(g.Create.Input, g.Execution, "input"))
}

// OtherInstance reports whether an execution of the machine other than id is running.
func (c *Conn) OtherInstance(machine string, id arn.ID) bool {
	return c.Number(`SELECT 1 FROM executions INDEXED BY executions_open
		WHERE machine = ? AND id != ? AND (owner != '' OR status = 1) AND status = 1`, machine, id) != 0
}

func (c *Conn) changeRun(execution arn.ID, r *store.RunChange) {
	var base, logged, logBytes, carried int64
	for row := range c.Rows("SELECT number, logged, log_bytes, carried FROM runs WHERE id = ?", r.ID) {
		base = row.ColumnInt64(0) << 32 // the first key of the run's range
		logged = row.ColumnInt64(1)     // how many rows its log has
		logBytes = row.ColumnInt64(2)
		carried = row.ColumnInt64(3) // the bytes of running children that the last fold left
	}
	if base == 0 {
		c.Exec("INSERT INTO runs (id, execution, parent, child) VALUES (?, ?, ?, ?)", r.ID, execution, r.Starter.Run, r.Starter.Child)
		base = c.InsertedID() << 32
	}
	if r.ClearPages {
		c.Exec("DELETE FROM pages WHERE key BETWEEN ? AND ?", base, base+store.MaxIndex)
	}
	for _, p := range r.Pages {
		c.Exec("INSERT INTO pages VALUES (?, ?)", base+p.First, c.Stored(p.Data, execution, "page", base+p.First))
	}
	for _, chunk := range r.Chunks {
		c.Exec("INSERT INTO chunks VALUES (?, ?, ?)", base+chunk.First, chunk.RunRedrives, chunk.Data)
	}
	for _, g := range r.Groups {
		c.Exec("INSERT OR REPLACE INTO failure_groups VALUES (?, ?)", base+int64(g.Number), g.Data)
	}
	for i := range r.Big {
		c.putChild(base, &r.Big[i])
	}
	logBytes += int64(len(r.Log.Packed))
	if logBytes > foldBytes+2*carried || r.Settle && logBytes > 0 {
		logged, carried = c.fold(base, r.Log.Packed)
		logBytes = carried
	} else if len(r.Log.Packed) > 0 {
		c.putLog(base+logged, r.Log.Packed)
		logged++
	}
	c.Exec("UPDATE runs SET logged = ?, log_bytes = ?, carried = ?, data = iif(length(?4), ?4, data) WHERE number = ?",
		logged, logBytes, carried, r.Data, base>>32)
}
