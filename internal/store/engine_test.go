package store_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/maprun/maprun/internal/blob/blobtest"
	"github.com/maprun/maprun/parent"
)

const definition = `{"StartAt": "Map", "States": {"Map": {"Type": "Map", "End": true, "ToleratedFailureCount": 19,
	"ItemProcessor": {"ProcessorConfig": {"Mode": "DISTRIBUTED", "ExecutionType": "STANDARD"}, "StartAt": "Work",
		"States": {"Work": {"Type": "Task", "Resource": "arn:aws:lambda:us-east-1:123456789012:function:work", "End": true}}}}}}`

func TestARunMovesBetweenMachines(t *testing.T) {
	const items = 2000
	proxy := blobtest.NewProxy(t, blobtest.NewServer(t, "jobs").URL)
	blobtest.Setenv(t, proxy.URL)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	machine := func(broken bool) *parent.Engine {
		home := t.TempDir()
		for _, name := range []string{"HOME", "XDG_CACHE_HOME", "LocalAppData"} {
			t.Setenv(name, home)
		}
		engine, err := parent.Open(t.Context(), parent.Options{State: "s3://jobs/state", Functions: map[string]parent.Func{
			"work": func(_ context.Context, input json.RawMessage) (json.RawMessage, error) {
				if broken && strings.HasSuffix(string(input), "99") {
					return nil, errors.New("unlucky")
				}
				return input, nil
			}}})
		must(err)
		t.Cleanup(func() { must(engine.Close()) })
		return engine
	}
	numbers := make([]int, items)
	for i := range numbers {
		numbers[i] = i
	}
	input, err := json.Marshal(numbers)
	must(err)

	e, err := machine(true).Run(t.Context(), parent.StartRequest{Definition: []byte(definition), Name: "job", Input: input})
	if must(err); e.Status != parent.Failed {
		t.Fatalf("the first attempt is %s", e.Status)
	}
	if n := len(proxy.Requests()); n > items/10 {
		t.Errorf("%d items took %d requests", items, n)
	}
	failures, err := machine(false).Failures(t.Context(), "job")
	if must(err); !strings.Contains(fmt.Sprint(failures), "unlucky") {
		t.Errorf("the failures are %+v", failures)
	}

	second := machine(false)
	_, err = second.Redrive(t.Context(), parent.RedriveRequest{Name: "job"})
	must(err)
	_, err = second.Wait(t.Context(), "job")
	must(err)

	third := machine(false)
	run, err := third.DescribeMapRun(t.Context(), e.MapRuns[0].MapRunArn)
	if must(err); run.ItemCounts.Succeeded != items {
		t.Errorf("the Map Run's counts are %+v", run.ItemCounts)
	}
	e, err = third.Describe(t.Context(), "job")
	if must(err); e.Status != parent.Succeeded || string(e.Output) != string(input) {
		t.Errorf("after a redrive it is %s, with the output %.80s", e.Status, e.Output)
	}
}
