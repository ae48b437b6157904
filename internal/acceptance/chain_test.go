package acceptance

import (
	"fmt"
	"testing"

	"github.com/maprun/maprun/parent"
)

// link is w1 to w5. It reports its name and date to a, then gives its name to
// the function, calls the next workflow and reports to c.
func link(n int, function string) string {
	report := fmt.Sprintf(`"w%d " & $substring($states.context.Execution.RunDate, 8) & $states.context.Execution.RunUser`, n)
	states := []string{"Before: " + callWith("a", report), "Work: " + callWith(function, fmt.Sprint(n))}
	if n < 5 {
		states = append(states, "Call: "+workflow(fmt.Sprint("w", n+1)))
	}
	return steps(append(states, "After: "+callWith("c", report))...)
}

// failedChain runs w1 -> w2 -> w3, and w3 fails at its Work. It returns w1's ARN.
func (s *site) failedChain() string {
	s.t.Helper()
	for n := 1; n <= 5; n++ {
		s.create(fmt.Sprint("w", n), link(n, "b"))
	}
	s.fail("b(3)")
	x := s.start("w1", "{}")
	s.ends(x, parent.Failed)
	s.calls()
	return x
}

// attempts gives the number of attempts of each machine's only execution.
func (s *site) attempts(machines ...string) string {
	s.t.Helper()
	var counts []int
	for _, name := range machines {
		counts = append(counts, len(s.only(name).Attempts))
	}
	return fmt.Sprint(counts)
}

func TestResumeRule4ATaskResumesTheWorkflowItCalled(t *testing.T) {
	s := newSite(t, "")
	s.create("inner", steps("A: "+call("a"), "B: "+call("b")))
	s.fail("b")
	x := s.failed(steps("Call: "+workflow("inner")), "1")
	s.resume(x, parent.Failed)
	s.repair()
	s.edit("job", steps("Call: "+workflow("another")))
	same(t, "the output", string(s.resume(x, parent.Succeeded).Output), "1")
	s.ran("b(1) b(1)")
	same(t, "the attempts", s.attempts("job", "inner"), "[3 3]")
}

func TestResumeRule4ACallThatStartedNothingTakesItsNewParameters(t *testing.T) {
	s := newSite(t, "")
	s.create("inner", steps("A: "+call("a")))
	x := s.failed(steps("Call: "+workflow("innre")), "1")
	s.edit("job", steps("Call: "+workflow("inner")))
	s.resume(x, parent.Succeeded)
	s.ran("a(1)")
}

func TestResumeRule4ChildrenOfAMapRunResumeTheWorkflowsTheyCalled(t *testing.T) {
	s := newSite(t, "")
	s.create("inner", steps("A: "+call("a"), "B: "+call("b")))
	s.fail("b(1)")
	x := s.failed(steps("M: "+distributedMap(standard, 1, steps("Call: "+workflow("inner")))), "[0,1,2]")
	s.repair()
	s.resume(x, parent.Succeeded)
	s.ran("b(1) a(2) b(2)")
	same(t, "the number of called executions", len(s.executions("inner")), 3)
}

func TestARedriveCallsAWorkflowAnew(t *testing.T) {
	s := newSite(t, "")
	s.create("inner", steps("A: "+call("a"), "B: "+call("b")))
	s.fail("b")
	x := s.failed(steps("Call: "+workflow("inner")), "1")
	s.repair()
	s.redrive(x, parent.Succeeded)
	s.ran("a(1) b(1)")
	same(t, "the number of called executions", len(s.executions("inner")), 2)
}

func TestResumeRule6AChainResumesFromItsRootWithOldValuesAndGoesOnWithNew(t *testing.T) {
	s := newSite(t, "")
	x := s.failedChain()
	for _, child := range []string{"w2", "w3"} {
		s.refusesResume(s.only(child).ExecutionArn, "maprun resume "+x)
	}
	s.pass(day)
	s.edit("w3", link(3, "d"))
	plan, err := s.extra.Resume(s.ctx, parent.ResumeRequest{Name: x, DryRun: true})
	must(t, err)
	mentions(t, fmt.Sprint(plan.Chain[0].Chain[0].Changes), "Work")
	s.resume(x, parent.Succeeded)
	s.ran(`d(3) a("w4 14") b(4) a("w5 14") b(5) c("w5 14") c("w4 14") c("w3 13") c("w2 13") c("w1 13")`)
	same(t, "the attempts", s.attempts("w1", "w2", "w3", "w4", "w5"), "[2 2 2 1 1]")
}

func TestResumeRule6TheWholeChainIsCheckedFirst(t *testing.T) {
	s := newSite(t, "")
	x := s.failedChain()
	s.edit("w3", steps("Renamed: "+call("b")))
	s.refusesResume(x, `"Work"`, "w3")
	s.edit("w3", link(3, "unserved"))
	s.refuses(func() error { return s.tryResume(x) }, "ValidationException", "unserved", "w3")

	s.edit("w3", "SingleInstance: true, "+link(3, "d"))
	s.hold("d")
	other := s.start("w3", "{}")
	s.untilHeld(1)
	s.refusesResume(x, "another instance is already running", "w3")
	s.release()
	s.ends(other, parent.Succeeded)
	s.resume(x, parent.Succeeded)
}

