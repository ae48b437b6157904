package parent

import (
	"context"
	"errors"
	"fmt"

	"github.com/maprun/maprun/internal/ledger"
	"github.com/maprun/maprun/internal/record"
	"github.com/maprun/maprun/internal/refusal"
	"github.com/maprun/maprun/internal/runner"
	"github.com/maprun/maprun/internal/setup"
	"github.com/maprun/maprun/internal/status"
)

// Verify checks what is stored of an execution that no process is running.
func (e *Engine) Verify(ctx context.Context, name string) (report Report, err error) {
	defer expose(&err)
	r, err := e.finder.Execution(ctx, name, "verify")
	if err != nil {
		return report, err
	}
	for {
		r, err = e.awaitRest(ctx, r)
		if err != nil {
			return Report{}, err
		}
		report, err = e.verify(ctx, r)
		if err != nil || len(report.Problems) == 0 {
			return report, err
		}
		// If a process has taken the execution up meanwhile, its changes look like damage.
		checked := r.Epoch
		r, err = record.Load(ctx, e.store, r.ID)
		if err != nil || r.Epoch == checked {
			return report, err
		}
	}
}

// awaitRest refuses an execution that is running, and waits for the Map Runs of one that has ended.
func (e *Engine) awaitRest(ctx context.Context, r *record.Record) (*record.Record, error) {
	interrupted, err := e.owner.Interrupted(ctx, r)
	if err != nil {
		return nil, err
	}
	if r.Status == status.Running && !interrupted {
		return nil, refusal.New(refusal.Conflict, "%s is running, so its state is changing; verify it when it has ended", r.Name)
	}
	return e.owner.Settle(ctx, r)
}

func (e *Engine) verify(ctx context.Context, r *record.Record) (Report, error) {
	report := Report{Problems: []string{}}
	report.note(e.store.Verify(ctx, r.ID))

	d, err := e.definitions.Current(ctx, r)
	if err != nil {
		report.note(err)
		return report, nil
	}
	r.Origin = e.setups.OriginOf(r)
	r.Command = nil // nothing is run
	b, err := e.setups.Bind(r, d)
	if err != nil {
		return report, err
	}
	report.note(e.viewer.checkHistory(ctx, r, b))

	runs, err := ledger.LoadAll(ctx, e.store, r.ID)
	if err != nil {
		report.note(err)
		return report, nil
	}
	for _, run := range runs {
		problems, files := ledger.Verify(ctx, e.store, b.Setup.Buckets(r.RunUser), run)
		report.MapRuns++
		report.Children += run.Total().Children
		report.Files += files
		report.Problems = append(report.Problems, problems...)
	}
	return report, nil
}

func (r *Report) note(problem error) {
	if problem != nil {
		r.Problems = append(r.Problems, problem.Error())
	}
}

// checkHistory loads the execution's frames, and reads all of its events.
func (v viewer) checkHistory(ctx context.Context, r *record.Record, b setup.Binding) error {
	x, err := v.reopener.Inspect(ctx, r, b)
	if err != nil || x.Segments == 0 {
		return err
	}
	events, err := runner.Events(ctx, v.store, r.ID, -1, r.Record, x.Input, 1, x.Events)
	if err != nil || int64(len(events)) != x.Events {
		return errors.Join(fmt.Errorf("%s has lost part of its history", r.Name), err)
	}
	return nil
}
