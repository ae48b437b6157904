package acceptance

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sfn"
	"github.com/aws/aws-sdk-go-v2/service/sfn/types"

	"github.com/maprun/maprun/parent"
)

// mapRun describes the execution's only Map Run.
func (s *site) mapRun(x string) *sfn.DescribeMapRunOutput {
	s.t.Helper()
	list, err := s.sdk.ListMapRuns(s.ctx, &sfn.ListMapRunsInput{ExecutionArn: &x})
	must(s.t, err)
	if len(list.MapRuns) != 1 {
		s.t.Fatalf("there are %d Map Runs, want 1", len(list.MapRuns))
	}
	run, err := s.sdk.DescribeMapRun(s.ctx, &sfn.DescribeMapRunInput{MapRunArn: list.MapRuns[0].MapRunArn})
	must(s.t, err)
	return run
}

// counts gives the Map Run's status and those of its item counts that are not zero.
func (s *site) counts(x string) string {
	s.t.Helper()
	run := s.mapRun(x)
	c, text := run.ItemCounts, string(run.Status)
	same(s.t, "the sum of the counts", c.Pending+c.Running+c.Succeeded+c.Failed+c.TimedOut+c.Aborted+*c.PendingRedrive, c.Total)
	names := strings.Fields("pending running succeeded failed timedOut aborted pendingRedrive notRedrivable written")
	for i, n := range []int64{c.Pending, c.Running, c.Succeeded, c.Failed, c.TimedOut, c.Aborted, *c.PendingRedrive, *c.FailuresNotRedrivable, c.ResultsWritten} {
		if n != 0 {
			text += fmt.Sprintf(" %s=%d", names[i], n)
		}
	}
	return text
}

func (s *site) counted(x, want string) {
	s.t.Helper()
	same(s.t, "the counts", s.counts(x), want)
}

// listed returns the children that pass the filters, in the order of their items.
func (s *site) listed(x string, status types.ExecutionStatus, redriven types.ExecutionRedriveFilter) []types.ExecutionListItem {
	s.t.Helper()
	out, err := s.sdk.ListExecutions(s.ctx, &sfn.ListExecutionsInput{MapRunArn: s.mapRun(x).MapRunArn, StatusFilter: status, RedriveFilter: redriven})
	must(s.t, err)
	inputs := map[*string]string{}
	for _, child := range out.Executions {
		inputs[child.ExecutionArn] = *s.describe(*child.ExecutionArn).Input
	}
	slices.SortFunc(out.Executions, func(a, b types.ExecutionListItem) int {
		return strings.Compare(inputs[a.ExecutionArn], inputs[b.ExecutionArn])
	})
	return out.Executions
}

func (s *site) children(x string) []types.ExecutionListItem {
	s.t.Helper()
	return s.listed(x, "", "")
}

func TestWhatARedriveDoesWithEachChild(t *testing.T) {
	eachChildType(t, func(t *testing.T, childType string) {
		s := newSite(t, "")
		s.fail("b(1)")
		seen := `$states.context.Execution.([RedriveCount, $exists(RedriveTime), $substring(StartTime, 8, 2)])`
		x := s.failed(steps("M: "+distributedMap(childType, 1, steps("A: "+call("a"), "B: "+call("b"), "C: "+callWith("c", seen)))), "[0,1,2]")
		s.counted(x, "FAILED pending=1 succeeded=1 failed=1 written=3")
		run, before := s.mapRun(x), s.children(x)
		same(t, "the number of started children", len(before), 2)
		same(t, "the success", s.redriveStatus(*before[0].ExecutionArn), "NOT_REDRIVABLE Execution is SUCCEEDED and cannot be redriven")
		same(t, "the failure", s.redriveStatus(*before[1].ExecutionArn), "REDRIVABLE_BY_MAP_RUN")

		s.pass(day)
		s.repair()
		s.redrive(x, parent.Succeeded)
		if childType == standard {
			s.ran(`b(1) c([1,true,"13"]) a(2) b(2) c([0,false,"14"])`)
		} else {
			s.ran(`a(1) b(1) c([1,false,"14"]) a(2) b(2) c([0,false,"14"])`)
		}
		s.counted(x, "SUCCEEDED succeeded=3 written=3")
		now, after := s.mapRun(x), s.children(x)
		same(t, "the Map Run", fmt.Sprint(*now.MapRunArn, now.StartDate, *now.RedriveCount, now.RedriveDate.Day()), fmt.Sprint(*run.MapRunArn, run.StartDate, 1, 14))
		same(t, "the children's counts", fmt.Sprint(*after[0].RedriveCount, *after[1].RedriveCount, *after[2].RedriveCount), "0 1 0")
		same(t, "the child's ARN", *after[1].ExecutionArn, *before[1].ExecutionArn)
		child := s.describe(*after[1].ExecutionArn)
		same(t, "whether it kept its start date", child.StartDate.Equal(*before[1].StartDate), childType == standard)
		same(t, "whether it has a redrive date", child.RedriveDate != nil, childType == standard)
		same(t, "its Map Run", *child.MapRunArn, *run.MapRunArn)
		same(t, "the numbers redriven and not", fmt.Sprint(len(s.listed(x, "", "REDRIVEN")), len(s.listed(x, "", "NOT_REDRIVEN"))), "1 2")
	})
}

