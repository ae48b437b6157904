package parent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/maprun/maprun/internal/interp"
	"github.com/maprun/maprun/internal/runner"
	"github.com/maprun/maprun/internal/status"
	"github.com/maprun/maprun/internal/store"
	"github.com/maprun/maprun/maprun"
)

// AWS's rules for redrives.
const (
	maxOpen          = 365 * 24 * time.Hour
	rememberedTokens = 10
	tokenLife        = 15 * time.Minute

	reasonTooLong  = "Execution has exceeded the max execution time"
	reasonDeleting = "State machine is in DELETING status"
	reasonExpress  = "Execution is of an EXPRESS state machine and cannot be redriven"
)

// whyNotRedrivable gives AWS's reason, or nothing, for an execution that no process is running.
func (e *Engine) whyNotRedrivable(ctx context.Context, r *record, window time.Duration) string {
	switch now := e.now(); {
	case r.Status == status.Running:
		return ""
	case r.Status == status.Succeeded:
		return maprun.ReasonSucceeded
	case r.Express:
		return reasonExpress
	case r.Full:
		return maprun.ReasonFull
	case now-r.Stopped > window.Milliseconds():
		return maprun.ReasonExpired
	case now-r.Started > maxOpen.Milliseconds():
		return reasonTooLong
	case r.Registration != "" && e.registrationOf(ctx, r) == nil:
		return reasonDeleting
	}
	return ""
}

func notRedrivable(r *record, reason string) *Refusal {
	advice := "start a new execution"
	switch reason {
	case maprun.ReasonRunning:
		advice = fmt.Sprintf("follow it with \"maprun status %s --watch\", or end it with \"maprun stop %s\"", r.Name, r.Name)
	case maprun.ReasonSucceeded:
		advice = "if a Map succeeded within its tolerance, --tolerated redrives the children that failed"
	case maprun.ReasonExpired:
		advice = "raise limits.redriveWindow in the config, or start a new execution"
	}
	refusal := refuse(CodeNotRedrivable, "cannot redrive %s: %s; %s", r.Name, reason, advice)
	if refusal.Reason = reason; reason == maprun.ReasonFull {
		refusal.Reason = "Execution has exceeded the maximum history event limit" // AWS words this one twice
	}
	return refusal
}

// A reopening is a redrive or a resume that has been checked, and has changed nothing yet.
type reopening struct {
	workplace
	plan    Plan
	request maprun.Request
	attempt attempt
	rewind  bool
}

// Redrive runs again what did not succeed, under the same definition, or continues
// an execution whose process ended. It returns once that is durable; Wait follows it.
func (e *Engine) Redrive(ctx context.Context, req RedriveRequest) (Plan, error) {
	r, err := e.resolveTop(ctx, req.Name, kindRedrive)
	if err != nil {
		return Plan{}, err
	}
	if plan, ok := e.repeated(r, req.ClientToken); ok {
		return plan, nil
	}
	plan, err := e.reopen(ctx, r, kindRedrive, req.DryRun, func(r *record) (*reopening, error) { return e.planRedrive(ctx, r, req) })
	if err != nil && req.ClientToken != "" {
		// The request that got there first may have been this one's twin.
		if now, _ := e.load(ctx, r.ID); now != nil {
			if plan, ok := e.repeated(now, req.ClientToken); ok {
				return plan, nil
			}
		}
	}
	return plan, err
}

func (e *Engine) repeated(r *record, token string) (Plan, bool) {
	remembered := 0
	for _, a := range slices.Backward(r.Attempts) {
		if token == "" || remembered == rememberedTokens || e.options.Now().Sub(a.Date) > tokenLife {
			break
		}
		if a.Token == token {
			return Plan{ExecutionArn: r.Arn(), Kind: a.Kind, Date: a.Date, RunUser: a.RunUser}, true
		}
		if a.Token != "" {
			remembered++
		}
	}
	return Plan{}, false
}

