package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sfn"
	"github.com/aws/aws-sdk-go-v2/service/sfn/types"

	"github.com/maprun/maprun/parent"
)

func TestStartIsIdempotentOnlyWhileRunning(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", nil)
	in := &sfn.StartExecutionInput{StateMachineArn: s.create("m", waitLong, ""), Name: new("r1"), Input: new(`{"n":1}`)}
	first, err := s.StartExecution(s.ctx, in)
	must(t, err)
	if time.Since(*first.StartDate).Abs() > time.Minute {
		t.Errorf("it started at %v", first.StartDate)
	}
	again, err := s.StartExecution(s.ctx, in)
	must(t, err)
	same(t, "the repeat", fmt.Sprint(*again.ExecutionArn, again.StartDate), fmt.Sprint(prefix+"execution:m:r1", first.StartDate))
	_, err = s.StartExecution(s.ctx, &sfn.StartExecutionInput{StateMachineArn: in.StateMachineArn, Name: in.Name})
	wantError(t, err, "ExecutionAlreadyExists", "Execution Already Exists: '"+*first.ExecutionArn+"'")

	// Another machine may use the same name.
	_, err = s.StartExecution(s.ctx, &sfn.StartExecutionInput{StateMachineArn: s.create("other", passOnly, ""), Name: in.Name})
	must(t, err)

	for range 2 {
		stopped, err := s.StopExecution(s.ctx, &sfn.StopExecutionInput{ExecutionArn: first.ExecutionArn, Error: new("Enough"), Cause: new("bored")})
		must(t, err)
		x := s.finish(first.ExecutionArn, "ABORTED")
		same(t, "the outcome", fmt.Sprint(*x.Error, *x.Cause, *x.Input, x.StopDate), fmt.Sprint("Enough", "bored", *in.Input, stopped.StopDate))
	}
	_, err = s.StartExecution(s.ctx, in)
	wantError(t, err, "ExecutionAlreadyExists", "r1")

	bare, err := s.DescribeExecution(s.ctx, &sfn.DescribeExecutionInput{ExecutionArn: first.ExecutionArn, IncludedData: "METADATA_ONLY"})
	must(t, err)
	same(t, "without data, the input", bare.Input, nil)
}

func TestStartSyncExecution(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", nil)
	in := &sfn.StartSyncExecutionInput{StateMachineArn: s.create("echo", passOnly, "EXPRESS"), Name: new("same"), Input: new(`{"n":1.50,"t":"<é>"}`)}
	for range 2 {
		out, err := s.StartSyncExecution(s.ctx, in)
		must(t, err)
		same(t, "the outcome", fmt.Sprint(out.Status, *out.Name, *out.Output), "SUCCEEDEDsame"+*in.Input)
		same(t, "an express ARN", strings.HasPrefix(*out.ExecutionArn, prefix+"express:echo:same:"), true)
	}
	out, err := s.StartSyncExecution(s.ctx, &sfn.StartSyncExecutionInput{StateMachineArn: s.create("fail", failOnly, "EXPRESS")})
	must(t, err)
	same(t, "the outcome", fmt.Sprint(out.Status, *out.Error, *out.Cause), "FAILEDOopson purpose")
}

func (s *site) list(in *sfn.ListExecutionsInput) (all []types.ExecutionListItem) {
	s.t.Helper()
	in.MaxResults = 2
	for pages := sfn.NewListExecutionsPaginator(s, in); pages.HasMorePages(); {
		page, err := pages.NextPage(s.ctx)
		must(s.t, err)
		all = append(all, page.Executions...)
	}
	return all
}

func TestListExecutionsPagesNewestFirst(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", nil)
	machine := s.create("m", waitLong, "")
	s.start(s.create("other", waitLong, ""), "{}")
	var started []*string
	for range 5 {
		started = append(started, s.start(machine, "{}"))
	}
	_, err := s.StopExecution(s.ctx, &sfn.StopExecutionInput{ExecutionArn: started[1]})
	must(t, err)

	all := s.list(&sfn.ListExecutionsInput{StateMachineArn: machine})
	same(t, "the number listed", len(all), 5)
	same(t, "newest first, by stop date where there is one", slices.IsSortedFunc(all, func(a, b types.ExecutionListItem) int {
		return cmp.Or(b.StopDate, b.StartDate).Compare(*cmp.Or(a.StopDate, a.StartDate))
	}), true)
	same(t, "the number running", len(s.list(&sfn.ListExecutionsInput{StateMachineArn: machine, StatusFilter: "RUNNING"})), 4)
	same(t, "the aborted one", *s.list(&sfn.ListExecutionsInput{StateMachineArn: machine, StatusFilter: "ABORTED"})[0].ExecutionArn, *started[1])
}

