//go:build linux

package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"

	"github.com/maprun/maprun/parent"
)

const (
	itemsFile = "items.jsonl"
	stateDir  = ".maprun"
	runName   = "job"
	function  = "arn:aws:lambda:us-east-1:123456789012:function:"
)

func plainItem(i int) string { return `{"id":` + strconv.Itoa(i) + `}` }

func echo(_ context.Context, input json.RawMessage) (json.RawMessage, error) { return input, nil }

func oneTask(resource string) string {
	return fmt.Sprintf(`"Do":{"Type":"Task","Resource":%q,"End":true}`, resource)
}

func writeLines(path string, n int, line func(int) string) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	defer f.Close()
	w := bufio.NewWriter(f)
	for i := range n {
		fmt.Fprintln(w, line(i))
	}
	if err := w.Flush(); err != nil {
		return err
	}
	return f.Sync() // or the job's first fsync could pay for it
}

// A mapJob is a Distributed Map over a local file, run through the library.
// The zero value gives each plain item to a STANDARD child with one Go no-op task.
type mapJob struct {
	express bool
	jsonata bool
	fields  string // of the Map state, each followed by a comma
	states  string // of the child, which starts at Do
	batch   int
	config  string // maprun.yaml
	options parent.Options
	echo    parent.Func
	item    func(i int) string
	want    func(child int) string // the output, or "" for a failure; the default is the item
}

func (j mapJob) definition(file string) []byte {
	kind, flow, parameters := "STANDARD", `"ResultPath":null`, "Parameters"
	if j.express {
		kind = "EXPRESS"
	}
	language := "JSONPath"
	if j.jsonata {
		language, flow, parameters = "JSONata", `"Output":null`, "Arguments"
	}
	if j.batch > 0 {
		flow += fmt.Sprintf(`,"ItemBatcher":{"MaxItemsPerBatch":%d}`, j.batch)
	}
	return fmt.Appendf(nil, `{"QueryLanguage":%q,"StartAt":"Each","States":{"Each":{"Type":"Map","End":true,%s%s,
		"ItemReader":{"Resource":"arn:aws:states:::maprun:readFile","ReaderConfig":{"InputType":"JSONL"},%q:{"Path":%q}},
		"ItemProcessor":{"ProcessorConfig":{"Mode":"DISTRIBUTED","ExecutionType":%q},"StartAt":"Do","States":{%s}}}}}`,
		language, j.fields, flow, parameters, file, kind, cmp.Or(j.states, oneTask(function+"echo")))
}

func (j mapJob) itemAt(i int) string {
	if j.item == nil {
		return plainItem(i)
	}
	return j.item(i)
}

// open opens an engine, which is closed when the trial ends if not before.
func (j mapJob) open(t *trial) (*parent.Engine, error) {
	if j.config != "" {
		if err := os.WriteFile("maprun.yaml", []byte(j.config), 0o600); err != nil {
			return nil, err
		}
	}
	j.options.Functions = map[string]parent.Func{"echo": echo}
	if j.echo != nil {
		j.options.Functions["echo"] = j.echo
	}
	e, err := parent.Open(t.ctx, j.options)
	if err == nil {
		t.cleanup(func() { e.Close() })
	}
	return e, err
}

// runOn times the job on an open engine, and checks it.
func (j mapJob) runOn(t *trial, e *parent.Engine) error {
	if err := writeLines(itemsFile, t.n, j.itemAt); err != nil {
		return err
	}
	err := t.time(run, t.n, func() error {
		_, err := e.Run(t.ctx, parent.StartRequest{Name: runName, Definition: j.definition(itemsFile)})
		return err
	})
	if err != nil {
		return err
	}
	return j.check(t.ctx, e, runName, t.n)
}

func (j mapJob) measure(t *trial) error {
	e, err := j.open(t)
	if err != nil {
		return err
	}
	if err := j.runOn(t, e); err != nil {
		return err
	}
	if err := e.Close(); err != nil || j.options.State != "" {
		return err
	}
	return filepath.Walk(stateDir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			t.phases[run].DiskBytes += float64(info.Size())
		}
		return err
	})
}

// check reads back the stored outcome of every child of a run over n items.
func (j mapJob) check(ctx context.Context, e *parent.Engine, name string, n int) error {
	if j.batch > 0 {
		n /= j.batch
	}
	if j.want == nil {
		j.want = j.itemAt
	}
	i := 0
	for item, err := range e.Results(ctx, parent.ItemsRequest{Name: name}) {
		if err != nil {
			return err
		}
		want, status := j.want(i), parent.Succeeded
		if want == "" {
			status = parent.Failed
		}
		if item.Index != int64(i) || item.Status != status || string(item.Output) != want {
			return fmt.Errorf("child %d is %s with %.200q %s %s; want child %d %s with %.200q",
				item.Index, item.Status, item.Output, item.Error, item.Cause, i, status, want)
		}
		i++
	}
	if i != n {
		x, err := e.Describe(ctx, name)
		return errors.Join(err, fmt.Errorf("found %d results, want %d: %s %s", i, n, x.Error, x.Cause))
	}
	return nil
}

var waiting = mapJob{fields: `"MaxConcurrency":10000,`, states: `"Do":{"Type":"Wait","Seconds":1,"End":true}`}

// failing returns a job in which one item in every so many fails, until repaired.
func failing(every int64, repaired *atomic.Bool) mapJob {
	fails := func(i int64) bool { return i%every == every-1 && !repaired.Load() }
	return mapJob{
		fields: `"ToleratedFailurePercentage":100,`,
		echo: func(ctx context.Context, input json.RawMessage) (json.RawMessage, error) {
			if i := parent.TaskFrom(ctx).Index; fails(i) {
				return nil, fmt.Errorf("HTTP 429 from https://example.com/items/%d", i)
			}
			return input, nil
		},
		want: func(i int) string {
			if fails(int64(i)) {
				return ""
			}
			return plainItem(i)
		},
	}
}

// triage fails one item in 1,000, then times listing the failures and redriving
// them. Each of those includes opening the state, as a new command would.
func triage(t *trial) error {
	var repaired atomic.Bool
	j := failing(1000, &repaired)
	j.fields = `"RunAllItems":true,`
	if err := j.measure(t); err != nil {
		return err
	}
	reopened := func(phase string, work func(*parent.Engine) error) (e *parent.Engine, err error) {
		err = t.time(phase, t.n/1000, func() error {
			if e, err = j.open(t); err != nil {
				return err
			}
			return work(e)
		})
		return e, err
	}
	_, err := reopened("failures", func(e *parent.Engine) error {
		found, err := e.Failures(t.ctx, runName)
		if err == nil && (len(found.Groups) != 1 || found.Groups[0].Count != int64(t.n/1000)) {
			return fmt.Errorf("the failures are %+v; want one group of %d", found.Groups, t.n/1000)
		}
		return err
	})
	if err != nil {
		return err
	}
	repaired.Store(true)
	e, err := reopened("redrive", func(e *parent.Engine) error {
		if _, err := e.Redrive(t.ctx, parent.RedriveRequest{Name: runName}); err != nil {
			return err
		}
		_, err := e.Wait(t.ctx, runName)
		return err
	})
	if err != nil {
		return err
	}
	if ran := e.Stats().Tasks; ran != int64(t.n/1000) {
		return fmt.Errorf("the redrive ran %d tasks, want %d", ran, t.n/1000)
	}
	return j.check(t.ctx, e, runName, t.n)
}
