package acceptance

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/maprun/maprun/parent"
)

const hub = `Type: Task, Resource: "arn:aws:states:::maprun:hub"`

// startAndWait starts "inner" for each item without waiting, and then waits at a hub.
func startAndWait(input string, between ...string) string {
	start := `Start: Type: Task, Resource: "arn:aws:states:::states:startExecution", OutputPath: $.ExecutionArn, ` +
		`Parameters: {StateMachineArn: "` + *machineArn("inner") + `", ` + input + `}`
	states := append([]string{"M: " + inlineMap(steps(start))}, between...)
	return steps(append(states, "Hub: "+hub+`, Parameters: {ExecutionArns.$: $}, OutputPath: "$[*].Output"`)...)
}

func TestResumeRule5AHubResumesTheFailedWorkflowsAndLeavesTheRest(t *testing.T) {
	s := newSite(t, "")
	s.create("inner", steps("A: "+call("a"), "B: "+call("b")))
	s.fail("b(1)", "b(2)")
	x := s.failed(startAndWait("Input.$: $"), "[0,1,2]")
	mentions(t, *s.describe(x).Cause, "2 of 3 did not succeed")
	for _, child := range s.executions("inner") {
		if child.Status == parent.Failed {
			s.refusesResume(child.ExecutionArn, "maprun resume "+x)
		}
	}
	s.edit("job", startAndWait("Input: 99"))
	s.fail("b(2)")
	s.resume(x, parent.Failed)
	s.ranInAnyOrder("b(1) b(2)")
	s.edit("inner", steps("A: "+call("a"), "B: "+call("c")))
	same(t, "the output", string(s.resume(x, parent.Succeeded).Output), "[0,1,2]")
	s.ran("c(2)")
	same(t, "the number of started executions", len(s.executions("inner")), 3)
}

func TestResumeRule5AHubAfterTheFailedTaskResumesWhatHadFailedToo(t *testing.T) {
	s := newSite(t, "")
	s.create("inner", steps("A: "+call("a")))
	s.fail("a", "b")
	x := s.failed(startAndWait("Input.$: $", "B: "+callWith("b", "0")), "[1]")
	s.ends(s.only("inner").ExecutionArn, parent.Failed)
	s.calls()
	s.repair()
	s.resume(x, parent.Succeeded)
	s.ran("b(0) a(1)")
}

func TestResumeRule5AHubOverJobsPollsAgainAndNeverSubmits(t *testing.T) {
	s := newSite(t, "")
	var polls atomic.Int64
	var repaired atomic.Bool
	s.define("b", func(_ context.Context, input json.RawMessage) (json.RawMessage, error) {
		switch {
		case string(input) == `{"id":"x"}` && polls.Add(1) < 3:
			return []byte(`{"status":"RUNNING"}`), nil
		case string(input) == `{"id":"y"}` && !repaired.Load():
			return []byte(`{"status":"FAILED"}`), nil
		}
		return []byte(`{"status":"SUCCEEDED"}`), nil
	})
	definition := func(function string) string {
		return steps("Submit: "+call("a"), "Hub: "+hub+", Parameters: {Jobs.$: $, IntervalSeconds: 0.001, StatusFunction: "+function+"}")
	}
	// The status function is the hub's own, so a resume can put it right.
	x := s.failed(definition("c"), `["x","y"]`)
	s.edit("job", definition("b"))
	mentions(t, s.resume(x, parent.Failed).Cause, `job "y" is FAILED`)
	s.ranInAnyOrder(`b({"id":"x"}) b({"id":"x"}) b({"id":"x"}) b({"id":"y"})`)
	mentions(t, s.resume(x, parent.Failed).Cause, `job "y" is FAILED`)
	repaired.Store(true)
	s.calls()
	s.resume(x, parent.Succeeded)
	s.ranInAnyOrder(`b({"id":"x"}) b({"id":"y"})`)
}

func TestResumeRule5HubsThatWaitForEachOtherAreRefused(t *testing.T) {
	s := newSite(t, "")
	s.create("job", steps("Hub: "+hub+", Parameters: {ExecutionArns.$: $}"))
	const x, y = arnPrefix + "execution:job:x", arnPrefix + "execution:job:y"
	for _, pair := range [][2]string{{"x", y}, {"y", x}} {
		_, err := s.extra.Start(s.ctx, parent.StartRequest{Machine: "job", Name: pair[0], Input: fmt.Appendf(nil, "[%q]", pair[1])})
		must(t, err)
		s.ends(pair[0], parent.Failed)
	}
	s.refusesResume(x, "waits for itself")
}

func TestResumeRule5AHubDoesNotReopenWhatIsPastItsOwnWindow(t *testing.T) {
	s := newSite(t, "")
	s.create("old", alwaysFails)
	old := s.start("old", "1")
	s.ends(old, parent.Failed)
	s.pass(3 * day)
	x := s.failed(steps("Hub: "+hub+", Parameters: {ExecutionArns.$: $}"), fmt.Sprintf("[%q]", old))
	s.refusesResume(x, "old", "ResumeWindowSeconds")
}