func TestHistoryHasAWSsDetails(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", new(flaky).functions())
	definition := oneTask("arn:aws:states:::lambda:invoke",
		`"Parameters":{"FunctionName":"work","Payload.$":"$"},"OutputPath":"$.Payload","Assign":{"kept":[1]},"TimeoutSeconds":9,`)
	execution := s.start(s.create("m", definition, ""), `{"n":1}`)
	s.finish(execution, "SUCCEEDED")

	events, names := s.events(&sfn.GetExecutionHistoryInput{ExecutionArn: execution, MaxResults: 3})
	if names != "ExecutionStarted TaskStateEntered TaskScheduled TaskStarted TaskSucceeded TaskStateExited ExecutionSucceeded" {
		t.Fatal(names)
	}
	scheduled, exited := events[2].TaskScheduledEventDetails, events[5].StateExitedEventDetails
	same(t, "the role", *events[0].ExecutionStartedEventDetails.RoleArn, role)
	same(t, "the entry", *events[1].StateEnteredEventDetails.Name+*events[1].StateEnteredEventDetails.Input, `T{"n":1}`)
	same(t, "the call", fmt.Sprint(*scheduled.ResourceType, *scheduled.Resource, *scheduled.TimeoutInSeconds), "lambdainvoke9")
	same(t, "the parameters", *scheduled.Parameters, `{"FunctionName":"work","Payload":{"n":1}}`)
	same(t, "the resource", *events[4].TaskSucceededEventDetails.Resource, "invoke")
	same(t, "the exit", *exited.Output+exited.AssignedVariables["kept"], `{"n":1}[1]`)
	same(t, "the links", fmt.Sprint(events[1].PreviousEventId, events[6].PreviousEventId, events[6].Id), "0 6 7")

	events, _ = s.events(&sfn.GetExecutionHistoryInput{ExecutionArn: execution, MaxResults: 2, ReverseOrder: true, IncludeExecutionData: new(false)})
	same(t, "in reverse, the ends", fmt.Sprint(len(events), events[0].Id, events[len(events)-1].Id), "7 7 1")
	same(t, "without data, the output", events[0].ExecutionSucceededEventDetails.Output, nil)
}

func TestLargePayloadsShortenHistoryPages(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", nil)
	execution := s.start(s.create("m", passOnly, ""), `"`+strings.Repeat("a", maxPageBytes/2)+`"`)
	s.finish(execution, "SUCCEEDED")
	for reverse, want := range map[bool]string{false: "2 3", true: "2 2"} {
		page, err := s.server.history(s.ctx, parent.HistoryRequest{Name: *execution, Reverse: reverse})
		must(t, err)
		same(t, "the page's length and the next event", fmt.Sprint(len(page.Events), page.Next), want)
	}
}

