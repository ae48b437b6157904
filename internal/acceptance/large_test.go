package acceptance

import (
	"testing"

	"github.com/maprun/maprun/parent"
)

func TestAMapRunTakes1000RedrivesAndTheNextFails(t *testing.T) {
	s := newSite(t, "")
	s.fail("a(1)")
	x := s.failed(mapOver(express, ""), "[0,1]")
	for range 1000 {
		must(t, s.tryRedrive(x))
		must(t, s.engine.Idle(s.ctx))
	}
	same(t, "the error after 1,000", *s.describe(x).Error, "States.ExceedToleratedFailureThreshold")
	same(t, "the number of calls", len(s.calls()), 1000)
	same(t, "the plan", s.dryRun(parent.RedriveRequest{Name: x}), parent.RunPlan{Kept: 1, Skipped: 1})

	s.repair()
	for count := 1001; count <= 1002; count++ {
		last := s.redrive(x, parent.Failed)
		same(t, "the error", last.Error, "States.Runtime")
		same(t, "the execution's count", last.RedriveCount, count)
		same(t, "the Map Run's count", *s.mapRun(x).RedriveCount, 1000)
	}
	s.ran()
	s.counted(x, "FAILED succeeded=1 failed=1 notRedrivable=1 written=2")
	same(t, "the child's status", s.describe(*s.children(x)[1].ExecutionArn).RedriveStatus, "NOT_REDRIVABLE")
}

func TestOf6000ChildrenToRedrive3000RunAnd3000Wait(t *testing.T) {
	s := newSite(t, "")
	s.fail("a")
	x := s.failed(steps("M: "+distributedMap(standard, 3000, steps("A: "+call("a")))+runAll), numbers(6000))
	s.repair()
	s.hold("a")
	must(t, s.tryRedrive(x))
	s.untilHeld(3000)
	s.counted(x, "RUNNING running=3000 pendingRedrive=3000")
	run, err := s.extra.DescribeMapRun(s.ctx, x)
	must(t, err)
	same(t, "the phase that the command line shows", run.Phase, "pending redrive")
	same(t, "the number of calls so far", len(s.calls()), 3000)
	s.release()
	s.ends(x, parent.Succeeded)
	same(t, "the number of further calls", len(s.calls()), 3000)
	s.counted(x, "SUCCEEDED succeeded=6000 written=6000")
}
