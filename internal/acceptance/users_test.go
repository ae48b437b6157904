package acceptance

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sfn"

	"github.com/maprun/maprun/parent"
)

const users = `
users:
  ann: {accessKey: ann, secretKey: ann-secret, env: {TEAM: sales-7Qx}, buckets: {accessKey: ann-s3, secretKey: ann-s3-secret}}
  bob: {accessKey: bob, secretKey: bob-secret, env: {TEAM: ops-7Qx}, buckets: {accessKey: bob-s3, secretKey: bob-s3-secret}}
  eve: {accessKey: eve, secretKey: eve-secret}
  root: {accessKey: root, secretKey: root-secret, admin: true}
`

func (c caller) share(machine string, delegates ...string) {
	c.site.t.Helper()
	_, err := c.extra.UpdateMachine(c.site.ctx, parent.MachineRequest{Name: machine, Delegates: new(append([]string{}, delegates...))})
	must(c.site.t, err)
}

func TestOnlyTheOwnerDelegatesAndAdminsMayRedriveOrResume(t *testing.T) {
	s := newSite(t, users)
	x := s.failed(alwaysFails, "1")
	bob := s.as("bob")
	keptOut := func() {
		s.refuses(func() error { return bob.tryRedrive(x) }, "AccessDeniedException", "delegate")
		s.refuses(func() error { return bob.tryResume(x) }, "AccessDeniedException", "delegate")
	}
	keptOut()
	s.share("job", "bob")
	bob.redrive(x, parent.Failed)
	s.as("root").resume(x, parent.Failed)
	s.share("job")
	keptOut()
	var who []string
	for _, a := range s.reopenings(x) {
		who = append(who, a.Kind+" by "+a.Initiator+" as "+a.RunUser)
	}
	same(t, "the history", fmt.Sprint(who), "[redrive by bob as ann resume by root as ann]")
}

func TestARedriveOrResumeHasTheRunUsersEnvironmentAndStoresNoCredentials(t *testing.T) {
	needShell(t)
	s := newSite(t, users+`functions: {report: {command: [sh, -c, 'echo "$TEAM $AWS_SECRET_ACCESS_KEY" >> seen; exit 1']}}`)
	x := s.failed(steps("R: "+call("report")), "1")
	s.share("job", "bob", "eve")
	s.as("bob").redrive(x, parent.Failed)
	s.as("bob").resume(x, parent.Failed)
	// A run-user with no credentials gets none: not the owner's, nor those of whoever asks.
	y := s.as("eve").start("job", "1")
	s.ends(y, parent.Failed)
	s.resume(y, parent.Failed)
	seen, err := os.ReadFile(filepath.Join(s.dir, "seen"))
	must(t, err)
	const ann = "sales-7Qx ann-s3-secret\n"
	same(t, "what the command saw", string(seen), ann+ann+ann+" \n \n")

	s.shutDown()
	must(t, filepath.WalkDir(filepath.Join(s.dir, "state"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if bytes.Contains(data, []byte("-secret")) || bytes.Contains(data, []byte("-7Qx")) {
			t.Errorf("%s holds a secret", path)
		}
		return err
	}))
	s.open()
}

func TestResumeRule7AChildIsCheckedAgainstTheRunUserAndStartedNewOnceAllowed(t *testing.T) {
	s := newSite(t, users)
	bob, root := s.as("bob"), s.as("root")
	bob.create("inner", steps("A: "+callWith("a", "$states.context.Execution.RunUser")))
	x := s.failed(steps("Call: "+workflow("inner")), "1")
	mentions(t, *s.describe(x).Cause, "permission denied to run workflow")
	denied := s.only("inner").ExecutionArn
	wantError(t, bob.tryResume(denied), "ExecutionNotResumable")
	// The admin could run it, but the run-user still cannot.
	root.resume(x, parent.Failed)
	s.ran()
	bob.share("inner", "ann")
	root.resume(x, parent.Succeeded)
	s.ran(`a("ann")`)
}

