// Package bench holds the job that every peer runs and the way it is measured.
package bench

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"time"
)

// Concurrency is the most items a durable peer may have in flight.
const Concurrency = 1000

// Item is both the input and the result of one unit of work.
type Item struct {
	ID int `json:"id"`
}

// Job describes one run.
type Job struct {
	Peer      string
	N         int
	Addr      string // where the peer's server listens, if it has one
	ServerPID int
}

// Parse reads the job from the command line.
func Parse() Job {
	var j Job
	flag.StringVar(&j.Peer, "peer", "", "peer name")
	flag.IntVar(&j.N, "n", 0, "number of items")
	flag.StringVar(&j.Addr, "addr", "", "server address")
	flag.IntVar(&j.ServerPID, "server-pid", 0, "server process to account for")
	flag.Parse()
	log.SetFlags(0)
	log.SetPrefix(j.Peer + ": ")
	if j.N < 1 {
		log.Fatal("-n must be positive")
	}
	return j
}

// Run times work, then checks off the clock that results returns every item
// exactly once, and prints the figures as a line of JSON.
func (j Job) Run(work func() error, results func() ([]Item, error)) {
	cpu := func() float64 { return treeCPU(os.Getpid()) + treeCPU(j.ServerPID) }
	stop := watchMemory(j.ServerPID)
	cpu0, start := cpu(), time.Now()
	Check(work())
	wall := time.Since(start).Seconds()
	used := cpu() - cpu0
	driver, server := stop()

	Check(verify(Must(results()), j.N))
	Check(json.NewEncoder(os.Stdout).Encode(map[string]float64{
		"units": float64(j.N), "seconds": wall, "cpuSeconds": used, "peakMiB": float64(driver+server) / 1024,
	}))
}

func verify(items []Item, n int) error {
	if len(items) != n {
		return fmt.Errorf("found %d results, want %d", len(items), n)
	}
	seen := make([]bool, n)
	for _, it := range items {
		if it.ID < 0 || it.ID >= n || seen[it.ID] {
			return fmt.Errorf("unexpected or repeated result %d", it.ID)
		}
		seen[it.ID] = true
	}
	return nil
}

// Check exits if err is not nil.
func Check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Must returns v, or exits if err is not nil.
func Must[T any](v T, err error) T {
	Check(err)
	return v
}
