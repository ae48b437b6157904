// Command temporal runs a parent workflow that starts, per item, either a child
// workflow with one activity or the activity alone.
package main

import (
	"context"
	"log/slog"
	"os"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/maprun/maprun/bench/peers/internal/bench"
)

const (
	queue = "items"
	// window is the number of items in flight. It measures faster than bench.Concurrency.
	window = 100
)

func echo(_ context.Context, in bench.Item) (bench.Item, error) { return in, nil }

func startEcho(ctx workflow.Context, in bench.Item) workflow.Future {
	return workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, time.Minute), echo, in)
}

func child(ctx workflow.Context, in bench.Item) (out bench.Item, err error) {
	err = startEcho(ctx, in).Get(ctx, &out)
	return out, err
}

func parent(ctx workflow.Context, n int, children bool) ([]bench.Item, error) {
	results := make([]bench.Item, n)
	selector := workflow.NewSelector(ctx)
	var err error
	for started, done := 0, 0; done < n && err == nil; done++ {
		for ; started < min(n, done+window); started++ {
			in := bench.Item{ID: started}
			var f workflow.Future
			if children {
				f = workflow.ExecuteChildWorkflow(ctx, child, in)
			} else {
				f = startEcho(ctx, in)
			}
			selector.AddFuture(f, func(f workflow.Future) { err = f.Get(ctx, &results[in.ID]) })
		}
		selector.Select(ctx)
	}
	return results, err
}

func main() {
	job := bench.Parse()
	ctx := context.Background()
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	c := bench.Must(client.Dial(client.Options{HostPort: job.Addr, Logger: log.NewStructuredLogger(logger)}))
	defer c.Close()

	w := worker.New(c, queue, worker.Options{
		MaxConcurrentActivityExecutionSize: bench.Concurrency,
		MaxConcurrentActivityTaskPollers:   16,
		MaxConcurrentWorkflowTaskPollers:   16,
	})
	w.RegisterWorkflow(parent)
	w.RegisterWorkflow(child)
	w.RegisterActivity(echo)
	bench.Check(w.Start())
	defer w.Stop()

	var run client.WorkflowRun
	job.Run(func() (err error) {
		options := client.StartWorkflowOptions{TaskQueue: queue, WorkflowTaskTimeout: time.Minute}
		if run, err = c.ExecuteWorkflow(ctx, options, parent, job.N, job.Peer == "temporal-child"); err != nil {
			return err
		}
		return run.Get(ctx, nil)
	}, func() (items []bench.Item, err error) {
		err = run.Get(ctx, &items)
		return items, err
	})
}
