//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
)

// readers runs itemreader's own benchmarks, n times over.
func readers(t *trial) error {
	return goBenchmarks(t, "^Benchmark(CSV|JSONL)$", t.n, `ns/item`, func(ns float64) timing { return timing{Units: 1, Seconds: ns / 1e9} })
}

// largeFiles reads a file of n megabytes in each format.
func largeFiles(t *trial) error {
	os.Setenv("MAPRUN_BENCH_MB", strconv.Itoa(t.n))
	return goBenchmarks(t, "LargeFile", 1, `peak-MiB`, func(mib float64) timing { return timing{Units: 1, PeakMiB: mib} })
}

// goBenchmarks makes a phase of each benchmark, from the metric that it reports.
func goBenchmarks(t *trial, pattern string, times int, metric string, convert func(float64) timing) error {
	cmd := exec.CommandContext(t.ctx, "go", "test", "./itemreader", "-run", "^$", "-timeout", "0", "-bench", pattern, "-benchtime", fmt.Sprint(times, "x"))
	cmd.Dir = t.root
	out, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	for _, match := range regexp.MustCompile(`(?m)^Benchmark([\w/]+).*\s([\d.]+) `+metric).FindAllStringSubmatch(string(out), -1) {
		value, err := strconv.ParseFloat(match[2], 64)
		if err != nil {
			return err
		}
		t.phases[match[1]] = new(convert(value))
	}
	return nil
}
