package parent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/robfig/cron/v3"
	"golang.org/x/sync/errgroup"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/store"
)

// serveInterval is how often a server looks for orphans and for changed schedules.
const serveInterval = time.Second

// Serve does a server's chores until ctx ends: it continues the executions of
// registered machines whose process has gone, and starts machines on their
// schedules. Several servers can share a state; each chore is done once.
func (e *Engine) Serve(ctx context.Context) error {
	e.serving.Store(true)
	defer e.serving.Store(false)
	// Taking over can mean waiting out a lease, which must not hold up a schedule.
	failed, due := map[arn.ID]time.Time{}, map[string]time.Time{}
	var chores sync.WaitGroup
	chores.Go(func() { e.repeat(ctx, func() error { return e.adoptOrphans(ctx, failed) }) })
	chores.Go(func() { e.repeat(ctx, func() error { return e.fireSchedules(ctx, due) }) })
	chores.Wait()
	return nil
}

func (e *Engine) repeat(ctx context.Context, chore func() error) {
	for err := ctx.Err(); err == nil; err = e.pause(ctx, serveInterval) {
		if e.isDraining() {
			continue
		}
		if err := chore(); err != nil && ctx.Err() == nil {
			e.log.Error("server chores", "error", err)
		}
	}
}

// adoptOrphans leaves alone what a person started from a file or a command: they
// may have interrupted it on purpose.
func (e *Engine) adoptOrphans(ctx context.Context, failed map[arn.ID]time.Time) error {
	rows, err := e.store.Unsettled(ctx)
	problems := make([]error, len(rows))
	var adopting errgroup.Group
	adopting.SetLimit(64)
	for i, row := range rows {
		if e.session(row.ID) != nil || time.Since(failed[row.ID]) < 30*time.Second {
			continue
		}
		delete(failed, row.ID)
		adopting.Go(func() error {
			r, problem := decodeRecord(row)
			if problem == nil && r.Registration != "" {
				problem = e.adoptOrphan(ctx, r)
			}
			problems[i] = problem
			return nil
		})
	}
	_ = adopting.Wait() // each has its own place for an error
	for i, problem := range problems {
		if problem != nil && !errors.Is(problem, store.ErrOwned) {
			failed[rows[i].ID], err = time.Now(), errors.Join(err, fmt.Errorf("continue %s: %w", rows[i].Name, problem))
		}
	}
	return err
}

// takesUp continues at once an interrupted execution that Serve would soon come to,
// so that whoever waits for it through a restart is not told that it has no process.
func (e *Engine) takesUp(ctx context.Context, r *record) bool {
	if r.Registration == "" || !e.serving.Load() || e.isDraining() {
		return false
	}
	err := e.adoptOrphan(ctx, r)
	return err == nil || errors.Is(err, store.ErrOwned)
}

func (e *Engine) isDraining() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.draining
}

func (e *Engine) adoptOrphan(ctx context.Context, r *record) error {
	if owned, err := e.store.OwnedElsewhere(ctx, r.Execution); owned || err != nil {
		return err
	}
	_, claimed, err := e.adopt(ctx, r.ID, (*session).recover)
	if claimed && err == nil {
		e.log.Info("continuing an interrupted execution", "machine", r.Machine, "name", r.Name)
	}
	return err
}

// fireSchedules starts each machine whose time has come, as its owner. Times that
// passed while no server was up are not made up.
func (e *Engine) fireSchedules(ctx context.Context, due map[string]time.Time) error {
	machines, err := e.registrations(ctx)
	now := e.options.Now().UTC()
	for _, m := range machines {
		d, problem := e.compileRegistered(m, e.options.StrictAWS)
		if problem != nil || d.Schedule == "" {
			continue
		}
		schedule, _ := cron.ParseStandard(d.Schedule) // it was checked with the definition
		key := m.Name + " " + d.Schedule
		at, known := due[key]
		if known && now.Before(at) {
			continue
		}
		if due[key] = nextTime(schedule, now); !known || at.IsZero() {
			continue
		}
		// The name is the same on every server, so only one of them starts it.
		name := fmt.Sprintf("%.60s-%s", m.Name, at.UTC().Format("20060102T150405Z"))
		if _, problem = e.Start(WithUser(ctx, m.Owner), StartRequest{Machine: m.Name, Name: name}); !refused(problem, CodeExecutionExists) {
			err = errors.Join(err, problem)
		}
	}
	return err
}

// nextTime counts "@every" from a fixed moment, so that all servers agree.
func nextTime(s cron.Schedule, now time.Time) time.Time {
	if every, ok := s.(cron.ConstantDelaySchedule); ok {
		return now.Truncate(every.Delay).Add(every.Delay)
	}
	return s.Next(now)
}