func TestRedriveOfAMapRun(t *testing.T) {
	t.Parallel()
	for _, childType := range []string{standard, express} {
		t.Run(childType, func(t *testing.T) {
			t.Parallel()
			var work flaky
			s := newSite(t, "", work.functions())
			machine := s.create("m", mapOver(childType), "")
			execution := s.start(machine, `[1,2,"bad",4,5]`)
			same(t, "the redrive status", s.finish(execution, "FAILED").RedriveStatus, "REDRIVABLE")
			runs, err := s.ListMapRuns(s.ctx, &sfn.ListMapRunsInput{ExecutionArn: execution})
			must(t, err)
			same(t, "the children's machine", *runs.MapRuns[0].StateMachineArn, *machine+"/Each")
			run := runs.MapRuns[0].MapRunArn
			counts := func() string {
				r, err := s.DescribeMapRun(s.ctx, &sfn.DescribeMapRunInput{MapRunArn: run})
				must(t, err)
				c := r.ItemCounts
				return fmt.Sprintln(r.Status, *r.RedriveCount, c.Succeeded, c.Failed, c.Pending, *c.PendingRedrive, *c.FailuresNotRedrivable, c.Total)
			}
			same(t, "the run", counts(), "FAILED 0 2 1 2 0 0 5\n")
			same(t, "the number of started children", len(s.list(&sfn.ListExecutionsInput{MapRunArn: run})), 3)

			failed := s.list(&sfn.ListExecutionsInput{MapRunArn: run, StatusFilter: "FAILED"})[0]
			child, err := s.DescribeExecution(s.ctx, &sfn.DescribeExecutionInput{ExecutionArn: failed.ExecutionArn})
			must(t, err)
			same(t, "the failed child", fmt.Sprint(*child.Input, child.RedriveStatus, *child.MapRunArn, *child.Name), `"bad"REDRIVABLE_BY_MAP_RUN`+*run+*failed.Name)
			processor, err := s.DescribeStateMachineForExecution(s.ctx, &sfn.DescribeStateMachineForExecutionInput{ExecutionArn: failed.ExecutionArn})
			must(t, err)
			same(t, "its label and run", *processor.Label+*processor.MapRunArn, "Each"+*run)

			ask := &sfn.RedriveExecutionInput{ExecutionArn: execution, ClientToken: new("once")}
			first, err := s.RedriveExecution(s.ctx, ask)
			must(t, err)
			s.finish(execution, "SUCCEEDED")
			again, err := s.RedriveExecution(s.ctx, ask)
			must(t, err)
			x := s.finish(execution, "SUCCEEDED")
			same(t, "the repeated token's date", *again.RedriveDate, *first.RedriveDate)
			same(t, "the outcome", fmt.Sprint(*x.Output, *x.RedriveCount, x.RedriveDate), fmt.Sprint(`[1,2,"bad",4,5]`, 1, first.RedriveDate))
			same(t, "the run", counts(), "SUCCEEDED 1 5 0 0 0 0 5\n")
			same(t, "the calls", fmt.Sprint(work.calls), `map["bad":2 1:1 2:1 4:1 5:1]`)
			_, err = s.RedriveExecution(s.ctx, &sfn.RedriveExecutionInput{ExecutionArn: execution})
			wantError(t, err, "ExecutionNotRedrivable", "Execution "+*execution+" invalid for redrive as: Execution is SUCCEEDED and cannot be redriven")

			redriven := s.list(&sfn.ListExecutionsInput{MapRunArn: run, RedriveFilter: "REDRIVEN"})
			same(t, "the redriven", fmt.Sprint(len(redriven), *redriven[0].RedriveCount, *redriven[0].ItemCount), "1 1 1")
			same(t, "the number not redriven", len(s.list(&sfn.ListExecutionsInput{MapRunArn: run, RedriveFilter: "NOT_REDRIVEN"})), 4)
			same(t, "the number under the machine", len(s.list(&sfn.ListExecutionsInput{StateMachineArn: machine})), 1)

			events, names := s.events(&sfn.GetExecutionHistoryInput{ExecutionArn: execution})
			if names != "ExecutionStarted MapStateEntered MapStateStarted MapRunStarted MapRunFailed MapStateFailed ExecutionFailed "+
				"ExecutionRedriven MapRunRedriven MapRunSucceeded MapStateSucceeded MapStateExited ExecutionSucceeded" {
				t.Fatal(names)
			}
			details := events[8].MapRunRedrivenEventDetails
			same(t, "the redrive's events", fmt.Sprint(*events[7].ExecutionRedrivenEventDetails.RedriveCount, *details.MapRunArn, *details.RedriveCount), "1"+*run+"1")
		})
	}
}

