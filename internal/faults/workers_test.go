//go:build unix

package faults

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// Each worker serves items 0 and 2, and misbehaves at item 1 until it is repaired.
// It lists in "pids" the processes that maprun has to end.
var workers = map[string]string{
	"once": `echo $MAPRUN_ITEM_INDEX >>runs
if [ $MAPRUN_ITEM_INDEX = 1 ] && [ ! -e repaired ]; then echo $$ >>pids; %s; fi
echo "item $MAPRUN_ITEM_INDEX."`,
	"lines": `while read -r line; do
  item=${line##*:\"}; item=${item%%%%\"*}
  echo $item >>runs
  if [ $item = 1 ] && [ ! -e repaired ]; then echo $$ >>pids; %s; fi
  echo "${line%%%%,*},\"data\":\"item $item.\"}"
done`,
}

func TestUnrulyWorkers(t *testing.T) {
	for _, tt := range []struct {
		name, script, flags string
		once, lines         string // what each mode says
	}{
		{"forks and hangs", "trap '' TERM; for i in 1 2 3; do sleep 600 & echo $! >>pids; done; wait", "--timeout 1s", "States.Timeout", "States.Timeout"},
		{"forks and dies", "sleep 600 & echo $! >>pids; exit 3", "", "status 3", "status 3"},
		{"floods stdout with lines", "yes chatter", "", "States.DataLimitExceeded", "chatter"},
		{"floods stdout with one line", "cat /dev/zero", "", "States.DataLimitExceeded", "States.DataLimitExceeded"},
		{"floods stderr", "yes chatter | head -n 300000 >&2; echo last words >&2; exit 1", "", "last words", "last words"},
	} {
		for mode, want := range map[string]string{"once": tt.once, "lines": tt.lines} {
			t.Run(tt.name+"/"+mode, func(t *testing.T) {
				j := newJob(t)
				j.write("maprun.yaml", "limits: {payloadBytes: 1MiB}")
				j.write("items.txt", numbers(3))
				j.write("work.sh", fmt.Sprintf(workers[mode], tt.script))
				p := j.run(1, "maprun map items.txt --name job -j 1 --mode "+mode+" "+tt.flags+" -- sh work.sh")
				if p.says(want, "2 succeeded", "maprun redrive job"); p.stderr.Len() > 4096 {
					t.Errorf("%d bytes reached the terminal", p.stderr.Len())
				}
				j.awaitEnded(j.read("pids"))
				j.write("repaired", "")
				j.run(0, "maprun redrive job")
				j.wantFinished(3, 1)
			})
		}
	}
}

func TestWorkerThatNeverReads(t *testing.T) {
	const items = 2
	begin := func(t *testing.T) *job {
		j := newJob(t)
		j.write("items.txt", strings.Repeat(strings.Repeat("x", 200<<10)+"\n", items)) // more than a pipe holds
		return j
	}
	t.Run("once", func(t *testing.T) {
		j := begin(t)
		j.write("work.sh", `echo $MAPRUN_ITEM_INDEX >>runs; echo "item $MAPRUN_ITEM_INDEX."`)
		j.run(0, "maprun map items.txt --name job -- sh work.sh")
		j.wantFinished(items, 0)
	})
	t.Run("lines", func(t *testing.T) {
		j := begin(t)
		j.write("work.sh", "echo $$ >>pids; sleep 600")
		j.run(1, "maprun map items.txt --name job -j 2 --mode lines --timeout 1s -- sh work.sh").says("2 x States.Timeout")
		j.awaitEnded(j.read("pids"))
		j.run(0, `maprun resume job -- sh -c 'tee -a runs'`)
		j.run(0, "maprun verify job")
		if got := strings.Count(j.read("runs"), "\n"); got != items {
			t.Errorf("the worker was given %d tasks, want %d", got, items)
		}
	})
}

// awaitEnded takes a zombie for ended, since a container may have nothing that reaps orphans.
func (j *job) awaitEnded(pids string) {
	j.Helper()
	for _, id := range strings.Fields(pids) {
		pid, err := strconv.Atoi(id)
		j.must(err)
		j.await("process "+id+" to end", func() bool {
			stat, _ := os.ReadFile("/proc/" + id + "/stat")
			return errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) || strings.Contains(string(stat), ") Z ")
		})
	}
}
