//go:build unix

package task

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

var modes = []string{"once", "lines", "lambda"}

func TestStoppingEndsTheWholeGroup(t *testing.T) {
	unreadInput := `"` + strings.Repeat("x", 1<<20) + `"`
	for _, mode := range modes {
		for _, how := range []string{"timeout", "cancel", "close"} {
			t.Run(mode+"/"+how, func(t *testing.T) {
				te := newTether(t)
				r := serve(t, inMode(mode, shell(te.forks("trap '' TERM; yes >&2"))))
				ctx, cancel := context.WithCancel(context.Background())
				defer cancel()
				task, want := newTask(unreadInput), ErrorCancelled
				switch how {
				case "timeout":
					task.Timeout, want = 50*time.Millisecond, ErrorTimeout
				case "cancel":
					go func() { te.awaitStart(); cancel() }()
				case "close":
					go func() { te.awaitStart(); r.Close() }()
				}
				wantFailure(t, r.Run(ctx, task), want, "")
				te.wantAllGone(t)
			})
		}
	}
}

func TestLeftoversDoNotHoldUpATask(t *testing.T) {
	t.Parallel()
	te := newTether(t)
	r := serve(t, shell(te.forks("echo done")))
	wantOutput(t, r.run("1"), `"done"`)
	te.wantAllGone(t)
	if hint := <-r.hints; !strings.Contains(hint, "still running") {
		t.Errorf("hint %q", hint)
	}
}

func TestLeftoversDoNotHideADeath(t *testing.T) {
	t.Parallel()
	te := newTether(t)
	wantFailure(t, serve(t, inMode("lines", shell(te.forks("read x; exit 4")))).run("1"), ErrorFailed, "exit status 4")
	te.wantAllGone(t)
}

func TestProcessOutsideTheGroupDoesNotHoldUpATask(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("setsid"); err != nil {
		t.Skip("needs setsid")
	}
	// The daemon lives until the pipe that it shares with the task is closed.
	wantOutput(t, serve(t, shell(`setsid sh -c 'while echo >&2; do sleep 0.1; done' & echo 1`)).run("1"), "1")
}

// engine plays maprun, running a script over and over until it is killed.
func engine(mode, script string) {
	r := serve(&testing.B{}, inMode(mode, shell(script)))
	parallel(200, func(int) { r.run("1") })
}

func TestNoProcessOutlivesKill9(t *testing.T) {
	// The kill lands while more processes are starting.
	for round := range 9 {
		te := newTether(t)
		cmd := exec.Command(self("", "").Command[0], modes[round%3], te.forks("wait"))
		cmd.Env = append(os.Environ(), "TASK_TEST_ROLE=engine")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		te.awaitStart()
		if runtime.GOOS != "linux" {
			for range 63 { // only Linux can find a process that is caught starting
				te.awaitStart()
			}
		}
		if err := syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		_ = cmd.Wait()
		te.wantAllGone(t)
	}
}

func TestTasksLeadTheirOwnGroup(t *testing.T) {
	r := serve(t, self("lines", "lines"))
	var pid int
	_, _ = fmt.Sscan(string(r.say("pid").Output), &pid)
	if group, err := syscall.Getpgid(pid); err != nil || group != pid {
		t.Errorf("process %d is in group %d (%v), where a terminal's Ctrl-C would reach it", pid, group, err)
	}
}

func TestWarmProcessOutlivesTheCallersThread(t *testing.T) {
	r := serve(t, self("lines", "lines"))
	pids := map[string]bool{}
	for range 5 {
		parallel(1, func(int) {
			runtime.LockOSThread() // the thread ends with this goroutine
			pids[string(r.say("pid").Output)] = true
		})
	}
	if len(pids) != 1 {
		t.Errorf("processes: %v", pids)
	}
}

// engineWithFewFiles plays maprun with most of a low limit already used.
func engineWithFewFiles() {
	_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 64, Max: 64})
	for range 36 {
		_, _ = syscall.Dup(0)
	}
	r := serve(&testing.B{}, shell("sleep 0.01; cat"))
	parallel(30, func(i int) {
		if got := r.run(fmt.Sprint(i)); string(got.Output) != fmt.Sprint(i) {
			fmt.Println("failed:", got.Cause)
		}
	})
	r.Close()
	close(r.hints)
	for hint := range r.hints {
		fmt.Println(hint)
	}
}

func TestFewOpenFilesSlowsTasksAndFailsNone(t *testing.T) {
	t.Parallel()
	cmd := exec.Command(self("", "").Command[0])
	cmd.Env = append(os.Environ(), "TASK_TEST_ROLE=few-files")
	out, err := cmd.CombinedOutput()
	if err != nil || strings.Contains(string(out), "failed:") || !strings.Contains(string(out), "ulimit -n") {
		t.Errorf("%v: %s", err, out)
	}
}
