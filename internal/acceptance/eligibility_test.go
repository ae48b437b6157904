package acceptance

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sfn"
	"github.com/aws/aws-sdk-go-v2/service/sfn/types"

	"github.com/maprun/maprun/parent"
)

var alwaysFails = steps("F: Type: Fail, Error: Oops")

// redriveStatus is the status, with any reason after it.
func (s *site) redriveStatus(x string) string {
	s.t.Helper()
	d := s.describe(x)
	return strings.TrimSpace(string(d.RedriveStatus) + " " + aws.ToString(d.RedriveStatusReason))
}

func (s *site) notRedrivable(x, reason string) {
	s.t.Helper()
	same(s.t, "the redrive status", s.redriveStatus(x), "NOT_REDRIVABLE "+reason)
	s.refusesRedrive(x, reason)
}

func TestRunningAndSucceededExecutionsAreNotRedrivable(t *testing.T) {
	s := newSite(t, "")
	s.hold("a")
	x := s.begin(steps("A: "+call("a")), "1")
	s.notRedrivable(x, "Execution is RUNNING and cannot be redriven")
	s.release()
	s.ends(x, parent.Succeeded)
	s.notRedrivable(x, "Execution is SUCCEEDED and cannot be redriven")
}

func TestRedriveWindowRunsFromTheLatestClose(t *testing.T) {
	t.Parallel()
	for config, window := range map[string]time.Duration{"": 14 * day, "limits: {redriveWindow: 2d}": 2 * day} {
		t.Run(window.String(), func(t *testing.T) {
			s := newSite(t, config)
			x := s.failed(alwaysFails, "1")
			for range 2 {
				s.pass(window - time.Hour)
				s.redrive(x, parent.Failed)
			}
			s.pass(window + time.Second)
			s.notRedrivable(x, "Execution redrivable period exceeded")
		})
	}
}

func TestAnExecutionIsRedrivableForAYearAtMost(t *testing.T) {
	s := newSite(t, "limits: {redriveWindow: 100d}")
	x := s.failed(alwaysFails, "1")
	for range 4 {
		s.pass(91 * day)
		s.redrive(x, parent.Failed)
	}
	s.pass(2 * day)
	s.notRedrivable(x, "Execution has exceeded the max execution time")
}

func TestThe2023CutOffDoesNotApply(t *testing.T) {
	s := newSite(t, "")
	s.pass(-5 * 365 * day)
	s.redrive(s.failed(alwaysFails, "1"), parent.Failed)
}

// spinOnZero loops for ever if its input is 0, and else calls a.
var spinOnZero = steps("Spin: Type: Choice, Choices: [{Variable: $, NumericEquals: 0, Next: Spin}], Default: A", "A: "+call("a"))

func TestAFullHistoryIsNotRedrivable(t *testing.T) {
	s := newSite(t, "")
	x := s.failed(spinOnZero, "0")
	same(t, "the redrive status", s.redriveStatus(x), "NOT_REDRIVABLE Execution history event limit exceeded")
	s.refusesRedrive(x, "Execution has exceeded the maximum history event limit")
	s.refusesResume(x, "25,000 events")
}

func TestAnExecutionOfADeletedMachineIsNotRedrivable(t *testing.T) {
	s := newSite(t, "")
	x := s.failed(alwaysFails, "1")
	_, err := s.sdk.DeleteStateMachine(s.ctx, &sfn.DeleteStateMachineInput{StateMachineArn: machineArn("job")})
	must(t, err)
	s.notRedrivable(x, "State machine is in DELETING status")
}

