//go:build unix

package task

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"
)

// A keeper starts processes so that they end when maprun does, however it ends.
type keeper struct {
	caveat   string
	guardian *guardian // nil if caveat says why
	requests chan func()
	threads  sync.WaitGroup
}

func newKeeper() (*keeper, error) {
	k := &keeper{requests: make(chan func())}
	var err error
	if k.guardian, err = startGuardian(); isShortage(err) {
		return nil, err
	} else if err != nil {
		k.caveat = fmt.Sprintf("if maprun is killed, processes that its tasks started may be left running: cannot start their guardian: %v", err)
	}
	// Linux sends the parent-death signal when the thread that forked ends, and
	// Go ends a thread if any goroutine exits while locked to it. So forks are
	// made on threads that nothing else can use.
	for range min(runtime.GOMAXPROCS(0), 8) {
		k.threads.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			for request := range k.requests {
				request()
			}
		})
	}
	return k, nil
}

func (k *keeper) close() {
	close(k.requests)
	k.threads.Wait()
	k.guardian.close()
}

// A child is a process that leads its own group, which a terminal's Ctrl-C does
// not reach.
type child struct {
	pid      int
	pidfd    int // -1 where there is none
	guardian *guardian
	row      int
	stderr   uint64 // the pipe's inode, by which descendants are known
}

func (k *keeper) spawn(p program, files [3]*os.File) (*child, error) {
	c := &child{pidfd: -1, guardian: k.guardian}
	attr := &syscall.ProcAttr{
		Dir:   p.dir,
		Env:   p.env,
		Files: []uintptr{files[0].Fd(), files[1].Fd(), files[2].Fd()},
		Sys:   c.attributes(),
	}
	var stat syscall.Stat_t
	_ = syscall.Fstat(int(attr.Files[2]), &stat)
	c.stderr = stat.Ino
	done := make(chan error)
	k.requests <- func() {
		var err error
		c.row = c.guardian.expect(c.stderr)
		if c.pid, err = syscall.ForkExec(p.path, p.args, attr); err == nil {
			c.guardian.record(c.row, c.pid, c.stderr)
		}
		done <- err
	}
	if err := <-done; err != nil {
		c.guardian.forget(c.row)
		return nil, err
	}
	return c, nil
}

func (c *child) wait() exitStatus {
	c.awaitExit()
	status, err := reap(c.pid)
	switch {
	case err != nil:
		return exitStatus{text: "exit status unknown: " + err.Error()}
	case status.Signaled():
		return exitStatus{text: "signal: " + status.Signal().String(), interrupted: status.Signal() == syscall.SIGINT}
	case status.ExitStatus() == 0:
		return exitStatus{text: "exit status 0", success: true}
	}
	return exitStatus{text: fmt.Sprint("exit status ", status.ExitStatus())}
}

func reap(pid int) (status syscall.WaitStatus, err error) {
	for {
		if _, err = syscall.Wait4(pid, &status, 0, nil); err != syscall.EINTR {
			return status, err
		}
	}
}

// kill is called once. The guardian forgets the group at once, since its number
// may now be given to another.
func (c *child) kill() {
	_ = syscall.Kill(-c.pid, syscall.SIGKILL)
	c.guardian.forget(c.row)
}

func isShortage(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return errno == syscall.EMFILE || errno == syscall.ENFILE || errno == syscall.EAGAIN || errno == syscall.ENOMEM
}

// processLimit is how many processes fit within the limit on open files, with
// room left for the store and the buckets.
func processLimit() int {
	const filesEach = 5
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		limit.Cur = 1024
	}
	files := int(min(limit.Cur, 1<<24))
	return max(1, min((files-min(files/2, 256))/filesEach, maxProcesses))
}