func (e *Engine) planRedrive(ctx context.Context, r *record, req RedriveRequest) (o *reopening, err error) {
	o = &reopening{rewind: req.Tolerated && r.Status == status.Succeeded}
	o.attempt.Kind, o.attempt.Token = kindRedrive, req.ClientToken
	if r.Origin, err = e.relocate(r, req.Workdir); err != nil {
		return nil, err
	}
	d, err := e.currentDefinition(r)
	if err != nil {
		return nil, err
	}
	if o.workplace, err = e.workplace(&r.meta, d); err != nil {
		return nil, err
	}
	closed := *r.Execution
	if o.rewind {
		closed.Status = status.Failed
	}
	if reason := e.whyNotRedrivable(ctx, &record{&closed, r.meta}, o.site.config.RedriveWindow()); reason != "" {
		return nil, notRedrivable(r, reason)
	}
	if r.NonStarter {
		return nil, refuse(CodeNotRedrivable, "cannot redrive %s: it was not allowed to begin; start a new execution", r.Name)
	}
	x, err := e.inspect(r, o.workplace)
	if err != nil {
		return nil, err
	}
	if req.Tolerated {
		if !x.CanRewind() || r.Status == status.Running {
			return nil, refuse(CodeNotRedrivable, "%s has no finished Map that succeeded within its tolerance with failed children; redrive it without --tolerated", r.Name)
		}
		if o.rewind, err = true, x.Rewind(); err != nil {
			return nil, err
		}
		o.plan.Notes = append(o.plan.Notes, "The Map had succeeded within its tolerance, so the states after it will run again.")
	}
	if err := e.choose(ctx, r, req, &o.request); err != nil {
		return nil, err
	}
	p := planner{engine: e, ctx: ctx, record: r, reopening: o}
	if err := p.frames(x); err != nil {
		return nil, err
	}
	if o.request.Choice.IsSet() && !p.chosen {
		return nil, refuse(CodeNotRedrivable, "no child of %s that can be redriven matches that choice; \"maprun failures %s\" shows the groups and errors there are", r.Name, r.Name)
	}
	if r.Status == status.Running && !p.failures {
		o.attempt.Kind, o.request = kindContinue, r.Request
	}
	o.request.Concurrency = req.Concurrency
	if req.Concurrency < 0 || req.Concurrency > 0 && !slices.ContainsFunc(o.plan.MapRuns, func(run RunPlan) bool { return !run.NewRun }) {
		return nil, refuse(CodeInvalid, "-j takes a positive number, and only where a Map Run is reopened; redrive %s without it", r.Name)
	}
	return o, nil
}

// choose finds the Map Run that a subset is taken from.
func (e *Engine) choose(ctx context.Context, r *record, req RedriveRequest, request *maprun.Request) error {
	request.Choice = maprun.Choice{Errors: req.Errors, Groups: req.Groups, Items: req.Items}
	if !request.Choice.IsSet() {
		return nil
	}
	name := r.Arn()
	if req.MapRunArn != "" {
		name = req.MapRunArn
	}
	t, err := e.resolveRun(ctx, name)
	if err != nil {
		return err
	}
	if t.ID != r.ID || t.run.ParentRun != 0 {
		return refuse(CodeInvalid, "%s is not one of %s's own Map Runs; choose among the children of the outer run", name, r.Name)
	}
	request.Run = t.run.ID
	return nil
}

