package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const ticksPerSecond = 100

// read returns a /proc file, or "" if its process has gone.
func read(path string) string {
	b, _ := os.ReadFile(path)
	return string(b)
}

func sum(fields ...string) (total int) {
	for _, f := range fields {
		n, _ := strconv.Atoi(f)
		total += n
	}
	return total
}

// descendants lists every live process below pid.
func descendants(pid int) (pids []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		for f := range strings.FieldsSeq(read(list)) {
			child := sum(f)
			pids = append(append(pids, child), descendants(child)...)
		}
	}
	return pids
}

// treeCPU is the user and system seconds of pid and its descendants, live or reaped.
func treeCPU(pid int) float64 {
	ticks := 0
	for _, p := range append(descendants(pid), pid) {
		stat := read(fmt.Sprintf("/proc/%d/stat", p))
		if f := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]); len(f) > 14 {
			ticks += sum(f[11:15]...) // utime, stime, cutime, cstime
		}
	}
	return float64(ticks) / ticksPerSecond
}

// rss is the resident KiB of related processes. File-backed and shared pages
// are counted once, from the process that has the most.
func rss(pids ...int) int {
	private, shared := 0, 0
	for _, p := range pids {
		kib := map[string]string{}
		for line := range strings.Lines(read(fmt.Sprintf("/proc/%d/status", p))) {
			if f := strings.Fields(line); len(f) > 1 {
				kib[f[0]] = f[1]
			}
		}
		private += sum(kib["RssAnon:"])
		shared = max(shared, sum(kib["RssFile:"], kib["RssShmem:"]))
	}
	return private + shared
}

// watchMemory samples until stop is called, which returns the peak KiB of this
// process and of the server.
func watchMemory(serverPID int) (stop func() (driver, server int)) {
	var driver, server int
	sample := func() {
		others := append(descendants(serverPID), serverPID)
		driver, server = max(driver, rss(os.Getpid())), max(server, rss(others...))
	}
	done := make(chan struct{})
	go func() {
		for tick := time.Tick(250 * time.Millisecond); ; {
			select {
			case <-tick:
				sample()
			case <-done:
				return
			}
		}
	}()
	return func() (int, int) {
		done <- struct{}{}
		sample()
		return driver, server
	}
}
