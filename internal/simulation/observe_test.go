package simulation

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/parent"
)

const jobName = "job"

// sightings are what the engine has reported. No crash may take any of it back.
type sightings struct {
	through   *process // the last that was asked
	exists    bool
	attempts  int
	revision  int // the latest that a resume may have brought in
	events    []uint64
	succeeded map[child]bool
}

func newSightings() sightings { return sightings{succeeded: map[child]bool{}} }

// look reads the execution through p and checks all that it says. If no process is
// running the execution, it is quiet, and more must agree.
func (w *world) look(p *process, quiet bool) (e parent.Execution, ok bool) {
	// An owner answers from its cache, which trails what others see in the bucket until the bucket replies.
	if w.inBucket && p != w.seen.through {
		time.Sleep(200 * time.Millisecond)
	}
	if w.seen.through = p; w.inBucket && p.isCutOff() {
		return e, false
	}
	var problem error
	if ok = p.call("look", func(ctx context.Context) error {
		e, problem = p.Describe(ctx, jobName)
		return problem
	}); !ok {
		w.locked(func() {
			if refusal, _ := problem.(*parent.Refusal); refusal != nil && w.seen.exists && !p.dead { //nolint:errorlint // never wrapped
				w.violation("promise 3: the execution is gone: %v", refusal)
			}
		})
		return e, false
	}
	w.locked(func() {
		if len(e.Attempts) < w.seen.attempts {
			w.violation("promise 3: there are %d attempts, after %d were acknowledged", len(e.Attempts), w.seen.attempts)
		}
		w.seen.exists, w.seen.attempts = true, len(e.Attempts)
	})
	return e, w.lookAtHistory(p) && w.lookAtRuns(p, e.MapRuns, quiet)
}