func TestOnlyATopLevelStandardExecutionTakesTheCall(t *testing.T) {
	s := newSite(t, "")
	s.fail("a")
	child := func(childType string) string {
		s.create(childType, mapOver(childType, ""))
		x := s.start(childType, "[1]")
		s.ends(x, parent.Failed)
		return *s.children(x)[0].ExecutionArn
	}
	wantError(t, s.tryRedrive(child(standard)), "ValidationException", "Labeled Execution ARNs are not supported for this API")
	wantError(t, s.tryRedrive(child(express)), "InvalidArn", "Invalid Arn: 'Resource type not valid in this context: express'")
	wantError(t, s.tryRedrive(arnPrefix+"execution:job:nothing"), "ExecutionDoesNotExist")

	_, err := s.sdk.CreateStateMachine(s.ctx, &sfn.CreateStateMachineInput{Name: new("quick"), Definition: new(toJSON(t, alwaysFails)),
		RoleArn: new("arn:aws:iam::123456789012:role/test"), Type: types.StateMachineTypeExpress})
	must(t, err)
	x := s.start("quick", "1")
	s.ends(x, parent.Failed)
	wantError(t, s.tryRedrive(x), "InvalidArn", "express")
	_, err = s.extra.Redrive(s.ctx, parent.RedriveRequest{Name: x})
	wantError(t, err, "ExecutionNotRedrivable", "EXPRESS")
}

func TestTheLastTenClientTokensAreRememberedForFifteenMinutes(t *testing.T) {
	s := newSite(t, "")
	s.fail("a")
	x := s.failed(steps("A: "+call("a")), "1")
	redrive := func(token string, wantCount int) int64 {
		t.Helper()
		s.pass(time.Second)
		out, err := s.sdk.RedriveExecution(s.ctx, &sfn.RedriveExecutionInput{ExecutionArn: &x, ClientToken: &token})
		must(t, err)
		now, err := s.extra.Wait(s.ctx, x)
		must(t, err)
		same(t, "the count after token "+token, now.RedriveCount, wantCount)
		return out.RedriveDate.UnixMilli()
	}
	first := redrive("t", 1)
	redrive("T", 2)
	for i := 3; i <= 10; i++ {
		redrive(fmt.Sprint(i), i)
	}
	s.restart()
	same(t, "the repeated date", redrive("t", 10), first)
	redrive("11", 11)
	redrive("t", 12)
	s.pass(14 * time.Minute)
	redrive("t", 12)
	s.pass(time.Minute)
	s.repair()
	last := redrive("t", 13)
	same(t, "the date once it has succeeded", redrive("t", 13), last)

	for _, token := range []string{"a b", strings.Repeat("x", 65)} {
		_, err := s.sdk.RedriveExecution(s.ctx, &sfn.RedriveExecutionInput{ExecutionArn: &x, ClientToken: &token})
		wantError(t, err, "ValidationException", "clientToken")
	}
}

func TestOfSimultaneousRequestsExactlyOneHappens(t *testing.T) {
	s := newSite(t, "")
	s.fail("a")
	x := s.failed(mapOver(standard, ""), "[1]")
	// A second engine on the same state stands for another process.
	other, err := parent.Open(s.ctx, parent.Options{State: s.dir + "/state", Functions: s.functions(), Now: s.now})
	must(t, err)
	defer other.Close()
	elsewhere := func(x string) error {
		_, err := other.Redrive(s.ctx, parent.RedriveRequest{Name: x})
		return err
	}
	for round := 1; round <= 5; round++ {
		s.hold("a")
		requests := []func(string) error{s.tryRedrive, s.tryRedrive, s.tryResume, elsewhere}
		answers := make([]string, len(requests))
		var all sync.WaitGroup
		for i, request := range requests {
			all.Go(func() { answers[i] = strings.Replace(errorCode(request(x)), "Resumable", "Redrivable", 1) })
		}
		all.Wait()
		slices.Sort(answers)
		same(t, "the answers", strings.Join(answers, " "), "<nil>"+strings.Repeat(" ExecutionNotRedrivable", 3))
		s.release()
		same(t, "the count", s.ends(x, parent.Failed).MapRuns[0].RedriveCount, round)
		s.ran("a(1)")
	}
}
