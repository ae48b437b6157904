package store_test

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/status"
	. "github.com/maprun/maprun/internal/store"
)

// Successes are stored in blocks of this many.
const blockSize = 256

func quickly(t *testing.T, checks int) {
	for name, value := range map[string]string{"rapid.checks": fmt.Sprint(checks), "rapid.seed": "1", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			if err := f.Value.Set(value); err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = f.Value.Set(f.DefValue) })
		}
	}
}

// The model is a map from index to the last thing that was said of that child.
func TestChildrenMatchAModel(t *testing.T) {
	quickly(t, 12)
	// rapid cannot run on a fake clock, and nothing here waits.
	for kind, w := range map[string]*world{
		"folder": {options: Options{Location: t.TempDir()}},
		"bucket": {options: Options{Location: "s3://bucket", SnapshotAfter: 5}, bucket: &memory{objects: map[string]stored{}}},
	} {
		t.Run(kind, func(t *testing.T) {
			w.T = t
			writer, follower, id := w.open(), w.open(), arn.ID(0)
			rapid.Check(t, func(t *rapid.T) {
				id++
				writer.create(id, fmt.Sprint("job", id))
				model := map[int64]Child{}
				for round := range rapid.IntRange(1, 25).Draw(t, "commits") {
					change := drawChange(t, model, round)
					change.ID, change.Data = id, []byte("run")
					w.must(writer.commit(&Group{Execution: id, Epoch: 1, Runs: []RunChange{change}}))
					if rapid.IntRange(0, 7).Draw(t, "read") == 0 {
						compare(t, follower, id, model)
					}
				}
				compare(t, writer, id, model)
				compare(t, follower, id, model)
				fresh := w.open() // in a bucket, it has only the summary to go by
				compare(t, fresh, id, model)
				w.must(fresh.Close())
			})
		})
	}
}

func drawChange(t *rapid.T, model map[int64]Child, attempt int) RunChange {
	change := RunChange{Settle: rapid.IntRange(0, 3).Draw(t, "settle") == 0}
	for range rapid.IntRange(0, 6).Draw(t, "stretches") {
		first := rapid.Int64Range(0, 3*blockSize).Draw(t, "first")
		s := rapid.SampledFrom([]status.Status{status.Running, status.Succeeded, status.Failed, status.Aborted}).Draw(t, "status")
		size := rapid.SampledFrom([]int{1, 1, 20, BigBytes, BigBytes + 1}).Draw(t, "size")
		alike := rapid.Bool().Draw(t, "alike")
		for i := range rapid.Int64Range(1, 40).Draw(t, "length") {
			child := Child{Index: first + i, Status: s, RunRedrives: attempt, Items: 1 + i, Record: bytes.Repeat([]byte{byte(attempt)}, size)}
			if alike {
				child.Items = 1
			}
			if s.Unsuccessful() {
				child.Group = 1 + int(i%2)
			}
			if model[child.Index].Status != status.Succeeded {
				model[child.Index] = child
				change.Put(child)
			}
		}
	}
	return change
}

func compare(t *rapid.T, p *process, run arn.ID, model map[int64]Child) {
	_, err := p.Run(p.w.Context(), run)
	check := func(what string, got []Child, limit int, keep func(Child) bool) {
		var want []Child
		for _, index := range slices.Sorted(maps.Keys(model)) {
			if keep(model[index]) && len(want) < limit {
				want = append(want, model[index])
			}
		}
		for i := 0; i < len(got) && err == nil; i++ {
			err = p.Fill(p.w.Context(), run, &got[i])
		}
		if err != nil || len(got) != len(want) {
			t.Fatalf("%s: got %d children (%v), want %d", what, len(got), err, len(want))
		}
		for i := range want {
			if !reflect.DeepEqual(got[i], want[i]) {
				t.Fatalf("%s: got %.60s, want %.60s", what, fmt.Sprint(got[i]), fmt.Sprint(want[i]))
			}
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	first := rapid.Int64Range(0, 2*blockSize).Draw(t, "from")
	last := first + rapid.Int64Range(0, 5*blockSize).Draw(t, "span")
	got, err := p.Children(p.w.Context(), run, first, last, 0)
	check("Children", got, MaxIndex>>1, func(c Child) bool { return c.Index >= first && c.Index <= last })

	q := Search{From: first, Limit: rapid.IntRange(1, 200).Draw(t, "limit"), Group: rapid.IntRange(0, 2).Draw(t, "group"),
		Statuses: rapid.SampledFrom([]status.Set{status.Unsuccessful, status.Of(status.Running), status.Of(status.Running, status.Failed)}).Draw(t, "statuses")}
	got, err = p.Unfinished(p.w.Context(), run, q)
	check("Unfinished", got, q.Limit, func(c Child) bool {
		return c.Index >= q.From && q.Statuses.Has(c.Status) && (q.Group == 0 || q.Group == c.Group)
	})
}
