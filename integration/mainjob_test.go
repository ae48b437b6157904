//go:build integration

package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

const (
	jobRows      = 100_000
	jobProcesses = 32
)

// rowWorker notes each row that it gets in the file "runs". Until "fixed" exists it
// fails one row in a hundred, and while "hold" exists it stands still at any row
// from 50,000 to 50,099.
const rowWorker = `while IFS= read -r line; do
	task=${line#*'"id":'} row=${line#*'"row":"'}
	task=${task%%,*} row=${row%%'"'*}
	echo "$row" >> runs
	case $row in 500??) [ -e hold ] && echo >> held; while [ -e hold ]; do sleep 0.1; done ;; esac
	case $line in *'"kind":"odd"'*) [ -e fixed ] || {
		echo "{\"id\":$task,\"errorType\":\"OddRow\",\"errorMessage\":\"cannot take row $row\"}"
		continue
	} ;; esac
	echo "{\"id\":$task,\"data\":$row}"
done
`

func isOdd(row int) bool { return row%100 == 7 }

// A csvJob is a map over a CSV in MinIO, with its results written back there.
type csvJob struct {
	*workdir
	bucket *bucket
	args   []string
}

func eachCSVJob(t *testing.T, test func(t *testing.T, job csvJob)) {
	for name, flag := range map[string]string{"STANDARD": "--express=false", "EXPRESS": "--express"} {
		t.Run(name, func(t *testing.T) {
			w, b := newWorkdir(t), newBucket(t)
			csv := []byte("row,kind\n")
			for row := range jobRows {
				csv = fmt.Appendf(csv, "%d,%s\n", row, map[bool]string{true: "odd", false: "plain"}[isOdd(row)])
			}
			b.put("rows.csv", csv)
			w.write("worker.sh", rowWorker)
			test(t, csvJob{w, b, []string{"map", b.url("rows.csv"), "--name", "job", "--out", b.url("out"), flag,
				"--mode", "lines", "-j", strconv.Itoa(jobProcesses), "--", "sh", "worker.sh"}})
		})
	}
}

// runs returns how often the worker has got each row since this was last asked.
func (job csvJob) runs() []int {
	path := filepath.Join(job.dir, "runs")
	text, err := os.ReadFile(path)
	must(job.t, err)
	must(job.t, os.Remove(path))
	runs := make([]int, jobRows)
	for field := range strings.FieldsSeq(string(text)) {
		row, err := strconv.Atoi(field)
		must(job.t, err)
		runs[row]++
	}
	return runs
}

func (job csvJob) wantRuns(what string, got []int, want func(row int) bool) {
	job.t.Helper()
	for row, n := range got {
		if n > 1 || n == 1 != want(row) {
			job.t.Fatalf("%s: row %d came %d times", what, row, n)
		}
	}
}

// wantEachRowOnce reads the latest manifest, and the files that it names, with minio-go.
func (job csvJob) wantEachRowOnce(folder string) {
	t := job.t
	t.Helper()
	var manifest struct {
		ResultFiles map[string][]struct {
			Key  string
			Size int
		}
	}
	for _, key := range job.bucket.keys("out/") {
		if strings.HasSuffix(key, "/"+folder+"/manifest.json") {
			must(t, json.Unmarshal(job.bucket.get(key), &manifest))
		}
	}
	if files := manifest.ResultFiles; len(files["FAILED"])+len(files["PENDING"]) > 0 {
		t.Errorf("the manifest names %v", files)
	}
	results := make([]int, jobRows)
	for _, file := range manifest.ResultFiles["SUCCEEDED"] {
		body := job.bucket.get(file.Key)
		if len(body) != file.Size {
			t.Errorf("%s has %d bytes, not %d", file.Key, len(body), file.Size)
		}
		for line := range bytes.Lines(body) {
			var result struct {
				Index, Output int
				Input         struct{ Row string }
			}
			must(t, json.Unmarshal(line, &result))
			if result.Output != result.Index || result.Input.Row != strconv.Itoa(result.Index) {
				t.Fatalf("%s holds %s", file.Key, line)
			}
			results[result.Output]++
		}
	}
	job.wantRuns("the manifest", results, func(int) bool { return true })
	job.run(0, "verify", "job")
}

func TestRedriveRunsExactlyTheRowsThatFailed(t *testing.T) {
	eachCSVJob(t, func(t *testing.T, job csvJob) {
		job.run(1, job.args...)
		job.wantRuns("the first run", job.runs(), func(int) bool { return true })
		groups, _ := job.run(0, "failures", "job")
		wantSaid(t, groups, "1,000 x OddRow")

		job.write("fixed", "")
		job.run(0, "redrive", "job")
		job.wantRuns("the redrive", job.runs(), isOdd)
		job.wantEachRowOnce("Redrive-1")
	})
}

func TestRedriveAfterAKillNeedsNoInputAndRepeatsOnlyTheRunningRows(t *testing.T) {
	eachCSVJob(t, func(t *testing.T, job csvJob) {
		hold := job.write("hold", "")
		cmd := job.command(job.args...)
		must(t, cmd.Start())
		for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
			if held, _ := os.ReadFile(filepath.Join(job.dir, "held")); len(held) > 0 {
				break
			} else if time.Since(began) > 5*time.Minute {
				t.Fatal("the run never reached its middle")
			}
		}
		must(t, cmd.Process.Kill())
		_ = cmd.Wait() // it was killed
		must(t, os.Remove(hold))
		job.bucket.remove("rows.csv")
		status, _ := job.run(0, "status", "job", "--json")
		wantSaid(t, status, `"interrupted": true`)
		before := job.runs()

		job.write("fixed", "")
		job.run(0, "redrive", "job")
		repeated := 0
		for row, after := range job.runs() {
			switch total := before[row] + after; {
			case before[row] > 1 || after > 1 || total == 0 || isOdd(row) && row < 50_000 && after == 0:
				t.Fatalf("row %d came %d times before the kill and %d after", row, before[row], after)
			case total == 2 && !isOdd(row):
				repeated++
			}
		}
		if repeated > jobProcesses {
			t.Errorf("%d rows were repeated, but only %d can have been running", repeated, jobProcesses)
		}
		job.wantEachRowOnce("Redrive-1")
	})
}
