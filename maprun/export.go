package maprun

import (
	"context"
	"errors"
	"time"

	"github.com/maprun/maprun/internal/asl"
	"github.com/maprun/maprun/internal/blob"
	"github.com/maprun/maprun/internal/interp"
	"github.com/maprun/maprun/internal/ledger"
	"github.com/maprun/maprun/internal/rawjson"
	"github.com/maprun/maprun/internal/status"
	"github.com/maprun/maprun/internal/store"
	"github.com/maprun/maprun/resultwriter"
)

const errWriter = "States.ResultWriterFailed"

func format(w *asl.Writer) resultwriter.Format {
	if w == nil {
		return resultwriter.Format{Transformation: "COMPACT", OutputType: "JSON"}
	}
	return resultwriter.Format{Transformation: w.Transformation, OutputType: w.OutputType}
}

func newTarget(p *interp.Plan, dir string) *ledger.Target {
	w := p.State.Map.Writer
	if w == nil || w.Resource == "" {
		return nil
	}
	text := func(name string) string {
		s, _ := rawjson.String(rawjson.Member(p.WriterArgs, name))
		return s
	}
	t := &ledger.Target{Bucket: text("Bucket"), Prefix: text("Prefix"), Format: format(w)}
	if path := text("Path"); w.Resource == asl.WriteFolder && path != "" {
		path = inDir(dir, path)
		t.Folder, t.Bucket = path, path
	}
	return t
}

func exportRequest(s *ledger.State) resultwriter.Export {
	e := resultwriter.Export{Bucket: s.Target.Bucket, Prefix: s.Target.Prefix, MapRunArn: s.Arn(), Redrive: s.Redrives, Format: s.Target.Format}
	if s.Manifest != nil {
		e.Earlier = s.Manifest.Succeeded
	}
	return e
}

// checkTarget finds out, before any child starts, whether results can be written.
func checkTarget(ctx context.Context, s *ledger.State, buckets blob.Store) error {
	if s.Target == nil {
		return nil
	}
	if s.Target.Bucket == "" {
		return &runError{errWriter, "The ResultWriter's Bucket must be a string that names a bucket."}
	}
	if err := resultwriter.Check(ctx, s.Target.Store(buckets), exportRequest(s)); err != nil {
		return causedError{&runError{errWriter, err.Error()}, err}
	}
	return nil
}

// export writes or gathers the results once every outcome is durable, then closes the run.
func (r *Run) export() {
	s := r.s
	s.Phase, s.Redo = ledger.Writing, nil
	r.touch()
	r.writeTable(r.writeResults)
}

func (r *Run) writeResults() {
	s := r.s
	toTarget := s.Target != nil && s.Frozen && s.Error != errWriter
	inMemory := s.Target == nil && s.End == status.Succeeded && !s.Cancelled && !r.state.DiscardsResult()
	if !toTarget && !inMemory {
		s.Written = s.Frozen && s.Target == nil
		r.loop.Post(func() { r.close([]byte("[]")) })
		return
	}
	e := exporter{State: *s, store: r.loop.Store, now: r.loop.Time(), window: r.fleet.Window}
	source, writer := r.fleet.Source, r.state.Map.Writer
	r.loop.Go(func(ctx context.Context) func() {
		var output []byte
		var manifest *resultwriter.Manifest
		var err error
		if toTarget {
			output, manifest, err = e.write(ctx, source.Buckets)
		} else {
			output, err = e.gather(ctx, format(writer), r.factory.Setting)
		}
		return func() { r.exported(output, manifest, err) }
	})
}

func (r *Run) exported(output []byte, manifest *resultwriter.Manifest, err error) {
	s := r.s
	if fault, ok := errors.AsType[ledger.StoreError](err); ok {
		r.loop.Fail(fault.Err)
		return
	}
	if err != nil {
		s.End, s.Error, s.Cause = status.Failed, errWriter, err.Error()
		if e, ok := errors.AsType[*runError](err); ok {
			s.Error = e.name
		}
	} else {
		s.Written = true
		if manifest != nil {
			s.Manifest = manifest
			s.Replaced = nil
			s.Exported = s.Redrives + 1
		}
	}
	r.close(output)
}

// An exporter works off the loop, on a copy of the run's record.
type exporter struct {
	ledger.State
	store  store.Store
	now    int64
	window time.Duration
}

// write exports every success that no completed manifest names yet, with this
// attempt's failed and pending children.
func (e *exporter) write(ctx context.Context, buckets blob.Store) ([]byte, *resultwriter.Manifest, error) {
	w := resultwriter.New(ctx, e.Target.Store(buckets), exportRequest(&e.State))
	if err := e.records(ctx, e.Target.Format, e.Exported, w.Add); err != nil {
		w.Abort()
		return nil, nil, err
	}
	m, err := w.Finish()
	if err != nil {
		return nil, nil, err
	}
	e.removeReplaced(ctx, buckets)
	out := rawjson.AppendString([]byte(`{"MapRunArn":`), e.Arn())
	out = rawjson.AppendString(append(out, `,"ResultWriterDetails":{"Bucket":`...), m.Bucket)
	out = rawjson.AppendString(append(out, `,"Key":`...), m.Key)
	return append(out, "}}"...), &m, nil
}

// removeReplaced deletes the results that this run's now stand for. Those in another
// place stay, and so do any that cannot be deleted, which harm nothing.
func (e *exporter) removeReplaced(ctx context.Context, buckets blob.Store) {
	for _, old := range e.Replaced {
		if old.Target == *e.Target {
			export := exportRequest(&e.State)
			export.MapRunArn = old.Arn
			_ = resultwriter.Remove(ctx, e.Target.Store(buckets), export)
		}
	}
}

func (e *exporter) gather(ctx context.Context, f resultwriter.Format, setting *interp.Setting) ([]byte, error) {
	c := resultwriter.NewCollector(f, setting.MaxPayload)
	err := e.records(ctx, f, 0, c.Add)
	if errors.Is(err, resultwriter.ErrTooLarge) {
		return nil, &runError{interp.ErrDataLimit, setting.CauseTooLarge(e.Name)}
	}
	return c.Bytes(), err
}

func (e *exporter) records(ctx context.Context, f resultwriter.Format, minRunRedrives int, add func(*resultwriter.Record) error) error {
	machineArn := e.MachineArn()
	var record resultwriter.Record
	for row, err := range ledger.Scan(ctx, e.store, &e.State, ledger.Query{MinRunRedrives: minRunRedrives}) {
		if err != nil {
			return ledger.StoreError{Err: err}
		}
		h := &row.Head
		record = resultwriter.Record{Index: row.Index, Status: row.Status.String(), Input: row.Input, Output: h.Output, Error: h.Error, Cause: h.Cause}
		if f.Transformation == resultwriter.Items && e.TimedOut(row.Status, h.Error) { // as "results" has it; the other forms are AWS's
			record.Status = status.TimedOut.String()
		}
		if row.Status != status.Pending && f.NeedsRecord(record.Status) {
			record.ExecutionArn, record.Name = e.ChildNames(row.Index)
			record.StateMachineArn, record.RedriveCount = machineArn, h.Redrives
			record.StartDate, record.StopDate, record.RedriveDate = ledger.Time(h.Started), ledger.Time(h.Stopped), ledger.Time(h.Redriven)
			if !e.Express {
				record.RedriveStatusReason = e.WhyNot(h, e.now, e.window)
				record.RedriveStatus = ledger.ChildRedriveStatus(record.RedriveStatusReason)
			}
		}
		if err := add(&record); err != nil {
			return err
		}
		if row.Index%1024 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}
