package childexec_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/maprun/maprun/childexec"
	"github.com/maprun/maprun/internal/asl"
	"github.com/maprun/maprun/internal/runner"
	"github.com/maprun/maprun/internal/store"
	"github.com/maprun/maprun/internal/task"
)

// A relay runs a child for each input, one after another, and notes every task and record.
type relay struct {
	*mapRun
	factory childexec.Factory
	latent  bool
	inputs  []string
	index   int64
	change  store.RunChange
	changed []*childexec.Child
	saving  bool
	records map[string]bool
}

func runRelay(t *testing.T, states string, express, latent bool, inputs ...string) *relay {
	machine, err := asl.Parse([]byte(`{StartAt: A, States: {`+states+`}}`), asl.Options{Name: "test.yaml"})
	if err != nil {
		t.Fatal(err)
	}
	r := &relay{mapRun: newMapRun(t, express), latent: latent, inputs: inputs, records: map[string]bool{}}
	r.setting.Flow = machine.Root
	r.setting.Names = func(int64) (arn, name string) { return "arn", "name" }
	var launcher runner.Launcher
	defer launcher.Close()
	r.loop = runner.New(runner.Options{Store: r.store, Execution: 1, Epoch: 1, Now: func() time.Time { return time.UnixMilli(1e12) }, Tasks: r,
		Counters: &runner.Counters{}, Launcher: &launcher, Finished: func() bool { return r.idle }})
	r.factory = childexec.Factory{Loop: r.loop, Run: runID, Setting: &r.setting, Parent: r}
	r.loop.Post(r.startNext)
	if err := r.loop.Run(); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *relay) startNext() {
	if r.index == int64(len(r.inputs)) {
		r.idle = true
		return
	}
	input, item := []byte(`"`+r.inputs[r.index]+`"`), runner.Item{Source: "file", Line: r.index + 1}
	if r.index%2 == 1 {
		item.KeyStem = "kept"
	}
	r.touch()
	if r.latent && r.factory.CanStartLatent(input) {
		r.child = r.factory.StartLatent(r.index, 1, 0, input, item, &r.change)
	} else {
		r.child = r.factory.New(r.index, 1, 0, input)
		r.child.Item = item
		r.child.Join()
		r.child.Start()
	}
	if r.inputs[r.index] == "stop at once" {
		r.child.Stop("Stopped", "early")
	}
	r.index++
}

func (r *relay) Run(_ context.Context, t *task.Task) task.Result {
	result := make(chan task.Result, 1)
	r.loop.Post(func() {
		r.note("%s %s %s #%d %d %s:%d %v", t.Resource, t.Input, t.Key, t.Attempt, t.Index, t.Source, t.Line, t.Timeout)
		switch string(t.Input) {
		case `"fail"`:
			result <- task.Result{Error: "Broken", Log: "why"}
		case `"echo"`:
			result <- task.Result{Output: t.Input}
		case `"stop"`:
			r.child.Stop("Stopped", "late")
			fallthrough
		default:
			result <- task.Result{Output: fmt.Appendf(nil, `{"index":%d}`, t.Index)}
		}
	})
	return <-result
}

func (r *relay) touch() {
	if !r.saving {
		r.saving = true
		r.loop.Changed(r)
	}
}

func (r *relay) ChildChanged(c *childexec.Child) {
	r.changed = append(r.changed, c)
	r.touch()
}

func (r *relay) ChildIdle(*childexec.Child) {
	r.saveChanged(nil)
	r.touch()
	r.loop.After(r.startNext)
}

func (r *relay) saveChanged(g *store.Group) {
	for _, c := range r.changed {
		c.Save(g, &r.change)
	}
	r.changed = nil
}

func (r *relay) Save(g *store.Group) {
	r.saveChanged(g)
	last := map[int64]string{}
	err := r.change.Log.Each(func(c *store.Child) { last[c.Index] = fmt.Sprintf("%d %s %q", c.Index, c.Status, c.Record) })
	if err != nil {
		r.t.Error(err)
	}
	for _, record := range last {
		r.records[record] = true
	}
	r.change, r.saving = store.RunChange{}, false
}

func TestLatentChildrenRunAndAreStoredAsAnyOthers(t *testing.T) {
	inputs := []string{"work", "work", "echo", "fail", "work", "stop", "work", "stop at once", strings.Repeat("large", 1000), "work"}
	for _, states := range []string{
		`A: {Type: Task, Resource: a, TimeoutSeconds: 9, End: true}`,
		`A: {Type: Task, Resource: a, Next: B}, B: {Type: Task, Resource: b, End: true}`,
		`A: {Type: Task, Resource: a, Assign: {v.$: $}, Catch: [{ErrorEquals: [Broken], Next: B}], Next: B},
		 B: {Type: Pass, Parameters: {input.$: $$.Execution.Input, v.$: $}, End: true}`,
		`A: {Type: Task, Resource: a, Parameters: {item.$: $}, End: true}`,
	} {
		for _, express := range []bool{false, true} {
			plain, latent := runRelay(t, states, express, false, inputs...), runRelay(t, states, express, true, inputs...)
			check(t, strings.Join(latent.diary, "\n"), strings.Join(plain.diary, "\n"))
			for record := range plain.records {
				if !latent.records[record] {
					t.Errorf("with %s, no latent child was stored as %s", states, record)
				}
			}
			if len(plain.records) < 2*len(inputs)-1 || len(latent.records) != len(plain.records) {
				t.Errorf("with %s, there are %d records of latent children and %d of plain ones", states, len(latent.records), len(plain.records))
			}
			if got, want := latent.factory.CanStartLatent([]byte("1")), !strings.Contains(states, "item.$"); got != want {
				t.Errorf("with %s, a child can be latent: %v", states, got)
			}
		}
	}
}
