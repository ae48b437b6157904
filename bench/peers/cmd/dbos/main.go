// Command dbos runs one queued DBOS workflow, with one step, per item.
package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/maprun/maprun/bench/peers/internal/bench"
)

const enqueueBatch = 500

func main() {
	job := bench.Parse()
	ctx := context.Background()
	pool := bench.Must(pgxpool.New(ctx, job.Addr))
	app := bench.Must(dbos.NewContext(ctx, dbos.Config{
		AppName:     "peers",
		DatabaseURL: job.Addr,
		Logger:      slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}))
	var running sync.WaitGroup
	running.Add(job.N)
	dbos.RegisterWorkflow(app, func(c dbos.Context, in bench.Item) (bench.Item, error) {
		defer running.Done()
		return dbos.RunAsStep(c, func(context.Context) (bench.Item, error) { return in, nil })
	}, dbos.WithWorkflowName("item"))
	bench.Must(dbos.RegisterQueue(app, "items",
		dbos.WithWorkerConcurrency(bench.Concurrency),
		dbos.WithQueueBasePollingInterval(10*time.Millisecond)))
	bench.Check(dbos.Launch(app))
	defer func() { _ = dbos.Shutdown(app, 5*time.Second) }()

	job.Run(func() error {
		for first := 0; first < job.N; first += enqueueBatch {
			err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
				for i := first; i < min(first+enqueueBatch, job.N); i++ {
					_, err := dbos.Enqueue[bench.Item](app, "items", "item", bench.Item{ID: i}, dbos.WithEnqueueTransaction(tx))
					if err != nil {
						return err
					}
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
		// Poll only for the last commits, so that polling does not slow the run.
		running.Wait()
		for ; ; time.Sleep(10 * time.Millisecond) {
			var open bool
			err := pool.QueryRow(ctx, `SELECT EXISTS (SELECT FROM dbos.workflow_status
				WHERE status IN ('ENQUEUED', 'PENDING'))`).Scan(&open)
			if err != nil || !open {
				return err
			}
		}
	}, func() ([]bench.Item, error) {
		done, err := dbos.ListWorkflows(app, dbos.WithFilterStatus(dbos.WorkflowStatusSuccess), dbos.WithFilterLoadOutput(true))
		if err != nil {
			return nil, err
		}
		items := make([]bench.Item, len(done))
		for i, w := range done {
			output, _ := w.Output.(string)
			if err := json.Unmarshal([]byte(output), &items[i]); err != nil {
				return nil, err
			}
		}
		return items, nil
	})
}