func TestArnsOfAMapRunAndItsChildren(t *testing.T) {
	eachChildType(t, func(t *testing.T, childType string) {
		s := newSite(t, "")
		x := s.begin(steps("M: "+distributedMap(childType, 1, steps("A: "+callWith("a", "$states.context.[StateMachine.Id, StateMachine.Name, Execution.Name]")))), "[0]")
		s.ends(x, parent.Succeeded)
		child := s.children(x)[0]
		mentions(t, *child.MapRunArn, arnPrefix+"mapRun:job/Each:")
		same(t, "the machine", *child.StateMachineArn, *machineArn("job/Each"))
		same(t, "the ARN", *child.ExecutionArn, arnPrefix+map[string]string{standard: "execution", express: "express"}[childType]+":job/Each:"+*child.Name)
		same(t, "the length of the name", len(*child.Name), map[string]int{standard: 36, express: 73}[childType])
		s.ran(fmt.Sprintf(`a([%q,"job",%q])`, *child.StateMachineArn, (*child.Name)[:36]))

		_, err := s.sdk.DescribeStateMachineForExecution(s.ctx, &sfn.DescribeStateMachineForExecutionInput{ExecutionArn: child.ExecutionArn})
		must(t, err)
		_, err = s.sdk.GetExecutionHistory(s.ctx, &sfn.GetExecutionHistoryInput{ExecutionArn: child.ExecutionArn})
		same(t, "the answer about its history", errorCode(err), map[string]string{standard: "<nil>", express: "InvalidArn"}[childType])
		_, err = s.sdk.DescribeStateMachine(s.ctx, &sfn.DescribeStateMachineInput{StateMachineArn: child.StateMachineArn})
		wantError(t, err, "ValidationException")
		_, err = s.sdk.StartExecution(s.ctx, &sfn.StartExecutionInput{StateMachineArn: child.StateMachineArn})
		wantError(t, err, "ValidationException")
		_, err = s.sdk.DeleteStateMachine(s.ctx, &sfn.DeleteStateMachineInput{StateMachineArn: child.StateMachineArn})
		wantError(t, err, "ValidationException")
		_, err = s.sdk.DescribeMapRun(s.ctx, &sfn.DescribeMapRunInput{MapRunArn: new(strings.Replace(*child.MapRunArn, "Each", "Other", 1))})
		wantError(t, err, "ResourceNotFound")
	})
}

func TestListFiltersOfARedriveNeedAMapRun(t *testing.T) {
	s := newSite(t, "")
	x := s.begin(mapOver(standard, ""), "[0]")
	s.ends(x, parent.Succeeded)
	job := machineArn("job")
	for _, in := range []sfn.ListExecutionsInput{
		{StateMachineArn: job, RedriveFilter: "REDRIVEN"}, {StateMachineArn: job, StatusFilter: "PENDING_REDRIVE"},
		{StateMachineArn: job, MapRunArn: s.mapRun(x).MapRunArn},
	} {
		_, err := s.sdk.ListExecutions(s.ctx, &in)
		wantError(t, err, "ValidationException")
	}
	out, err := s.sdk.ListExecutions(s.ctx, &sfn.ListExecutionsInput{StateMachineArn: job})
	must(t, err)
	same(t, "the number of the machine's own executions", len(out.Executions), 1)
}

