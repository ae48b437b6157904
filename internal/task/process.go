package task

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"
)

const (
	// exitGrace is how long a process's children may keep its pipes open after
	// it exits, and how long an idle one gets to exit when its input ends.
	exitGrace = time.Second

	// pipeRoom is how much an empty pipe is sure to take without blocking.
	pipeRoom = 4096
)

// streams says how a process's standard streams are wired.
type streams struct {
	input  []byte // if not nil, all of standard input, at most pipeRoom bytes
	logAll bool   // standard output goes to the log too
}

// A process is a running program and the process group that it leads.
type process struct {
	launcher *launcher
	child    *child
	stdin    *os.File    // nil if the input was given at the start
	stdout   *outputPipe // nil if it goes to the log
	log      *logPipe
	killFunc func() // kill, bound once so that a watch need not allocate it

	exited chan struct{}
	status exitStatus // set before exited is closed

	mu       sync.Mutex
	grace    *time.Timer
	killed   bool
	lingered bool // it was killed after it exited, for the sake of its children
}

type exitStatus struct {
	success     bool
	interrupted bool   // by SIGINT
	text        string // such as "exit status 3"
}

func startProcess(k *keeper, prog program, s streams) (_ *process, err error) {
	var ours, theirs [3]*os.File // by descriptor
	defer func() {
		for i := range ours {
			_ = theirs[i].Close()
			if err != nil {
				_ = ours[i].Close()
			}
		}
	}()
	if theirs[0], ours[0], err = os.Pipe(); err != nil {
		return nil, err
	}
	if s.input != nil {
		if _, err = ours[0].Write(s.input); err != nil {
			return nil, err
		}
		_ = ours[0].Close()
		ours[0] = nil
	}
	if ours[2], theirs[2], err = os.Pipe(); err != nil {
		return nil, err
	}
	if s.logAll {
		theirs[1] = theirs[2]
	} else if ours[1], theirs[1], err = os.Pipe(); err != nil {
		return nil, err
	}
	c, err := k.spawn(prog, theirs)
	if err != nil {
		return nil, err
	}
	p := &process{child: c, stdin: ours[0], log: newLogPipe(ours[2]), exited: make(chan struct{})}
	if ours[1] != nil {
		p.stdout = &outputPipe{ours[1]}
	}
	p.killFunc = p.kill
	go p.reap()
	return p, nil
}

func (p *process) reap() {
	p.status = p.child.wait()
	p.mu.Lock()
	if !p.killed {
		p.grace = time.AfterFunc(exitGrace, p.killLeftovers)
	}
	p.mu.Unlock()
	close(p.exited)
}

func (p *process) killLeftovers() {
	p.mu.Lock()
	if !p.killed {
		p.lingered = true
	}
	p.mu.Unlock()
	p.kill()
}

// kill ends the process group. It also wakes whoever waits on the pipes, which
// a descendant that left the group could hold open for ever.
func (p *process) kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.killed {
		return
	}
	p.killed = true
	if p.grace != nil {
		p.grace.Stop()
	}
	p.child.kill()
	_ = p.stdin.Close()
	if p.stdout != nil {
		stopWaiting(p.stdout.file)
	}
	stopWaiting(p.log.file)
}

// release ends the process group, frees what it held and returns the last of
// its log. After it, status and lingered are settled.
func (p *process) release() (log string) {
	p.kill()
	<-p.exited
	<-p.log.done
	p.child.killStrays(p.log.file)
	log = p.log.take()
	_ = p.log.file.Close()
	if p.stdout != nil {
		_ = p.stdout.file.Close()
	}
	p.launcher.released(p)
	return log
}

// awaitExit gives a process that is expected to exit a moment to do so.
func (p *process) awaitExit() bool {
	timer := time.NewTimer(exitGrace)
	defer timer.Stop()
	select {
	case <-p.exited:
		return true
	case <-timer.C:
		return false
	}
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// An outputPipe reads a process's standard output. After a kill it gives what
// had been written and then ends.
type outputPipe struct{ file *os.File }

func (o *outputPipe) Read(b []byte) (int, error) {
	n, err := o.file.Read(b)
	if err != nil && errors.Is(err, os.ErrDeadlineExceeded) {
		if n = readReady(o.file, b); n > 0 {
			return n, nil
		}
		return 0, io.EOF
	}
	return n, err
}

// A watch kills a process when its task is cancelled or runs out of time.
type watch struct {
	limit      time.Duration
	timer      *time.Timer
	stopCancel func() bool
}

func (p *process) watch(ctx context.Context, limit time.Duration) watch {
	w := watch{limit: limit}
	if ctx.Done() != nil {
		w.stopCancel = context.AfterFunc(ctx, p.killFunc)
	}
	if limit > 0 {
		w.timer = time.AfterFunc(limit, p.killFunc)
	}
	return w
}

// stop ends the watch. If it had fired, the Result says why.
func (w watch) stop() (r Result, fired bool) {
	if w.timer != nil && !w.timer.Stop() {
		r, fired = TimedOut(w.limit), true
	}
	if w.stopCancel != nil && !w.stopCancel() {
		r, fired = Cancelled(), true
	}
	return r, fired
}