// reopen checks a redrive or a resume with plan and, unless it is a dry run, carries it out.
func (e *Engine) reopen(ctx context.Context, r *record, kind string, dryRun bool, plan func(*record) (*reopening, error)) (Plan, error) {
	redrives, id := r.Redrives, r.ID
	running := notRedrivable(r, maprun.ReasonRunning)
	if kind == kindResume {
		running.Code, running.Message = CodeNotResumable, fmt.Sprintf("cannot resume %s: it is running; end it first with \"maprun stop %s\"", r.Name, r.Name)
	}
	release, err := e.reserve(ctx, id)
	if err != nil {
		return Plan{}, err
	}
	defer release()
	for told, contested := false, false; ; {
		live := e.session(id)
		if r, err = e.load(ctx, id); err != nil {
			return Plan{}, err
		}
		owned, err := e.store.OwnedElsewhere(ctx, r.Execution)
		if err != nil {
			return Plan{}, err
		}
		// In a bucket, an owner that has just died still holds its lease. Claim finds out.
		mayBeDead := owned && e.inBucket() && !dryRun
		overtaken := r.Redrives != redrives || contested && r.Status != status.Running
		if overtaken || r.Status == status.Running && (live != nil || owned && !mayBeDead) {
			return Plan{}, running
		}
		o, err := plan(r)
		if err != nil {
			return Plan{}, err
		}
		if err := e.checkReopening(ctx, r, o, kind); err != nil {
			return Plan{}, err
		}
		o.attempt.Initiator, o.attempt.RunUser, o.attempt.Revision = userOf(ctx), r.RunUser, o.definition.revision
		o.plan.ExecutionArn, o.plan.Kind, o.plan.RunUser = r.Arn(), o.attempt.Kind, r.RunUser
		if dryRun {
			return o.plan, nil
		}
		o.site.router.Refresh() // warm processes hold the code as it was

		// An owner that remains is still closing the execution's Map Runs.
		switch {
		case live != nil && kind == kindRedrive && !o.rewind && live.site == o.site && !o.definition.SingleInstance:
			if err = live.loop.Do(func() error { return o.apply(live) }); !errors.Is(err, runner.ErrEnded) {
				return o.plan, err
			}
		case live == nil && (!owned || mayBeDead):
			_, err = e.claim(ctx, r, o.workplace, o.apply)
			if errors.Is(err, store.ErrBusy) {
				return Plan{}, alreadyRunning(r, kind)
			}
			if !errors.Is(err, store.ErrOwned) {
				return o.plan, err
			}
			// Someone has claimed it since it was read, but may have died before doing anything.
			if contested = r.Status == status.Running; contested && owned {
				return Plan{}, running
			}
		case !told:
			told = true
			e.options.Notice("waiting for " + r.Name + " to finish closing its Map Runs")
		}
		if err := e.pause(ctx, e.pollInterval()); err != nil {
			return Plan{}, err
		}
	}
}

// checkReopening finds what would keep a planned redrive or resume from running now.
func (e *Engine) checkReopening(ctx context.Context, r *record, o *reopening, kind string) error {
	if o.definition.SingleInstance && r.Status != status.Running {
		others, err := e.store.List(ctx, store.Listing{Machine: r.Machine, Statuses: status.Of(status.Running), Limit: 1})
		if err != nil {
			return err
		}
		if len(others) > 0 {
			return alreadyRunning(r, kind)
		}
	}
	return e.checkTasks(o.definition, o.router, r.Registration != "")
}

func alreadyRunning(r *record, kind string) *Refusal {
	code := CodeNotRedrivable
	if kind == kindResume {
		code = CodeNotResumable
	}
	return refuse(code, "cannot %s %s: another instance is already running, and %s is single-instance; wait for that one to end", kind, r.Name, r.Machine)
}

// apply is the reopening's first step, on the session's loop.
func (o *reopening) apply(s *session) error {
	r, x := s.record, &s.top.X
	o.plan.Date = maprun.Time(s.loop.Time())
	s.Stepped()
	if o.attempt.Kind == kindContinue {
		s.Request = o.request
		return s.recover()
	}
	if o.rewind {
		if err := x.Rewind(); err != nil {
			return err
		}
	}
	o.attempt.Date = o.plan.Date
	r.addAttempt(o.attempt)
	r.Request, s.Request, s.newDefinition = o.request, o.request, o.request.Resume
	details, _ := json.Marshal(o.attempt.Attempt) // text and a date
	s.top.Step(func(t *interp.Turn) {
		if x.Status == status.Running && !o.request.Resume {
			x.ReopenRuns(t, details)
			return
		}
		x.Stop(t, "", "Interrupted, and then resumed.")
		x.Reopen(t, interp.Reopening{Resume: o.request.Resume, Parameters: o.definition.Parameters, Details: details})
	})
	return nil
}
