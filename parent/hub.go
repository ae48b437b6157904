package parent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/maprun/maprun/internal/rawjson"
	"github.com/maprun/maprun/internal/status"
	"github.com/maprun/maprun/internal/task"
)

// hubArgs are the parameters of a hub: workflows to wait for, or outside jobs to poll.
type hubArgs struct {
	ExecutionArns   []string
	Jobs            []json.RawMessage
	StatusFunction  string
	IntervalSeconds float64
}

const (
	defaultHubInterval = 5 * time.Second
	hubPollers         = 16
)

// hub waits until everything it names has ended, and fails if anything failed. Its
// result lists the workflows' descriptions, then the jobs' last reports.
func (l link) hub(ctx context.Context, t *task.Task, functions task.Runner) ([]byte, error) {
	var args hubArgs
	if err := decodeArgs(t.Input, &args); err != nil {
		return nil, err
	}
	if args.ExecutionArns == nil && args.Jobs == nil || (args.Jobs == nil) != (args.StatusFunction == "") || args.IntervalSeconds < 0 {
		return nil, &task.Error{Name: "States.Runtime", Cause: "A hub takes ExecutionArns, or Jobs with a StatusFunction and an optional IntervalSeconds."}
	}
	results, failed, err := l.awaitWorkflows(ctx, args.ExecutionArns)
	if err != nil {
		return nil, err
	}
	reports, failedJobs, err := l.awaitJobs(ctx, args, t, functions)
	if err != nil {
		return nil, err
	}
	results, failed = append(results, reports...), append(failed, failedJobs...)
	if len(failed) > 0 {
		return nil, &task.Error{Name: "States.TaskFailed", Cause: fmt.Sprintf("%d of %d did not succeed: %s",
			len(failed), len(results), strings.Join(failed[:min(len(failed), 20)], "; "))}
	}
	return fmt.Appendf(nil, "[%s]", bytes.Join(results, []byte(","))), nil
}

func (l link) awaitWorkflows(ctx context.Context, arns []string) (results [][]byte, failed []string, err error) {
	e := l.engine
	// All are resumed before any is awaited, so that they run side by side.
	children := make([]*record, len(arns))
	for i, name := range arns {
		r, err := e.resolveTop(WithUser(ctx, l.self.RunUser), name, "wait for")
		if err != nil {
			return nil, nil, err
		}
		if r.ID == l.self.ID {
			return nil, nil, &task.Error{Name: "States.Runtime", Cause: "A hub cannot wait for its own execution."}
		}
		if children[i], err = l.revive(ctx, r); err != nil {
			return nil, nil, err
		}
	}
	for _, r := range children {
		if r, err = e.outcome(ctx, r); err != nil {
			return nil, nil, err
		}
		description, err := e.describeCalled(r, true)
		if err != nil {
			return nil, nil, err
		}
		if results = append(results, description); r.Status != status.Succeeded {
			failed = append(failed, r.Arn()+" is "+r.Status.String())
		}
	}
	return results, failed, nil
}

// awaitJobs asks the status function about each job until none is running. It
// submits nothing, so a job that is still failed fails the hub again.
func (l link) awaitJobs(ctx context.Context, args hubArgs, t *task.Task, functions task.Runner) (reports [][]byte, failed []string, err error) {
	reports = make([][]byte, len(args.Jobs))
	ends := make([]string, len(args.Jobs))
	for running := len(args.Jobs); running > 0; {
		g, round := errgroup.WithContext(ctx)
		g.SetLimit(hubPollers)
		for i, job := range args.Jobs {
			if ends[i] == "" {
				g.Go(func() (err error) {
					reports[i], ends[i], err = pollJob(round, job, args.StatusFunction, *t, functions)
					return err
				})
			}
		}
		if err := g.Wait(); err != nil {
			return nil, nil, err
		}
		running, failed = 0, nil
		for i, end := range ends {
			if end == "" {
				running++
			} else if end != "SUCCEEDED" {
				failed = append(failed, fmt.Sprintf("job %s is %s", args.Jobs[i], end))
			}
		}
		if running > 0 {
			if err := l.engine.pause(ctx, cmp.Or(time.Duration(args.IntervalSeconds*float64(time.Second)), defaultHubInterval)); err != nil {
				return nil, nil, err
			}
		}
	}
	return reports, failed, nil
}

// pollJob returns the function's report on a job, and the job's status if it has ended.
func pollJob(ctx context.Context, job []byte, function string, t task.Task, functions task.Runner) (report []byte, end string, err error) {
	t.Resource, t.Timeout, t.Input = "arn:aws:lambda:us-east-1:123456789012:function:"+function, 0, fmt.Appendf(nil, `{"id":%s}`, job)
	result := functions.Run(ctx, &t)
	if result.Unstarted {
		return nil, "", ErrInterrupted
	}
	if result.Error != "" {
		return nil, "", &task.Error{Name: result.Error, Cause: result.Cause}
	}
	word, ok := rawjson.String(result.Output)
	if !ok {
		word, _ = rawjson.String(rawjson.Member(result.Output, "status"))
	}
	switch s, known := status.Parse(strings.ToUpper(word)); {
	case !known:
		return nil, "", &task.Error{Name: "States.Runtime", Cause: fmt.Sprintf(
			`The status function gave %.200s for job %s; it must give {"status": "RUNNING"}, "SUCCEEDED" or "FAILED".`, result.Output, job)}
	case s == status.Succeeded || s.Unsuccessful():
		end = s.String()
	}
	return result.Output, end, nil
}

func quote(text string) []byte { return rawjson.AppendString(nil, text) }

// marshal leaves payloads as they are, which json.Marshal does not.
func marshal(v any) ([]byte, error) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSpace(b.Bytes()), err
}
