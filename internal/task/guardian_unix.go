//go:build unix

package task

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// guardianScript sleeps until its input ends, which happens when maprun does,
// even by kill -9. It then kills each process group in the table on descriptor 3.
//
// A row with no group yet is a process caught while starting. It may have forked
// already, so where there is a /proc its group is found by the pipe that it was
// given as standard error.
//
// It is a shell, rather than this program run again, so that it starts in a
// millisecond and runs none of a library user's init functions.
const guardianScript = `trap '' HUP INT TERM
read -r _
while read -r group pipe; do
	if [ "$group" -gt 1 ]; then kill -s KILL -- "-$group"; fi
	if [ "$pipe" -gt 0 ]; then starting="$starting $pipe"; fi
done <&3
for pipe in $starting; do
	for link in $(find /proc/[0-9]*/fd/2 -prune -lname "pipe:?$pipe?"); do
		read -r stat <"${link%/fd/2}/stat" && set -- ${stat##*) } && [ "$3" -gt 1 ] && kill -s KILL -- "-$3"
	done
done`

// A guardian is a process that outlives maprun just long enough to end its
// tasks. It is never woken before that: maprun keeps its table in a shared file,
// in rows of one width. A nil guardian does nothing.
type guardian struct {
	cmd      *exec.Cmd
	lifeline *os.File
	table    *os.File

	mu   sync.Mutex
	rows int
	free []int
}

func startGuardian() (*guardian, error) {
	table, err := scratchFile()
	if err != nil {
		return nil, err
	}
	input, lifeline, err := os.Pipe()
	if err != nil {
		_ = table.Close()
		return nil, err
	}
	defer input.Close()
	cmd := exec.Command("/bin/sh", "-c", guardianScript, "task-guardian")
	cmd.Dir, cmd.Env = "/", []string{"PATH=/usr/bin:/bin"}
	cmd.Stdin, cmd.ExtraFiles = input, []*os.File{table}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		_ = table.Close()
		_ = lifeline.Close()
		return nil, err
	}
	return &guardian{cmd: cmd, lifeline: lifeline, table: table}, nil
}

// expect takes a row for a process about to start with this standard error.
func (g *guardian) expect(stderr uintptr) (row int) {
	if g == nil {
		return 0
	}
	var pipe syscall.Stat_t
	_ = syscall.Fstat(int(stderr), &pipe)
	g.mu.Lock()
	defer g.mu.Unlock() // held while writing, so that the table has no holes
	if last := len(g.free) - 1; last >= 0 {
		row, g.free = g.free[last], g.free[:last]
	} else {
		row = g.rows
		g.rows++
	}
	g.record(row, 0, pipe.Ino)
	return row
}

func (g *guardian) record(row, group int, pipe uint64) {
	if g != nil {
		line := fmt.Appendf(nil, "%10d %20d\n", group, pipe)
		_, _ = g.table.WriteAt(line, int64(row*len(line)))
	}
}

func (g *guardian) forget(row int) {
	if g == nil {
		return
	}
	g.record(row, 0, 0)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.free = append(g.free, row)
}

// close dismisses the guardian, once every process is gone.
func (g *guardian) close() {
	if g == nil {
		return
	}
	_ = g.cmd.Process.Kill()
	_ = g.cmd.Wait()
	_ = g.lifeline.Close()
	_ = g.table.Close()
}
