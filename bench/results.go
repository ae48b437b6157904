//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"
)

// results hold the latest measurement of each row, by name.
type results map[string]result

type result struct {
	Machine machine `json:"machine"`
	Rounds  []pair  `json:"rounds"` // none if a server that it needs is missing
	Failed  bool    `json:"failed,omitempty"`
}

// A pair was measured back to back. Theirs is zero if there is no peer, or it is not installed.
type pair struct {
	Ours   timing `json:"ours"`
	Theirs timing `json:"theirs,omitzero"`
}

type machine struct {
	Hardware    string  `json:"hardware"`
	Commit      string  `json:"commit"`
	Date        string  `json:"date"`
	FsyncMillis float64 `json:"fsyncMillis"`
}

func describeMachine() (machine, error) {
	commit, _ := exec.Command("git", "rev-parse", "--short", "HEAD").Output()
	m := machine{
		Hardware: fmt.Sprintf("%d cores (%s), %.0f GiB, %s", runtime.NumCPU(), procField(readProc("/proc/cpuinfo"), "model name"),
			procKiB(readProc("/proc/meminfo"), "MemTotal")/(1<<20), runtime.Version()),
		Commit: strings.TrimSpace(string(commit)),
		Date:   time.Now().Format(time.DateOnly),
	}
	f, err := os.CreateTemp("", "maprun-bench-")
	if err != nil {
		return m, err
	}
	defer os.Remove(f.Name())
	defer f.Close()
	times := make([]float64, 101)
	for i := range times {
		start := time.Now()
		if _, err := f.WriteString(plainItem(i)); err != nil {
			return m, err
		}
		if err := f.Sync(); err != nil {
			return m, err
		}
		times[i] = time.Since(start).Seconds() * 1e3
	}
	m.FsyncMillis = median(times)
	return m, nil
}

func readResults(path string) (r results, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, &r); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

// mergeInto replaces these rows in a file, keeps its others, and returns them all.
func (r results) mergeInto(path string) (results, error) {
	all, err := readResults(path)
	if errors.Is(err, fs.ErrNotExist) {
		all = results{}
	} else if err != nil {
		return nil, err
	}
	maps.Copy(all, r)
	var lines []string // a row to a line, so that a diff shows what was measured again
	for _, name := range slices.Sorted(maps.Keys(all)) {
		text, err := json.Marshal(all[name])
		if err != nil {
			return nil, err
		}
		lines = append(lines, fmt.Sprintf("%q: %s", name, text))
	}
	return all, os.WriteFile(path, []byte("{\n"+strings.Join(lines, ",\n")+"\n}\n"), 0o644)
}

// series returns a figure for each round, and its ratio for each that has a peer.
func (r result) series(f figure) (ours, theirs, ratios []float64) {
	for _, p := range r.Rounds {
		ours = append(ours, f.of(p.Ours))
		if p.Theirs.Units > 0 {
			theirs = append(theirs, f.of(p.Theirs))
			ratios = append(ratios, f.of(p.Ours)/f.of(p.Theirs))
		}
	}
	return ours, theirs, ratios
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
