package acceptance

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/maprun/maprun/parent"
)

// The numbers in the names are those of the rules in docs/resume.md.

func (s *site) revision(machine string) string {
	s.t.Helper()
	m, err := s.engine.Machine(s.ctx, machine)
	must(s.t, err)
	return m.Revision
}

// reopenings returns the attempts that the history records after the start.
func (s *site) reopenings(x string) (attempts []parent.Attempt) {
	s.t.Helper()
	page, err := s.engine.History(s.ctx, parent.HistoryRequest{Name: x, Limit: 1000})
	must(s.t, err)
	for _, e := range page.Events {
		if e.Attempt != nil {
			attempts = append(attempts, *e.Attempt)
		}
	}
	return attempts
}

func TestResumeRule1StartsAtTheFailedTaskWithTheCurrentDefinition(t *testing.T) {
	s := newSite(t, "")
	s.fail("b")
	x := s.failed(steps("A: "+call("a"), "B: "+call("b")), "1")
	first := s.revision("job")
	s.edit("job", steps("A: "+call("e"), "B: "+call("c"), "D: "+call("d")))
	plan, err := s.extra.Resume(s.ctx, parent.ResumeRequest{Name: x, DryRun: true})
	must(t, err)
	same(t, "the states", fmt.Sprint(plan.States), "[B]")
	mentions(t, strings.Join(plan.Changes, "\n"), "A", "B", "D")
	same(t, "the count after a dry run", s.only("job").RedriveCount, 0)

	attempts := s.resume(x, parent.Succeeded).Attempts
	s.ran("c(1) d(1)")
	same(t, "the revisions", attempts[0].Revision+" "+attempts[1].Revision, first+" "+s.revision("job"))
	same(t, "the attempt in the history", s.reopenings(x)[0], attempts[1])
}

func TestResumeRule1TakesAGivenDefinitionAndALaterRedriveKeepsIt(t *testing.T) {
	s := newSite(t, "")
	s.fail("a", "b")
	x := s.failed(steps("A: "+call("a")), "1")
	_, err := s.extra.Resume(s.ctx, parent.ResumeRequest{Name: x, Definition: toJSON(t, steps("A: "+call("b")))})
	must(t, err)
	s.ends(x, parent.Failed)
	s.restart()
	s.redrive(x, parent.Failed)
	s.ran("b(1) b(1)")
}

func TestResumeRule1ReadsAConfiguredMachinesFileAsItIsNow(t *testing.T) {
	s := newSite(t, "machines: {job: {definition: job.yaml}}")
	s.write("job.yaml", "{"+steps("A: "+call("a"))+"}")
	s.fail("a")
	x := s.start("job", "1")
	s.ends(x, parent.Failed)
	s.write("job.yaml", "{"+steps("A: "+call("b"))+"}")
	s.resume(x, parent.Succeeded)
	s.ran("a(1) b(1)")
}

func TestResumeRule2RefusesByNameATaskThatIsGoneOrChanged(t *testing.T) {
	s := newSite(t, "")
	s.fail("a")
	task := steps("Load: " + call("a"))
	for i, tt := range []struct {
		was, now string
		words    []string
	}{
		{task, steps("Other: " + call("a")), []string{`"Load"`, "no longer"}},
		{task, steps("Load: Type: Pass"), []string{`"Load"`, "function Task to Pass"}},
		{task, steps("Load: " + workflow("other")), []string{`"Load"`, "function Task to workflow Task"}},
		{task, steps("P: " + parallel(task)), []string{`"Load"`}},
		{steps("P: " + parallel(task)), steps("P: " + inlineMap(task)), []string{`"P"`, "changed type"}},
		{steps("P: " + parallel(task, steps("X: Type: Pass"))), steps("P: " + parallel(steps("X: Type: Pass"), task)), []string{`"Load"`, `inside "P"`}},
		{mapOver(standard, ""), steps("M: " + distributedMap(standard, 1, task)), []string{`"A"`, `item 0 of "M"`}},
		{mapOver(standard, ""), mapOver(express, ""), []string{`"M"`, "changed type"}},
	} {
		name := fmt.Sprint("job", i)
		s.create(name, tt.was)
		x := s.start(name, "[1]")
		s.ends(x, parent.Failed)
		s.edit(name, tt.now)
		s.refusesResume(x, tt.words...)
	}
}