func (w *world) lookAtHistory(p *process) bool {
	var page parent.HistoryPage
	from := max(len(w.seen.events)-1, 0) // the last event seen stands for all before it
	if !p.call("look at history", func(ctx context.Context) (err error) {
		page, err = p.History(ctx, parent.HistoryRequest{Name: jobName, From: int64(from + 1), Limit: 1000})
		return err
	}) {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	events := slices.Clone(w.seen.events[:from])
	for _, e := range page.Events {
		if events = append(events, hash(e.Type, e.State, e.Timestamp.UnixMilli(), e.Error, len(e.Data))); e.ID != int64(len(events)) || e.PreviousEventID >= e.ID {
			w.violation("event %d has the id %d, and follows %d", len(events), e.ID, e.PreviousEventID)
		}
	}
	if len(events) < len(w.seen.events) || !slices.Equal(events[:len(w.seen.events)], w.seen.events) {
		w.violation("promise 3: event %d of the history is not as it was reported", from+1)
	}
	w.seen.events = events
	return true
}

func runID(mapRunArn string) arn.ID {
	a, _ := arn.Parse(mapRunArn)
	id, _, _ := arn.ParseName(a.Name)
	return id
}

func (w *world) lookAtRuns(p *process, runs []parent.MapRun, quiet bool) bool {
	for _, run := range runs {
		var page parent.ItemPage
		if !p.call("look at items", func(ctx context.Context) error {
			page = parent.ItemPage{}
			for item, err := range p.Results(ctx, parent.ItemsRequest{Name: run.MapRunArn}) {
				if err != nil {
					return err
				}
				kept := *item
				kept.Input, kept.Output = bytes.Clone(item.Input), bytes.Clone(item.Output)
				page.Items = append(page.Items, kept)
			}
			return nil
		}) {
			return false
		}
		w.locked(func() {
			w.checkCounts(run)
			w.checkItems(run, page.Items)
			if quiet {
				w.checkQuietRun(run, page.Items)
			}
		})
		if quiet && !w.lookInside(p, run, page.Items) {
			return false
		}
	}
	return true
}

func nestsRuns(s *step) bool {
	return slices.ContainsFunc(slices.Concat(s.flows...), func(inner *step) bool {
		return inner.distributed() || inner.kind != kindCall && nestsRuns(inner)
	})
}

// lookInside checks the Map Runs that a run's children started.
func (w *world) lookInside(p *process, run parent.MapRun, items []parent.Item) bool {
	a, _ := arn.Parse(run.MapRunArn)
	for _, item := range items {
		if item.Status == parent.Pending || !nestsRuns(w.model.maps[run.State]) {
			continue
		}
		var e parent.Execution
		if !p.call("look at a child", func(ctx context.Context) (err error) {
			name, _ := arn.Child(a.Machine, a.Label, runID(run.MapRunArn), item.Index, false)
			e, err = p.Describe(ctx, name)
			return err
		}) || !w.lookAtRuns(p, e.MapRuns, true) {
			return false
		}
	}
	return true
}

// The checks below run with the world locked.

func (w *world) checkCounts(run parent.MapRun) {
	s := w.model.maps[run.State]
	batch := max(s.batch, 1)
	for c, total := range map[*parent.Counts]int{&run.ItemCounts: s.times, &run.ExecutionCounts: (s.times + batch - 1) / batch} {
		parts := []int64{c.Pending, c.Running, c.Succeeded, c.Failed, c.TimedOut, c.Aborted, c.PendingRedrive}
		var sum int64
		for _, n := range parts {
			sum += n
		}
		unread := c.Total == 0 && run.Status != parent.Succeeded
		if slices.Min(parts) < 0 || sum != c.Total || sum != int64(total) && !unread || run.Status != parent.Running && c.Running+c.PendingRedrive > 0 {
			w.violation("promise 1: %s is %s, and should count %d: %+v", s.name, run.Status, total, *c)
		}
	}
	allowed := int64(s.tolerated)
	if s.tolerance == "ToleratedFailurePercentage" {
		allowed = allowed * int64(s.times) / 100
	}
	if c := run.ItemCounts; run.Status == parent.Succeeded && (c.Total-c.Succeeded > allowed || c.Pending > 0) {
		w.violation("%s succeeded, although it tolerates %d failures: %+v", s.name, allowed, c)
	}
}

func (w *world) checkItems(run parent.MapRun, items []parent.Item) {
	s := w.model.maps[run.State]
	for i, item := range items {
		var batch struct{ Items []datum }
		if json.Unmarshal(item.Input, &batch) == nil && s.batch == 0 {
			batch.Items = make([]datum, 1)
			_ = json.Unmarshal(item.Input, &batch.Items[0])
		}
		first := i * max(s.batch, 1)
		whole := item.Index == int64(i) && len(batch.Items) == min(max(s.batch, 1), s.times-first)
		for n, d := range batch.Items {
			whole = whole && strings.HasSuffix(d.At, fmt.Sprintf("/%s#%d", s.name, first+n))
		}
		if !whole {
			w.violation("promise 1: child %d of %s has the index %d and the input %.300s", i, s.name, item.Index, item.Input)
			return
		}
		c := child{runID(run.MapRunArn), item.Index}
		if item.Status == parent.Succeeded {
			w.checkOutput(batch.Items[0].At, item.Output, w.model.children[batch.Items[0].At])
			w.seen.succeeded[c] = true
		} else if w.seen.succeeded[c] {
			w.violation("promise 3: %s was reported as a success, and is now %s", batch.Items[0].At, item.Status)
		}
	}
}

func (w *world) checkOutput(of string, text []byte, want datum) {
	var got datum
	if err := json.Unmarshal(text, &got); err != nil || got.At != want.At || got.Sum != want.Sum {
		w.violation("promise 6: the output of %s is %.200s, want %+v", of, text, want)
	}
}

// checkQuietRun compares the counts, the items and the result files.
func (w *world) checkQuietRun(run parent.MapRun, items []parent.Item) {
	found, c := map[parent.Status]int64{}, run.ExecutionCounts
	for _, item := range items {
		found[item.Status]++
	}
	for status, n := range map[parent.Status]int64{parent.Pending: c.Pending, parent.Running: c.Running, parent.Succeeded: c.Succeeded,
		parent.Failed: c.Failed, parent.TimedOut: c.TimedOut, parent.Aborted: c.Aborted, parent.PendingRedrive: c.PendingRedrive} {
		if found[status] != n {
			w.violation("promise 1: the items of %s are %v, but its counts are %+v", run.State, found, c)
		}
	}
	if !w.model.maps[run.State].writer || run.Status != parent.Succeeded && c.ResultsWritten == 0 {
		return
	}
	var written []parent.Item
	for _, key := range w.checkManifestFiles(strings.TrimPrefix(run.Manifest, "s3://bucket/")) {
		for line := range bytes.Lines(w.objects[key].data) {
			var item parent.Item
			_ = json.Unmarshal(line, &item) // a bad line matches no item
			written = append(written, item)
		}
	}
	slices.SortFunc(written, func(a, b parent.Item) int { return int(a.Index - b.Index) })
	if !slices.EqualFunc(written, items, func(a, b parent.Item) bool {
		return a.Index == b.Index && a.Status == b.Status && bytes.Equal(a.Output, b.Output)
	}) {
		w.violation("promise 7: the %d records under %s do not match the run's %d children", len(written), run.Manifest, len(items))
	}
}

// checkManifestFiles returns the files that a manifest names.
func (w *world) checkManifestFiles(key string) (files []string) {
	var manifest struct {
		ResultFiles map[string][]struct {
			Key  string
			Size int
		}
	}
	if err := json.Unmarshal(w.objects[key].data, &manifest); err != nil {
		w.violation("promise 7: the manifest %q: %v", key, err)
	}
	for _, list := range manifest.ResultFiles {
		for _, f := range list {
			if o, there := w.objects[f.Key]; !there || len(o.data) != f.Size {
				w.violation("promise 7: %s names %s, which is not there with %d bytes", key, f.Key, f.Size)
			}
			files = append(files, f.Key)
		}
	}
	return files
}