func TestACallThatIsDeniedLearnsNothingOfTheMachineAndTakesNoName(t *testing.T) {
	s := newSite(t, users)
	bob := s.as("bob")
	bob.create("inner", "Parameters: {hidden: 1}, "+steps("A: "+call("a")))
	x := s.failed(steps(`Call: Type: Task, Resource: "arn:aws:states:::states:startExecution.sync:2", `+
		`Parameters: {StateMachineArn: "`+*machineArn("inner")+`", Name: nightly, Parameters: {guess: 1}}`), "1")
	mentions(t, *s.describe(x).Cause, "permission denied to run workflow")
	_, err := s.sdk.DescribeStateMachineForExecution(s.ctx, &sfn.DescribeStateMachineForExecutionInput{ExecutionArn: new(s.only("inner").ExecutionArn)})
	wantError(t, err, "AccessDeniedException")
	_, err = bob.extra.Start(s.ctx, parent.StartRequest{Machine: "inner", Name: "nightly"})
	must(t, err)
}

func TestAChainIsCheckedAgainstTheRunUserWhoeverAsks(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string][2]string{"call": {steps("Call: " + workflow("inner")), "1"}, "hub": {startAndWait("Input.$: $"), "[1]"}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, users)
			bob, eve := s.as("bob"), s.as("eve")
			bob.create("inner", steps("A: "+call("a")))
			bob.share("inner", "ann")
			s.fail("a")
			x := s.failed(tt[0], tt[1])
			s.share("job", "eve")
			bob.edit("inner", steps("A: "+call("b")))

			bob.share("inner")
			s.refuses(func() error { return eve.tryResume(x) }, "AccessDeniedException", "ann", "inner")
			bob.share("inner", "ann")
			// eve may resume the chain, but not read the machine that it calls.
			plan, err := eve.extra.Resume(s.ctx, parent.ResumeRequest{Name: x})
			must(t, err)
			if len(plan.Chain) != 1 || plan.Chain[0].Changes != nil || plan.Chain[0].States != nil {
				t.Errorf("the chain's plan is %+v", plan.Chain)
			}
			s.ends(x, parent.Succeeded)
			s.ran("b(1)")
		})
	}
}

func TestTheWholeStoryADelegateResumesAScheduledChainTheNextDay(t *testing.T) {
	s := newSite(t, users)
	for n := 1; n <= 5; n++ {
		s.create(fmt.Sprint("w", n), link(n, "b"))
		s.share(fmt.Sprint("w", n), "bob")
	}
	s.edit("w1", `Schedule: "0 2 * * *", `+link(1, "b"))
	s.restart() // so that the server has seen the schedule before the clock moves
	s.fail("b(3)")

	s.pass(time.Hour)
	s.until("the scheduled start", func() bool { return len(s.executions("w1")) > 0 })
	x := s.only("w1").ExecutionArn
	same(t, "its name", s.ends(x, parent.Failed).Name, "w1-20260313T020000Z")
	s.ran(`a("w1 13ann") b(1) a("w2 13ann") b(2) a("w3 13ann") b(3)`)

	s.pass(23 * time.Hour)
	bob := s.as("bob")
	bob.edit("w3", link(3, "d"))
	wantError(t, bob.tryResume(s.only("w3").ExecutionArn), "ExecutionNotResumable", x)
	bob.resume(x, parent.Succeeded)
	s.ran(`d(3) a("w4 14ann") b(4) a("w5 14ann") b(5) c("w5 14ann") c("w4 14ann") c("w3 13ann") c("w2 13ann") c("w1 13ann")`)
	for _, machine := range []string{"w1", "w2", "w3"} {
		attempt := s.reopenings(s.only(machine).ExecutionArn)[0]
		same(t, "the resume of "+machine, attempt.Initiator+" as "+attempt.RunUser+" with "+attempt.Revision, "bob as ann with "+s.revision(machine))
	}
	for _, task := range s.allTasks() {
		same(t, "a task's user", task.User, "ann")
	}
}