func TestResumeRule6OnlyTheRootsWindowApplies(t *testing.T) {
	s := newSite(t, "")
	x := s.failedChain()
	s.repair()
	s.pass(20 * day)
	s.refusesResume(x, "ResumeWindowSeconds")
	s.edit("w1", "ResumeWindowSeconds: 2592000, "+link(1, "b"))
	s.resume(x, parent.Succeeded)
}

func TestResumeRule6AChildThatIsRunningOrHasSucceededIsNotResumed(t *testing.T) {
	t.Parallel()
	for name, stillRunning := range map[string]bool{"running": true, "succeeded": false} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "")
			s.create("inner", steps("A: "+call("a")))
			s.fail("a")
			x := s.failed(steps("Call: "+workflow("inner")), "7")
			s.repair()
			if child := s.only("inner").ExecutionArn; stillRunning {
				s.hold("a")
				must(t, s.tryRedrive(child))
			} else {
				s.redrive(child, parent.Succeeded)
			}
			must(t, s.tryResume(x))
			s.release()
			same(t, "the output", string(s.ends(x, parent.Succeeded).Output), "7")
			s.ran("a(7)")
			same(t, "the attempts", s.attempts("inner"), "[2]")
		})
	}
}

func TestResumeRule6AStoppedChainResumes(t *testing.T) {
	s := newSite(t, "")
	x := s.failedChain()
	s.repair()
	s.hold("b(4)")
	must(t, s.tryResume(x))
	s.untilHeld(1)
	s.stop(x)
	// The stop may still be on its way down the chain.
	must(t, s.tryResume(x))
	s.release()
	s.ends(x, parent.Succeeded)
	same(t, "the attempts", s.attempts("w1", "w2", "w3", "w4", "w5"), "[3 3 3 2 1]")
}

func TestResumeRule6AResumeCutShortByACrashCompletesOnRecovery(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]func(s *site, x string){
		"before it reaches a child": func(s *site, x string) {
			s.engine.Drain() // so that the root's resume is recorded, and nothing follows it
			_, err := s.engine.Resume(s.ctx, parent.ResumeRequest{Name: x})
			must(s.t, err)
			same(s.t, "the attempts at the crash", s.attempts("w1", "w2", "w3"), "[2 1 1]")
		},
		"in the resumed task": func(s *site, x string) {
			s.hold("d")
			must(s.t, s.tryResume(x))
			s.untilHeld(1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "")
			x := s.failedChain()
			s.edit("w3", link(3, "d"))
			cut(s, x)
			s.shutDown()
			s.release()
			s.calls()
			s.pass(day)
			s.open()
			s.ends(x, parent.Succeeded)
			s.ran(`d(3) a("w4 14") b(4) a("w5 14") b(5) c("w5 14") c("w4 14") c("w3 13") c("w2 13") c("w1 13")`)
			same(t, "the attempts", s.attempts("w1", "w2", "w3", "w4", "w5"), "[2 2 2 1 1]")
		})
	}
}

func TestResumeRule7ASecondInstanceIsNotResumedButStartedNewInAChain(t *testing.T) {
	s := newSite(t, "")
	s.create("single", "SingleInstance: true, "+steps("A: "+call("a")))
	s.hold("a(0)")
	first := s.start("single", "0")
	s.untilHeld(1)
	second := s.start("single", "1")
	mentions(t, s.ends(second, parent.Failed).Cause, "another instance is already running")
	x := s.failed(steps("Call: "+workflow("single")), "2")
	s.resume(x, parent.Failed)
	s.release()
	s.ends(first, parent.Succeeded)

	s.refusesResume(second, "another instance is already running", "start a new execution")
	s.resume(x, parent.Succeeded)
	s.ran("a(2)")
	same(t, "the attempts of the one that ran", len(s.executions("single")[0].Attempts), 1)
}

func TestResumeRule7NoRedriveOrResumeMakesASecondInstance(t *testing.T) {
	s := newSite(t, "")
	started, finish := s.slowToStop()
	x := s.begin("SingleInstance: true, "+mapOver(standard, ""), "[0]")
	<-started
	s.stop(x)
	s.hold("a(1)")
	other := s.start("job", "[1]")
	s.untilHeld(1)
	// First while its Map Run is still closing, and then once it has closed.
	wantError(t, s.tryRedrive(x), "ExecutionNotRedrivable", "another instance is already running")
	finish()
	s.ends(x, parent.Aborted)
	s.refusesResume(x, "another instance is already running")
	s.release()
	s.ends(other, parent.Succeeded)
	s.redrive(x, parent.Succeeded)
}