func TestARunningExpressChildHasNoRedriveReason(t *testing.T) {
	eachChildType(t, func(t *testing.T, childType string) {
		s := newSite(t, "")
		s.hold("a")
		x := s.begin(mapOver(childType, ""), "[0]")
		s.untilHeld(1)
		same(t, "the redrive status", s.redriveStatus(*s.children(x)[0].ExecutionArn),
			map[string]string{standard: "NOT_REDRIVABLE Execution is RUNNING and cannot be redriven", express: "NOT_REDRIVABLE"}[childType])
	})
}

func TestAChildsRedriveCountIsItsOwn(t *testing.T) {
	s := newSite(t, "")
	s.fail("a(0)")
	x := s.failed(mapOver(standard, ""), "[0,1]")
	s.fail("a(1)")
	s.redrive(x, parent.Failed)
	s.repair()
	s.redrive(x, parent.Succeeded)
	children := s.children(x)
	same(t, "the counts of the run and its children", fmt.Sprint(*s.mapRun(x).RedriveCount, *children[0].RedriveCount, *children[1].RedriveCount), "2 1 1")
}

func TestOnlyAnExpressChildGetsPastItsFailState(t *testing.T) {
	eachChildType(t, func(t *testing.T, childType string) {
		s := newSite(t, "")
		s.fail("a")
		x := s.failed(steps("M: "+distributedMap(childType, 1,
			steps("A: "+call("a")+", Catch: [{ErrorEquals: [States.ALL], Next: F}], End: true", "F: Type: Fail"))), "[0]")
		s.repair()
		s.redrive(x, map[string]parent.Status{standard: parent.Failed, express: parent.Succeeded}[childType])
	})
}

func TestAnAbortedChildResumesAtItsInterruptedState(t *testing.T) {
	s := newSite(t, "")
	s.hold("b")
	x := s.begin(steps("M: "+distributedMap(standard, 2, steps("A: "+call("a"), "B: "+call("b")))), "[0,1,2]")
	s.untilHeld(2)
	s.stop(x)
	s.ends(x, parent.Aborted)
	s.counted(x, "ABORTED pending=1 aborted=2 written=3")
	s.calls()
	s.release()
	s.redrive(x, parent.Succeeded)
	s.ranInAnyOrder("a(2) b(0) b(1) b(2)")
}

func TestAnExpressChildThatTimedOutStartsAgain(t *testing.T) {
	s := newSite(t, "")
	s.hold("a")
	x := s.begin(steps("M: "+distributedMap(express, 1, steps("A: "+call("a"), "W: Type: Wait, Seconds: 1", "B: "+call("b")))), "[1]")
	s.untilHeld(1)
	s.pass(6 * time.Minute)
	s.release()
	s.ends(x, parent.Failed)
	s.counted(x, "FAILED timedOut=1 written=1")
	s.redrive(x, parent.Succeeded)
	s.ran("a(1) a(1) b(1)")
}

func TestAChildPast25000EventsStaysFailedAndCounts(t *testing.T) {
	s := newSite(t, "")
	for tolerated, end := range []parent.Status{parent.Failed, parent.Succeeded} {
		s.fail("a")
		s.create(string(end), steps(fmt.Sprintf("M: %s, ToleratedFailureCount: %d%s", distributedMap(standard, 1, spinOnZero), tolerated, runAll)))
		x := s.start(string(end), "[0,1]")
		s.ends(x, parent.Failed)
		s.counted(x, "FAILED failed=2 notRedrivable=1 written=2")
		full := *s.children(x)[0].ExecutionArn
		same(t, "the child's status", s.redriveStatus(full), "NOT_REDRIVABLE Execution history event limit exceeded")
		same(t, "the parent's status", s.redriveStatus(x), "REDRIVABLE")
		same(t, "the plan", s.dryRun(parent.RedriveRequest{Name: x}), parent.RunPlan{Redrive: 1, Full: 1})
		s.repair()
		s.redrive(x, end)
		s.counted(x, string(end)+" succeeded=1 failed=1 notRedrivable=1 written=2")
		same(t, "its count", *s.describe(full).RedriveCount, 0)
	}
}

