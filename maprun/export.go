package maprun

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/maprun/maprun/internal/asl"
	"github.com/maprun/maprun/internal/blob"
	"github.com/maprun/maprun/internal/interp"
	"github.com/maprun/maprun/internal/rawjson"
	"github.com/maprun/maprun/internal/status"
	"github.com/maprun/maprun/internal/store"
	"github.com/maprun/maprun/resultwriter"
)

const errWriter = "States.ResultWriterFailed"

// A Target is where a run's results are written, and how.
type Target struct {
	Folder string              `json:"folder,omitempty"` // in place of a bucket
	Bucket string              `json:"bucket,omitempty"`
	Prefix string              `json:"prefix,omitempty"`
	Format resultwriter.Format `json:"format"`
}

func format(w *asl.Writer) resultwriter.Format {
	if w == nil {
		return resultwriter.Format{Transformation: "COMPACT", OutputType: "JSON"}
	}
	return resultwriter.Format{Transformation: w.Transformation, OutputType: w.OutputType}
}

func newTarget(p *interp.Plan, dir string) *Target {
	w := p.State.Map.Writer
	if w == nil || w.Resource == "" {
		return nil
	}
	text := func(name string) string {
		s, _ := rawjson.String(rawjson.Member(p.WriterArgs, name))
		return s
	}
	t := &Target{Bucket: text("Bucket"), Prefix: text("Prefix"), Format: format(w)}
	if path := text("Path"); w.Resource == asl.WriteFolder && path != "" {
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		t.Folder, t.Bucket = path, path
	}
	return t
}

func (t *Target) store(buckets blob.Store) blob.Store {
	if t.Folder != "" {
		return blob.Dir(t.Folder)
	}
	return buckets
}

// Locate returns the URL or path of a result file.
func (t *Target) Locate(key string) string {
	if t.Folder != "" {
		return filepath.Join(t.Folder, filepath.FromSlash(key))
	}
	return "s3://" + t.Bucket + "/" + key
}

func (s *State) exportRequest() resultwriter.Export {
	e := resultwriter.Export{Bucket: s.Target.Bucket, Prefix: s.Target.Prefix, MapRunArn: s.Arn(), Redrive: s.Redrives, Format: s.Target.Format}
	if s.Manifest != nil {
		e.Earlier = s.Manifest.Succeeded
	}
	return e
}

func (s *State) checkTarget(ctx context.Context, buckets blob.Store) error {
	if s.Target == nil {
		return nil
	}
	if s.Target.Bucket == "" {
		return &runError{errWriter, "The ResultWriter's Bucket must be a string that names a bucket."}
	}
	if err := resultwriter.Check(ctx, s.Target.store(buckets), s.exportRequest()); err != nil {
		return &runError{errWriter, err.Error()}
	}
	return nil
}

// export writes or gathers the results once every outcome is durable, then closes the run.
func (r *Run) export() {
	s := r.s
	s.Phase, s.Redo = Writing, nil
	r.touch()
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
			output, err = e.gather(ctx, format(writer), r.family.Setting)
		}
		return func() { r.exported(output, manifest, err) }
	})
}

func (r *Run) exported(output []byte, manifest *resultwriter.Manifest, err error) {
	s := r.s
	if fault, ok := errors.AsType[storeError](err); ok {
		r.loop.Fail(fault.error)
		return
	}
	if err != nil {
		s.End, s.Error, s.Cause = status.Failed, errWriter, err.Error()
		if e, ok := errors.AsType[*runError](err); ok {
			s.Error = e.name
		}
	} else if s.Written = true; manifest != nil {
		s.Manifest, s.Exported = manifest, s.Redrives+1
	}
	r.close(output)
}

// An exporter works off the loop, on a copy of the run's record.
type exporter struct {
	State
	store  *store.Store
	now    int64
	window time.Duration
}

// write exports every success that no completed manifest names yet, with this
// attempt's failed and pending children.
func (e *exporter) write(ctx context.Context, buckets blob.Store) ([]byte, *resultwriter.Manifest, error) {
	w := resultwriter.New(ctx, e.Target.store(buckets), e.exportRequest())
	if err := e.records(ctx, e.Target.Format, e.Exported, w.Add); err != nil {
		w.Abort()
		return nil, nil, err
	}
	m, err := w.Finish()
	if err != nil {
		return nil, nil, err
	}
	out := rawjson.AppendString([]byte(`{"MapRunArn":`), e.Arn())
	out = rawjson.AppendString(append(out, `,"ResultWriterDetails":{"Bucket":`...), m.Bucket)
	out = rawjson.AppendString(append(out, `,"Key":`...), m.Key)
	return append(out, "}}"...), &m, nil
}

func (e *exporter) gather(ctx context.Context, f resultwriter.Format, setting *interp.Setting) ([]byte, error) {
	c := resultwriter.NewCollector(f, setting.MaxPayload)
	err := e.records(ctx, f, 0, c.Add)
	if errors.Is(err, resultwriter.ErrTooLarge) {
		return nil, &runError{interp.ErrDataLimit, setting.CauseTooLarge(e.Name)}
	}
	return c.Bytes(), err
}

func (e *exporter) records(ctx context.Context, f resultwriter.Format, minAttempt int, add func(*resultwriter.Record) error) error {
	machineArn := e.MachineArn()
	var record resultwriter.Record
	for row, err := range Scan(e.store, &e.State, Query{MinAttempt: minAttempt}) {
		if err != nil {
			return storeError{err}
		}
		h := &row.Head
		record = resultwriter.Record{Index: row.Index, Status: row.Status.String(), Input: row.Input, Output: h.Output, Error: h.Error, Cause: h.Cause}
		if row.Status != status.Pending && f.NeedsRecord(record.Status) {
			record.ExecutionArn, record.Name = e.ChildNames(row.Index)
			record.StateMachineArn, record.RedriveCount = machineArn, h.Redrives
			record.StartDate, record.StopDate, record.RedriveDate = Time(h.Started), Time(h.Stopped), Time(h.Redriven)
			if !e.Express {
				record.RedriveStatusReason = e.WhyNot(h, e.now, e.window)
				record.RedriveStatus = ChildRedriveStatus(record.RedriveStatusReason)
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

// ChildRedriveStatus is the redriveStatus that goes with WhyNot's answer.
func ChildRedriveStatus(whyNot string) string {
	if whyNot == "" {
		return "REDRIVABLE_BY_MAP_RUN"
	}
	return "NOT_REDRIVABLE"
}

// Time converts a stored time, in which zero stands for never.
func Time(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}
