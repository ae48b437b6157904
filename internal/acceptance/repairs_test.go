package acceptance

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sfn"

	"github.com/maprun/maprun/parent"
)

func TestResumeRule1RepairsAMistakeInAnyFieldOfTheFailedState(t *testing.T) {
	t.Parallel()
	a := steps("A: " + call("a"))
	const nope, items = "$.nope", "$.items"
	for name, tt := range map[string]struct{ state, wrong, right, reruns string }{
		"InputPath":                {call("a") + ", InputPath: @", nope, "$.n", "a(1)"},
		"OutputPath":               {call("a") + ", InputPath: $.n, OutputPath: @", nope, "$", "a(1)"},
		"a Choice's rule":          {"Type: Choice, Choices: [{Variable: $.n, NumericEquals: @, Next: Z}]", "2", "1", ""},
		"a Wait's path":            {"Type: Wait, SecondsPath: @", nope, "$.items[0]", ""},
		"a Parallel's result":      {parallel(a) + ", InputPath: $.n, OutputPath: @", nope, "$", ""},
		"inline ItemsPath":         {inlineMap(a) + ", ItemsPath: @", nope, items, "a(0) a(1)"},
		"inline ItemSelector":      {inlineMap(a) + ", ItemsPath: $.items, ItemSelector: {n.$: @}", nope, "$.n", `a({"n":1}) a({"n":1})`},
		"distributed ItemsPath":    {distributedMap(standard, 1, a) + ", ItemsPath: @", nope, items, "a(0) a(1)"},
		"distributed ItemSelector": {distributedMap(standard, 1, a) + ", ItemsPath: $.items, ItemSelector: {n.$: @}", nope, "$.n", `a({"n":1}) a({"n":1})`},
		"the reader's key":         {distributedMap(standard, 1, a) + strings.Replace(fromBucket, "items.json", "@", 1), "nope.json", "items.json", "a(5)"},
		"the writer's bucket":      {distributedMap(standard, 1, a) + fromBucket + strings.Replace(toBucket, "data", "@", 1), "nope", "data", "a(5)"},
		"the tolerance":            {distributedMap(standard, 1, steps("B: "+call("b"))) + fromBucket + ", ToleratedFailureCount: @", "0", "1", "b(5)"},
		"a missing Catch":          {call("b") + ", InputPath: $.n, Catch: [{ErrorEquals: [@], Next: Z}]", "Other", "Broken", "b(1)"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "")
			s.write(itemsFile, "[5]")
			s.fail("b")
			with := func(value string) string {
				return steps("C: "+call("c"), "S: "+strings.Replace(tt.state, "@", map[bool]string{true: `"` + value + `"`, false: value}[value[0] == '$'], 1), "Z: Type: Pass")
			}
			x := s.failed(with(tt.wrong), `{"n":1,"items":[0,1]}`)
			s.edit("job", with(tt.right))
			s.resume(x, parent.Succeeded)
			s.ran(tt.reruns)
		})
	}
}

func TestResumeRule2AnyKindOfStateCanBeSkipped(t *testing.T) {
	t.Parallel()
	a := steps("A: " + call("a"))
	for name, tt := range map[string][2]string{
		"Parallel": {parallel(a), "S"}, "a task in a branch": {parallel(a) + ", OutputPath: '$[0]'", "A"},
		"inline Map": {inlineMap(a), "S"}, "a call": {workflow("inner"), "S"},
		"Distributed Map": {distributedMap(standard, 1, a), "S"}, "a task in a child": {distributedMap(standard, 1, a), "A"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "")
			s.create("inner", a)
			s.fail("a")
			x := s.failed(steps("S: "+tt[0], "B: "+call("b")), "[0,1]")
			_, err := s.extra.Resume(s.ctx, parent.ResumeRequest{Name: x, Skip: []string{tt[1]}})
			must(t, err)
			s.ends(x, parent.Succeeded)
			s.ran("b([0,1])")
		})
	}
}

func TestResumeRule1ADeletedMachinesExecutionNeedsADefinition(t *testing.T) {
	s := newSite(t, "")
	s.fail("a")
	x := s.failed(steps("A: "+call("a")), "1")
	_, err := s.sdk.DeleteStateMachine(s.ctx, &sfn.DeleteStateMachineInput{StateMachineArn: machineArn("job")})
	must(t, err)
	s.refusesResume(x, "--definition")
	_, err = s.extra.Resume(s.ctx, parent.ResumeRequest{Name: x, Definition: toJSON(t, steps("A: "+call("b")))})
	must(t, err)
	s.ends(x, parent.Succeeded)
}

// A server leaves alone an execution that was started from a definition, so after a restart it stays interrupted.
func (s *site) interrupted(definition, input string, held int) string {
	s.t.Helper()
	started, err := s.engine.Start(s.ctx, parent.StartRequest{Definition: []byte(toJSON(s.t, definition)), Input: []byte(input)})
	must(s.t, err)
	s.untilHeld(held)
	s.restart()
	s.release()
	s.calls()
	if !s.only(unregistered).Interrupted {
		s.t.Fatal("it is not interrupted")
	}
	return started.ExecutionArn
}

func TestAnInterruptedRunSpendsARedriveOnlyOnEarlierFailures(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		fails, reruns string
		count         int
	}{"with none": {"", "a(1) a(2)", 0}, "with one": {"a(0)", "a(0) a(1) a(2)", 1}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "")
			s.fail(tt.fails)
			s.hold("a(1)")
			x := s.interrupted(mapOver(standard, runAll), numbers(3), 1)
			s.repair()
			got := s.redrive(x, parent.Succeeded)
			same(t, "the counts of the execution and its Map Run", [2]int{got.RedriveCount, got.MapRuns[0].RedriveCount}, [2]int{tt.count, tt.count})
			s.ranInAnyOrder(tt.reruns)
		})
	}
}

func TestAnInterruptedRunCanBeResumed(t *testing.T) {
	eachChildType(t, func(t *testing.T, childType string) {
		s := newSite(t, "")
		s.fail("a(1)")
		s.hold("a(2)")
		x := s.interrupted(mapOver(childType, runAll+toBucket), numbers(4), 1)
		_, err := s.extra.Resume(s.ctx, parent.ResumeRequest{Name: x,
			Definition: toJSON(t, steps("M: "+distributedMap(childType, 1, steps("A: "+call("b")))+runAll+toBucket))})
		must(t, err)
		s.ends(x, parent.Succeeded)
		s.ranInAnyOrder("b(1) b(2) b(3)")
	})
}

func TestResumeRule6AnInterruptedRootResumesItsFailedChild(t *testing.T) {
	s := newSite(t, "machines: {inner: {definition: inner.yaml}}")
	s.write("inner.yaml", "{"+steps("A: "+call("a"))+"}")
	s.fail("a")
	s.hold("b")
	x := s.interrupted(steps("P: "+parallel(startAndWait("Input.$: $", "B: "+callWith("b", "0")))), "[1]", 1)
	s.until("the child's end", func() bool { return s.only("inner").Status == parent.Failed })
	s.calls()
	s.write("inner.yaml", "{"+steps("A: "+call("c"))+"}")
	s.resume(x, parent.Succeeded)
	s.ran("b(0) c(1)")
}