func TestResumeRule2ADisabledTaskPassesItsInputOn(t *testing.T) {
	s := newSite(t, "")
	s.fail("a")
	withA := func(fields string) string { return steps("A: "+call("a")+", InputPath: $.n"+fields, "B: "+call("b")) }
	x := s.failed(withA(""), `{"n":1}`)
	y := s.start("job", `{"n":2}`)
	s.ends(y, parent.Failed)
	s.calls()

	skip := func(state string) error {
		_, err := s.extra.Resume(s.ctx, parent.ResumeRequest{Name: x, Skip: []string{state}})
		return err
	}
	s.refuses(func() error { return skip("Z") }, "ValidationException", `"Z"`)
	must(t, skip("A"))
	s.ends(x, parent.Succeeded)
	s.edit("job", withA(", Disabled: true"))
	s.resume(y, parent.Succeeded)
	s.ran(`b({"n":1}) b({"n":2})`)
}

func TestResumeRule3ValuesAreThoseOfTheTimeOfFailure(t *testing.T) {
	s := newSite(t, "")
	const builtIn = "$states.context.Execution.RunDate, $substring($states.context.Execution.StartTime, 0, 10)"
	s.create("job", "Parameters: {given: 1, byDefault: 2}, "+steps("A: Type: Pass, Result: out, Assign: {v: 3}", "B: "+callWith("b", "0")))
	s.fail("b")
	started, err := s.extra.Start(s.ctx, parent.StartRequest{Machine: "job", Parameters: map[string]json.RawMessage{"given": []byte("10")}})
	must(t, err)
	s.ends(started.ExecutionArn, parent.Failed)
	s.calls()

	s.pass(day)
	s.repair()
	s.edit("job", "Parameters: {given: 91, byDefault: 92, added: 4}, "+steps("A: Type: Pass, Result: edited, Assign: {v: 93}",
		"B: "+callWith("b", "[$given, $byDefault, $v, $added, $states.input, "+builtIn+"]"),
		"Set: Type: Pass, Assign: {byDefault: 5}", "C: "+callWith("c", "$byDefault")))
	s.resume(started.ExecutionArn, parent.Succeeded)
	s.ran(`b([10,2,3,4,"out","2026-03-13","2026-03-13"]) c(5)`)

	s.ends(s.start("job", "0"), parent.Succeeded)
	s.ran(`b([91,92,93,4,"edited","2026-03-14","2026-03-14"]) c(5)`)
}

func TestResumeRule4ALoopGoesToTheFailedIterationAndTask(t *testing.T) {
	t.Parallel()
	each := func(function string) string {
		return steps("M: " + inlineMap(steps("A: "+call("a"), "B: "+call(function))))
	}
	for name, tt := range map[string]struct {
		definition func(string) string
		input      string
	}{"inline Map": {each, "[1,2,3]"}, "Choice": {countToThree, "0"}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "")
			s.fail("b(2)")
			x := s.failed(tt.definition("b"), tt.input)
			s.edit("job", tt.definition("c"))
			s.resume(x, parent.Succeeded)
			s.ran("c(2) a(3) c(3)")
		})
	}
}

