package maprun

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/maprun/maprun/internal/blob"
	"github.com/maprun/maprun/internal/interp"
	"github.com/maprun/maprun/internal/ledger"
	"github.com/maprun/maprun/internal/status"
	"github.com/maprun/maprun/internal/store"
	"github.com/maprun/maprun/resultwriter"
)

// newTable returns the file that the state's Export names, or nil. A relative path starts at dir.
func newTable(p *interp.Plan, dir string) *ledger.Table {
	export := p.State.Map.Export
	if export == nil {
		return nil
	}
	t := &ledger.Table{BucketsOnly: !export.Local}
	_ = json.Unmarshal(p.ExportArgs, &t.Table) // a File that is no string stays empty, and checkTable refuses that
	if t.File != "" && !t.InBucket() && !t.BucketsOnly {
		t.File = inDir(dir, t.File)
	}
	return t
}

// checkTable finds out, before any child starts, whether the file can be written.
func checkTable(ctx context.Context, t *ledger.Table, buckets blob.Store) error {
	if t == nil {
		return nil
	}
	if err := mayWrite(t); err != nil {
		return err
	}
	if err := t.Check(ctx, buckets); err != nil {
		return causedError{tableError(err), err}
	}
	return nil
}

func mayWrite(t *ledger.Table) error {
	if t.BucketsOnly && !t.InBucket() {
		return tableError(fmt.Errorf("%q is not in a bucket; write s3://BUCKET/KEY", t.File))
	}
	return nil
}

func tableError(err error) *runError {
	return &runError{errWriter, "The export cannot be written: " + err.Error()}
}

// writeTable replaces the run's exported file off the loop, and then goes on.
func (r *Run) writeTable(then func()) {
	s := r.s
	if s.Table == nil || !s.Frozen || s.Error == errWriter || mayWrite(s.Table) != nil {
		then()
		return
	}
	run, table := *s, *s.Table
	state, buckets := r.loop.Store, r.fleet.Buckets
	r.loop.Go(func(ctx context.Context) func() {
		_, err := table.Write(ctx, buckets, successes(ctx, state, &run, table.WithInputs))
		return func() {
			if fault, ok := errors.AsType[ledger.StoreError](err); ok {
				r.loop.Fail(fault.Err)
				return
			}
			table.Written = err == nil
			s.Table = &table
			if err != nil {
				s.End, s.Error, s.Cause = status.Failed, errWriter, tableError(err).cause
			}
			then()
		}
	})
}

func successes(ctx context.Context, state store.Store, run *ledger.State, withInputs bool) resultwriter.Records {
	return func(yield func(*resultwriter.Record, error) bool) {
		record := resultwriter.Record{Status: resultwriter.Succeeded, Checked: true}
		query := ledger.Query{Statuses: status.Of(status.Succeeded), NoInput: !withInputs}
		for row, err := range ledger.Scan(ctx, state, run, query) {
			if err != nil {
				yield(nil, ledger.StoreError{Err: err})
				return
			}
			record.Index, record.Input, record.Output = row.Index, row.Input, row.Head.Output
			if !yield(&record, nil) {
				return
			}
		}
	}
}