func TestAStandardChildExpiresBeforeItsParentAndAnExpressOneNever(t *testing.T) {
	eachChildType(t, func(t *testing.T, childType string) {
		s := newSite(t, "")
		s.fail("a")
		x := s.failed(mapOver(childType, runAll), "[0,1]")
		// The parent and the second child close again ten days after the first.
		s.pass(10 * day)
		s.choose(parent.RedriveRequest{Name: x, Items: []parent.Range{{First: 1, Last: 1}}}, parent.Failed)
		s.pass(4*day + time.Second)
		s.calls()
		s.repair()
		old := *s.children(x)[0].ExecutionArn
		if childType == express {
			same(t, "the child's status", s.redriveStatus(old), "REDRIVABLE_BY_MAP_RUN")
			s.redrive(x, parent.Succeeded)
			return
		}
		same(t, "the child's status", s.redriveStatus(old), "NOT_REDRIVABLE Execution redrivable period exceeded")
		s.counted(x, "FAILED failed=2 notRedrivable=1 written=2")
		same(t, "the plan", s.dryRun(parent.RedriveRequest{Name: x}), parent.RunPlan{Redrive: 1, Expired: 1})
		same(t, "the error", s.redrive(x, parent.Failed).Error, "States.ExceedToleratedFailureThreshold")
		s.ran("a(1)")
		s.counted(x, "FAILED succeeded=1 failed=1 notRedrivable=1 written=2")
		same(t, "the child's last error", aws.ToString(s.describe(old).Error), "Broken")
	})
}

func TestARedriveJudgesTheToleranceAfresh(t *testing.T) {
	eachChildType(t, func(t *testing.T, childType string) {
		s := newSite(t, "")
		s.fail("a(0)", "a(1)", "a(2)")
		x := s.failed(mapOver(childType, ", ToleratedFailureCount: 2"), numbers(5))
		s.counted(x, "FAILED pending=2 failed=3 written=5")
		s.fail("a(0)", "a(4)")
		s.redrive(x, parent.Succeeded)
		s.ran("a(0) a(1) a(2) a(3) a(4)")
		s.counted(x, "SUCCEEDED succeeded=3 failed=2 written=5")
		s.refusesRedrive(x, "Execution is SUCCEEDED")
	})
}

func TestPendingRedriveEndsWithTheRun(t *testing.T) {
	s := newSite(t, "")
	s.fail("a")
	x := s.failed(mapOver(standard, runAll), numbers(3))
	s.hold("a")
	must(t, s.tryRedrive(x))
	s.untilHeld(1)
	s.counted(x, "RUNNING running=1 pendingRedrive=2")
	waiting := s.listed(x, "PENDING_REDRIVE", "")
	same(t, "the number listed", len(waiting), 2)
	child := s.describe(*waiting[0].ExecutionArn)
	same(t, "a waiting child", fmt.Sprint(child.Status, " ", *child.RedriveCount), "PENDING_REDRIVE 0")

	s.restart()
	s.untilHeld(1)
	s.counted(x, "RUNNING running=1 pendingRedrive=2")
	s.stop(x)
	s.ends(x, parent.Aborted)
	s.counted(x, "ABORTED failed=2 aborted=1 written=3")
	same(t, "the number listed at the end", len(s.listed(x, "PENDING_REDRIVE", "")), 0)
}

func TestARedriveKeepsWhatUpdateMapRunSet(t *testing.T) {
	s := newSite(t, "")
	s.fail("a")
	s.hold("a")
	x := s.begin(mapOver(standard, runAll), numbers(4))
	s.untilHeld(1)
	_, err := s.sdk.UpdateMapRun(s.ctx, &sfn.UpdateMapRunInput{MapRunArn: s.mapRun(x).MapRunArn, MaxConcurrency: aws.Int32(3), ToleratedFailureCount: aws.Int64(1)})
	must(t, err)
	s.release()
	s.ends(x, parent.Failed)
	s.fail("a(0)")
	s.hold("a")
	must(t, s.tryRedrive(x))
	s.untilHeld(3)
	s.counted(x, "RUNNING running=3 pendingRedrive=1")
	s.release()
	s.ends(x, parent.Succeeded)
}

func TestItemCountsAndExecutionCountsDifferWithBatches(t *testing.T) {
	s := newSite(t, "")
	s.fail(`a({"Items":[2,3]})`)
	x := s.failed(mapOver(standard, runAll+", ItemBatcher: {MaxItemsPerBatch: 2}"), numbers(5))
	s.counted(x, "FAILED succeeded=3 failed=2 written=5")
	children := s.mapRun(x).ExecutionCounts
	same(t, "the children", fmt.Sprint(children.Succeeded, children.Failed, children.Total, *s.listed(x, "FAILED", "")[0].ItemCount), "2 1 3 2")
	s.repair()
	s.redrive(x, parent.Succeeded)
	s.ran(`a({"Items":[2,3]})`)
}
