//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
)

// starters is well short of the 1,000 workflows that DBOS may have in flight.
const starters, pollers = 256, 64

// An apiClient speaks just enough of the Step Functions protocol. The AWS SDK
// would take more of the shared cores than the server does.
type apiClient struct {
	url     string
	server  int // its process
	machine string
	http    http.Client
}

type reply struct {
	StateMachineArn, ExecutionArn, Status, Output string
	TaskToken, Input                              string
	Executions                                    []struct{}
}

func (c *apiClient) call(ctx context.Context, action string, fields map[string]string) (out reply, err error) {
	body, err := json.Marshal(fields)
	if err != nil {
		return out, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	req.Header.Set("Content-Type", "application/x-amz-json-1.0")
	req.Header.Set("X-Amz-Target", "AWSStepFunctions."+action)
	response, err := c.http.Do(req)
	if err != nil {
		return out, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return out, err
	}
	if response.StatusCode != http.StatusOK {
		return out, fmt.Errorf("%s: %s", action, body)
	}
	err = json.Unmarshal(body, &out)
	return out, err
}

// serve starts a server with one machine, whose first state is Do.
func serve(t *trial, states string) (*apiClient, error) {
	if err := os.WriteFile("maprun.yaml", []byte(`functions: {echo: {command: [cat], mode: lines}}`), 0o600); err != nil {
		return nil, err
	}
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	c := &apiClient{url: "http://" + address + "/", http: http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: starters}}}
	if c.server, err = t.background(answers(c.url+"healthz"), t.maprun(), "serve", "--listen", address); err != nil {
		return nil, err
	}
	if _, err := c.call(t.ctx, "CreateActivity", map[string]string{"name": "work"}); err != nil {
		return nil, err
	}
	created, err := c.call(t.ctx, "CreateStateMachine", map[string]string{
		"name": runName, "roleArn": "arn:aws:iam::123456789012:role/unused", "definition": `{"StartAt":"Do","States":{` + states + `}}`,
	})
	c.machine = created.StateMachineArn
	return c, err
}

func (c *apiClient) start(ctx context.Context, input string) (arn string, err error) {
	started, err := c.call(ctx, "StartExecution", map[string]string{"stateMachineArn": c.machine, "input": input})
	return started.ExecutionArn, err
}

// settle waits until no execution is running.
func (c *apiClient) settle(ctx context.Context) error {
	for ; ; time.Sleep(10 * time.Millisecond) {
		running, err := c.call(ctx, "ListExecutions", map[string]string{"stateMachineArn": c.machine, "statusFilter": "RUNNING"})
		if err != nil || len(running.Executions) == 0 {
			return err
		}
	}
}

func (c *apiClient) check(ctx context.Context, arn, want string) error {
	x, err := c.call(ctx, "DescribeExecution", map[string]string{"executionArn": arn})
	if err == nil && (x.Status != "SUCCEEDED" || x.Output != want) {
		return fmt.Errorf("%s is %s with %.200q; want %.200q", arn, x.Status, x.Output, want)
	}
	return err
}

// spreadOver calls do for 0 to n-1, from so many goroutines.
func spreadOver(ctx context.Context, clients, n int, do func(ctx context.Context, i int) error) error {
	g, ctx := errgroup.WithContext(ctx)
	for client := range clients {
		g.Go(func() (err error) {
			for i := client; i < n && err == nil; i += clients {
				err = do(ctx, i)
			}
			return err
		})
	}
	return g.Wait()
}

// smallExecutions starts a one-task execution for each item.
func smallExecutions(t *trial) error {
	c, err := serve(t, oneTask(function+"echo"))
	if err != nil {
		return err
	}
	arns := make([]string, t.n)
	err = t.time(run, t.n, func() error {
		err := spreadOver(t.ctx, starters, t.n, func(ctx context.Context, i int) (err error) {
			arns[i], err = c.start(ctx, plainItem(i))
			return err
		})
		return errors.Join(err, c.settle(t.ctx))
	})
	if err != nil {
		return err
	}
	t.phases[run].PeakMiB = peakMiB(c.server)
	return spreadOver(t.ctx, pollers, t.n, func(ctx context.Context, i int) error { return c.check(ctx, arns[i], plainItem(i)) })
}

// activities has pollers serve the tasks of a Distributed Map.
func activities(t *trial) error {
	const activity = "arn:aws:states:us-east-1:123456789012:activity:work"
	c, err := serve(t, `"Do":{"Type":"Map","End":true,"ItemProcessor":{"ProcessorConfig":{"Mode":"DISTRIBUTED","ExecutionType":"STANDARD"},
		"StartAt":"Work","States":{"Work":{"Type":"Task","Resource":"`+activity+`","End":true}}}}`)
	if err != nil {
		return err
	}
	items := array(t.n, plainItem)
	var arn string
	err = t.time(run, t.n, func() error {
		if arn, err = c.start(t.ctx, items); err != nil {
			return err
		}
		err := spreadOver(t.ctx, pollers, t.n, func(ctx context.Context, _ int) error {
			task, err := c.call(ctx, "GetActivityTask", map[string]string{"activityArn": activity})
			if err == nil {
				_, err = c.call(ctx, "SendTaskSuccess", map[string]string{"taskToken": task.TaskToken, "output": task.Input})
			}
			return err
		})
		if err != nil {
			return err
		}
		return c.settle(t.ctx)
	})
	if err != nil {
		return err
	}
	t.phases[run].PeakMiB = peakMiB(c.server)
	return c.check(t.ctx, arn, items)
}