func TestUpdateMapRunRaisesConcurrency(t *testing.T) {
	t.Parallel()
	entered, release := make(chan bool, 3), make(chan bool)
	s := newSite(t, "", map[string]parent.Func{"work": func(ctx context.Context, in json.RawMessage) (json.RawMessage, error) {
		entered <- true
		select {
		case <-release:
		case <-ctx.Done():
		}
		return in, nil
	}})
	execution := s.start(s.create("m", mapOver(standard), ""), `[1,2,3]`)
	receive(s, entered)
	runs, err := s.ListMapRuns(s.ctx, &sfn.ListMapRunsInput{ExecutionArn: execution})
	must(t, err)
	run := runs.MapRuns[0].MapRunArn
	_, err = s.UpdateMapRun(s.ctx, &sfn.UpdateMapRunInput{MapRunArn: run, MaxConcurrency: aws.Int32(3), ToleratedFailurePercentage: aws.Float32(12.5)})
	must(t, err)
	receive(s, entered)
	receive(s, entered)
	r, err := s.DescribeMapRun(s.ctx, &sfn.DescribeMapRunInput{MapRunArn: run})
	must(t, err)
	same(t, "the run", fmt.Sprint(r.MaxConcurrency, r.ToleratedFailurePercentage, r.ExecutionCounts.Running), "3 12.5 3")
	close(release)
	s.finish(execution, "SUCCEEDED")
}

func receive[T any](s *site, from <-chan T) (value T) {
	s.t.Helper()
	select {
	case value = <-from:
	case <-s.ctx.Done():
		s.t.Fatal("nothing came")
	}
	return value
}

func TestActivities(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", nil)
	created, err := s.CreateActivity(s.ctx, &sfn.CreateActivityInput{Name: new("approve")})
	must(t, err)
	activity := created.ActivityArn
	listed, err := s.ListActivities(s.ctx, &sfn.ListActivitiesInput{})
	must(t, err)
	same(t, "the listed activity", *listed.Activities[0].ActivityArn, prefix+"activity:approve")
	take := func() *sfn.GetActivityTaskOutput {
		task, err := s.GetActivityTask(s.ctx, &sfn.GetActivityTaskInput{ActivityArn: activity, WorkerName: new("w1")})
		must(t, err)
		return task
	}

	execution := s.start(s.create("m", oneTask(*activity, `"HeartbeatSeconds":60,"Retry":[{"ErrorEquals":["Busy"],"IntervalSeconds":1}],`), ""), `{"n":1}`)
	first := take()
	same(t, "the input", *first.Input, `{"n":1}`)
	_, err = s.SendTaskFailure(s.ctx, &sfn.SendTaskFailureInput{TaskToken: first.TaskToken, Error: new("Busy"), Cause: new("later")})
	must(t, err)
	second := take()
	_, err = s.SendTaskSuccess(s.ctx, &sfn.SendTaskSuccessInput{TaskToken: first.TaskToken, Output: new("1")})
	wantError(t, err, "TaskTimedOut", "")
	_, err = s.SendTaskHeartbeat(s.ctx, &sfn.SendTaskHeartbeatInput{TaskToken: second.TaskToken})
	must(t, err)
	_, err = s.SendTaskSuccess(s.ctx, &sfn.SendTaskSuccessInput{TaskToken: second.TaskToken, Output: new("{")})
	wantError(t, err, "InvalidOutput", "")
	_, err = s.SendTaskSuccess(s.ctx, &sfn.SendTaskSuccessInput{TaskToken: second.TaskToken, Output: new("2")})
	must(t, err)
	same(t, "the output", *s.finish(execution, "SUCCEEDED").Output, "2")
	events, names := s.events(&sfn.GetExecutionHistoryInput{ExecutionArn: execution})
	if names != "ExecutionStarted TaskStateEntered ActivityScheduled ActivityStarted ActivityFailed "+
		"ActivityScheduled ActivityStarted ActivitySucceeded TaskStateExited ExecutionSucceeded" {
		t.Fatal(names)
	}
	same(t, "the details", fmt.Sprint(*events[2].ActivityScheduledEventDetails.HeartbeatInSeconds,
		*events[3].ActivityStartedEventDetails.WorkerName, *events[4].ActivityFailedEventDetails.Cause), "60w1later")

	_, err = s.DeleteActivity(s.ctx, &sfn.DeleteActivityInput{ActivityArn: activity})
	must(t, err)
	_, err = s.DescribeActivity(s.ctx, &sfn.DescribeActivityInput{ActivityArn: activity})
	wantError(t, err, "ActivityDoesNotExist", *activity)
}

// callback is a task that hands its token to the function "tell".
func callback(fields string) string {
	return oneTask("arn:aws:states:::lambda:invoke.waitForTaskToken", fields+`"Parameters":{"FunctionName":"tell","Payload":{"Token.$":"$$.Task.Token"}},`)
}

