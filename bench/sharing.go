//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/maprun/maprun/parent"
)

// crowd shares n items among a hundred executions that start together.
func crowd(t *trial) error {
	const executions = 100
	var j mapJob
	e, err := j.open(t)
	if err != nil {
		return err
	}
	if err := writeLines(itemsFile, t.n/executions, plainItem); err != nil {
		return err
	}
	each := func(do func(name string) error) error {
		var g errgroup.Group
		for i := range executions {
			g.Go(func() error { return do(fmt.Sprint(runName, i)) })
		}
		return g.Wait()
	}
	err = t.time(run, t.n, func() error {
		return each(func(name string) error {
			_, err := e.Run(t.ctx, parent.StartRequest{Name: name, Definition: j.definition(itemsFile)})
			return err
		})
	})
	if err != nil {
		return err
	}
	return each(func(name string) error { return j.check(t.ctx, e, name, t.n/executions) })
}

// beside times a ten-item run while a big one keeps their shared function full:
// 16 calls at once, of two milliseconds each.
func beside(t *trial) error {
	var calls atomic.Int64
	busy := make(chan struct{})
	j := mapJob{
		config: `functions: {echo: {processes: 16}}`,
		echo: func(_ context.Context, input json.RawMessage) (json.RawMessage, error) {
			if calls.Add(1) == int64(t.n/10) {
				close(busy)
			}
			time.Sleep(2 * time.Millisecond)
			return input, nil
		},
	}
	e, err := j.open(t)
	if err != nil {
		return err
	}
	const few = "few.jsonl"
	if err := errors.Join(writeLines(itemsFile, t.n, plainItem), writeLines(few, 10, plainItem)); err != nil {
		return err
	}
	var bigErr error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, bigErr = e.Run(t.ctx, parent.StartRequest{Name: runName, Definition: j.definition(itemsFile)})
	}()
	select {
	case <-busy:
	case <-ended:
	}
	err = t.time("small", 1, func() error {
		_, err := e.Run(t.ctx, parent.StartRequest{Name: "small", Definition: j.definition(few)})
		return err
	})
	<-ended
	return errors.Join(err, bigErr, j.check(t.ctx, e, "small", 10), j.check(t.ctx, e, runName, t.n))
}

// look times the ways of reading a finished run, in which 1% of the items failed.
func look(t *trial) error {
	j := failing(100, new(atomic.Bool))
	if err := j.measure(t); err != nil {
		return err
	}
	e, err := j.open(t)
	if err != nil {
		return err
	}
	const calls = 200
	status := func() error {
		for range calls {
			x, err := e.Describe(t.ctx, runName)
			if err != nil {
				return err
			}
			if failed := x.MapRuns[0].ItemCounts.Failed; failed != int64(t.n/100) {
				return fmt.Errorf("status counts %d failures, want %d", failed, t.n/100)
			}
		}
		return nil
	}
	// pages expects one item in every so many.
	pages := func(every int64, req parent.ItemsRequest) func() error {
		return func() error {
			for listed := int64(0); ; {
				page, err := e.Items(t.ctx, req)
				if err != nil {
					return err
				}
				for _, item := range page.Items {
					if listed++; item.Index != listed*every-1 {
						return fmt.Errorf("a page has item %d, want %d", item.Index, listed*every-1)
					}
				}
				if req.From = page.Next; page.Next == 0 && listed*every != int64(t.n) {
					return fmt.Errorf("the pages end after %d items", listed)
				} else if page.Next == 0 {
					return nil
				}
			}
		}
	}
	return errors.Join(
		t.time("status", calls, status),
		t.time("results", t.n, func() error { return j.check(t.ctx, e, runName, t.n) }),
		t.time("pages", t.n, pages(1, parent.ItemsRequest{Name: runName, Limit: 1000})),
		t.time("failed", t.n/100, pages(100, parent.ItemsRequest{Name: runName, Statuses: []parent.Status{parent.Failed}})))
}