func TestResumeRule4ADistributedMapRunsItsUnsuccessfulChildrenUnderTheNewProcessor(t *testing.T) {
	eachChildType(t, func(t *testing.T, childType string) {
		s := newSite(t, "")
		definition := func(function, key string) string {
			return steps("M: " + distributedMap(childType, 1, steps("A: "+callWith("a", "$states.context.Execution.RunDate"), "B: "+call(function))) +
				fromBucket + ", ItemSelector: {" + key + ".$: $$.Map.Item.Value}")
		}
		s.write(itemsFile, "[0,1,2]")
		s.fail(`b({"old":1})`)
		x := s.failed(definition("b", "old"), "{}")
		run := *s.mapRun(x).MapRunArn
		s.pass(day)
		s.write(itemsFile, "[7]")
		s.edit("job", strings.Replace(definition("c", "new"), "Label: Each", "Label: Renamed", 1))
		s.resume(x, parent.Succeeded)
		const rest = `c({"old":1}) a("2026-03-13") c({"old":2})`
		s.ran(map[string]string{standard: rest, express: `a("2026-03-13") ` + rest}[childType])
		same(t, "the Map Run in the history", *s.history(x)[8].MapRunRedrivenEventDetails.MapRunArn, run)
	})
}

func TestResumeRule4KeepsAMapRunWhoseResultAloneFailed(t *testing.T) {
	t.Parallel()
	for name, fields := range map[string][2]string{
		"States.Runtime":           {`, ResultPath: null, OutputPath: $.missing`, ", ResultPath: null"},
		"States.DataLimitExceeded": {"", toBucket},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "limits: {payloadBytes: 256KiB}")
			s.define("a", largeOutput)
			x := s.failed(mapOver(standard, fields[0]), "[0,1]")
			same(t, "the error", *s.describe(x).Error, name)
			s.edit("job", mapOver(standard, fields[1]))
			s.resume(x, parent.Succeeded)
			s.ran()
			s.counted(x, "SUCCEEDED succeeded=2 written=2")
		})
	}
}

func TestResumeRule8EachFailedAttemptIsResumedOnce(t *testing.T) {
	s := newSite(t, "")
	s.fail("a")
	x := s.failed(steps("A: "+call("a")), "1")
	attempt := func(n int) func() error {
		return func() error {
			_, err := s.extra.Resume(s.ctx, parent.ResumeRequest{Name: x, Attempt: n})
			return err
		}
	}
	s.hold("a")
	must(t, attempt(1)())
	s.refusesResume(x, "it is running")
	s.release()
	s.ends(x, parent.Failed)
	s.refuses(attempt(1), "ExecutionNotResumable", "attempt 1", "the latest is 2")
	s.repair()
	must(t, attempt(2)())
	s.ends(x, parent.Succeeded)
	s.refusesResume(x, "it succeeded")
}

func TestResumeRule8HoldsAfterManyRedrives(t *testing.T) {
	s := newSite(t, "")
	x := s.failed(alwaysFails, "1")
	s.pass(day)
	s.resume(x, parent.Failed)
	for range 25 {
		s.redrive(x, parent.Failed)
	}
	s.pass(day + time.Hour)
	_, err := s.extra.Resume(s.ctx, parent.ResumeRequest{Name: x, Attempt: 27})
	must(t, err)
	same(t, "the attempts in the history", len(s.reopenings(x)), 27)
}

func TestResumeRule8TheWindowRunsFromTheStartOrTheLatestResume(t *testing.T) {
	t.Parallel()
	for setting, window := range map[string]time.Duration{"": 48 * time.Hour, "ResumeWindowSeconds: 36000, ": 10 * time.Hour} {
		t.Run(window.String(), func(t *testing.T) {
			s := newSite(t, "")
			x := s.failed(setting+alwaysFails, "1")
			for range 2 {
				s.pass(window - time.Hour)
				s.resume(x, parent.Failed)
			}
			s.pass(window - time.Hour)
			s.redrive(x, parent.Failed)
			s.pass(time.Hour + time.Second)
			s.refusesResume(x, fmt.Sprint(window.Hours(), " hours"), "ResumeWindowSeconds", "redrive", "still open")
			mentions(t, s.only("job").ResumeBlocked, "ResumeWindowSeconds")
			s.pass(14 * day)
			s.refusesResume(x, "ResumeWindowSeconds", "no longer be redriven")

			s.edit("job", "ResumeWindowSeconds: 2592000, "+alwaysFails)
			s.resume(x, parent.Failed)
		})
	}
}