func teller() (map[string]parent.Func, chan *string) {
	tokens := make(chan *string, 10)
	return map[string]parent.Func{"tell": func(_ context.Context, in json.RawMessage) (json.RawMessage, error) {
		var payload struct{ Token string }
		err := json.Unmarshal(in, &payload)
		tokens <- &payload.Token
		return json.RawMessage("null"), err
	}}, tokens
}

func TestHeartbeatsKeepATokenAlive(t *testing.T) {
	t.Parallel()
	functions, tokens := teller()
	s := newSite(t, "", functions)
	execution := s.start(s.create("m", callback(`"HeartbeatSeconds":2,`), ""), "{}")
	beat := &sfn.SendTaskHeartbeatInput{TaskToken: receive(s, tokens)}
	ticks := time.NewTicker(100 * time.Millisecond)
	defer ticks.Stop()
	for range 25 {
		<-ticks.C
		_, err := s.SendTaskHeartbeat(s.ctx, beat)
		must(t, err)
	}
	same(t, "the error once they stop", *s.finish(execution, "FAILED").Error, "States.Timeout")
	_, err := s.SendTaskHeartbeat(s.ctx, beat)
	wantError(t, err, "TaskTimedOut", "")
	same(t, "the token in the log", strings.Contains(s.log.String(), *beat.TaskToken), false)
}

func TestSyncCallsOfWorkflows(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", nil)
	calling := func(name, suffix string, callee *string) *string {
		return s.start(s.create(name, oneTask("arn:aws:states:::states:startExecution"+suffix,
			`"Parameters":{"StateMachineArn":"`+*callee+`","Input":{"n":1}},"OutputPath":"$.Output",`), ""), "{}")
	}
	echo := s.create("echo", passOnly, "")
	same(t, "the output of .sync", *s.finish(calling("a", ".sync", echo), "SUCCEEDED").Output, `"{\"n\":1}"`)
	same(t, "the output of .sync:2", *s.finish(calling("b", ".sync:2", echo), "SUCCEEDED").Output, `{"n":1}`)
	same(t, "the number called", len(s.list(&sfn.ListExecutionsInput{StateMachineArn: echo})), 2)
	x := s.finish(calling("c", ".sync:2", s.create("fail", failOnly, "")), "FAILED")
	same(t, "the error", *x.Error, "States.TaskFailed")
	same(t, "the callee's error in the cause", strings.Contains(*x.Cause, `"Error":"Oops"`), true)
}

func TestARestartContinuesExecutions(t *testing.T) {
	t.Parallel()
	functions, tokens := teller()
	var calls atomic.Int64
	stuck := make(chan bool, 1)
	functions["work"] = func(ctx context.Context, in json.RawMessage) (json.RawMessage, error) {
		if calls.Add(1) == 2 {
			stuck <- true
			<-ctx.Done()
		}
		return in, ctx.Err()
	}
	s := newSite(t, "", functions)
	waiting := s.start(s.create("callback", callback(""), ""), "{}")
	mapping := s.start(s.create("map", mapOver(standard), ""), "[1,2,3]")
	token := receive(s, tokens)
	receive(s, stuck)
	s.stop()

	s.open()
	_, err := s.SendTaskSuccess(s.ctx, &sfn.SendTaskSuccessInput{TaskToken: token, Output: new(`"late"`)})
	must(t, err)
	same(t, "the callback's output", *s.finish(waiting, "SUCCEEDED").Output, `"late"`)
	x := s.finish(mapping, "SUCCEEDED")
	same(t, "the map's output, redrives and calls", fmt.Sprint(*x.Output, *x.RedriveCount, calls.Load()), "[1,2,3]0 4")
}

func TestAnUnmodifiedLambdaHandler(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	must(t, err)
	s := newSite(t, fmt.Sprintf("functions: {double: {command: [%q], mode: lambda}}", self), nil)
	machine := s.create("m", oneTask(function("double"), ""), "")
	same(t, "the output", *s.finish(s.start(machine, `{"N":4}`), "SUCCEEDED").Output, `"double 8"`)
	x := s.finish(s.start(machine, `{"N":10}`), "FAILED")
	same(t, "the error", *x.Error, "tooBig")
	same(t, "the message in the cause", strings.Contains(*x.Cause, "10 is too big"), true)
}
