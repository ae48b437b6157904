package simulation

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/maprun/maprun/parent"
)

// nights is a scenario of its own: one Map of plain children or of batches with an outcome for
// each item, updated and redriven as its input changes.
// An item is a number, and never comes back
// once it has gone. Until the last night, some fail alone and some fail their whole batch.
type nights struct {
	*world
	random   *rand.Rand
	workflow []byte
	batched  bool

	// Guarded by the world's lock.
	inputs    [][]int // each that the run may hold, oldest first
	next      int
	succeeded map[int]bool // as the engine has reported
	mended    bool
}

func TestNights(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+max(*seedCount/4, 1); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				n := newNights(t, seed)
				n.play()
				n.end()
				if t.Failed() || *showTrace {
					t.Log(strings.Join(n.trace, "\n"))
				}
			})
		})
	}
}

func newNights(t *testing.T, seed uint64) *nights {
	random := rand.New(rand.NewPCG(seed, 16))
	s := &scenario{seed: seed, inBucket: seed%3 == 0, bucketErrors: pick(random, 0, 0, 0.01)}
	n := &nights{world: newWorld(t, s), random: random, inputs: [][]int{nil}, succeeded: map[int]bool{}}
	n.function = n.work
	n.batched = seed%2 == 0
	batcher := "" // without one, children begin alike and are latent
	if n.batched {
		batcher = fmt.Sprintf(`"ItemBatcher":{"MaxItemsPerBatch":%d,"PerItem":true},`, 2+random.IntN(8))
	}
	n.workflow = fmt.Appendf(nil, `{"StartAt":"Each","States":{"Each":{"Type":"Map","End":true,"MaxConcurrency":%d,"RunAllItems":true,
		"ItemReader":{"Resource":"arn:aws:states:::s3:getObject","ReaderConfig":{"InputType":"JSON"},"Parameters":{"Bucket":"bucket","Key":"items"}},
		%s
		"ResultWriter":{"Resource":"arn:aws:states:::s3:putObject","Parameters":{"Bucket":"bucket","Prefix":"out"},
			"WriterConfig":{"Transformation":"ITEMS","OutputType":"JSONL"}},
		"ItemProcessor":{"ProcessorConfig":{"Mode":"DISTRIBUTED","ExecutionType":%q},"StartAt":"Work","States":{"Work":{"Type":"Task","Resource":"work","End":true,
			"Retry":[{"ErrorEquals":["Alone"],"MaxAttempts":%d}]}}}}}}`,
		1+random.IntN(3), batcher, pick(random, "STANDARD", "EXPRESS"), random.IntN(2))
	return n
}

func (n *nights) work(ctx context.Context, p *process, input json.RawMessage) (json.RawMessage, error) {
	if !n.batched {
		input = fmt.Appendf(nil, `{"Items":[%s]}`, input)
	}
	var batch struct{ Items []int }
	if err := json.Unmarshal(input, &batch); err != nil {
		return nil, err
	}
	if err := sleep(ctx, latency(n.roll("work"), 20*time.Millisecond)); err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.note("%s: runs %v", p.name, batch.Items)
	var replies []string
	for _, item := range batch.Items {
		if n.succeeded[item] && !p.dead && !time.Now().Before(p.cutOffUntil) {
			n.violation("promise 2: item %d runs again after it had succeeded", item)
		}
		switch {
		case item%11 == 3 && !n.mended:
			return nil, parent.TaskError{Name: "Whole"}
		case item%7 == 5 && !n.mended && !n.batched:
			return nil, parent.TaskError{Name: "Alone"}
		case item%7 == 5 && !n.mended:
			replies = append(replies, `{"errorType":"Alone"}`)
		default:
			replies = append(replies, fmt.Sprint(-item))
		}
	}
	if !n.batched {
		return []byte(replies[0]), nil
	}
	return fmt.Appendf(nil, "[%s]", strings.Join(replies, ",")), nil
}

// changeInput removes some items, adds some, and sometimes shuffles them.
func (n *nights) changeInput() {
	n.mu.Lock()
	defer n.mu.Unlock()
	items := slices.DeleteFunc(slices.Clone(n.inputs[len(n.inputs)-1]), func(int) bool { return n.random.IntN(8) == 0 })
	for range 1 + n.random.IntN(20) {
		n.next++
		items = slices.Insert(items, n.random.IntN(len(items)+1), n.next)
	}
	if n.random.IntN(4) == 0 {
		n.random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	}
	n.inputs = append(n.inputs, items)
	n.put("items", []byte(strings.ReplaceAll(fmt.Sprint(items), " ", ",")))
}

func (n *nights) play() {
	for night := 0; night < 6 && n.sound(); night++ {
		updates := night == 0 || n.random.IntN(3) > 0
		if updates {
			n.changeInput()
		}
		r := round{seat: n.random.IntN(2), mishap: pick(n.random, powerCut, kill, kill, diskFull, partition, nothing)}
		n.locked(func() {
			n.countdown = 1 + n.random.IntN(pick(n.random, 10, 60))
			n.trip = func() { n.strike(r) }
		})
		n.run(r.seat, updates)
		n.locked(func() { n.countdown = 0 })
		n.settle()
		n.check()
	}
	n.locked(func() { n.calm, n.mended = true, true })
	n.run(0, true)
	n.settle()
	n.check()
	var run parent.MapRun
	p := n.process(0)
	p.call("look at the run", func(ctx context.Context) (err error) {
		run, err = p.DescribeMapRun(ctx, jobName)
		return err
	})
	n.locked(func() { n.checkEnd(strings.TrimPrefix(run.Manifest, "s3://bucket/")) })
}

func (n *nights) run(seat int, updates bool) {
	p := n.process(seat)
	began := p != nil && p.call("update or redrive", func(ctx context.Context) (err error) {
		if updates {
			_, err = p.Refresh(ctx, parent.RefreshRequest{StartRequest: parent.StartRequest{Name: jobName, Definition: n.workflow}})
		} else {
			_, err = p.Redrive(ctx, parent.RedriveRequest{Name: jobName})
		}
		return err
	})
	if began {
		n.wait(p)
	}
}

// settle ends every process, and outlasts their faults and leases.
func (n *nights) settle() {
	for _, p := range n.seats {
		if p != nil {
			n.retire(p)
		}
	}
	time.Sleep(time.Minute)
}

// check holds the stored run to promises 1 and 2.
func (n *nights) check() {
	var items []parent.Item
	p := n.process(0)
	var report parent.Report
	read := p != nil && p.call("look at every item", func(ctx context.Context) (err error) {
		if report, err = p.Verify(ctx, jobName); err != nil {
			return err
		}
		page, err := p.Items(ctx, parent.ItemsRequest{Name: jobName, Limit: 1000})
		items = page.Items
		return err
	})
	n.mu.Lock()
	defer n.mu.Unlock()
	if !read {
		return
	}
	if len(report.Problems) > 0 && p.hurtAt.IsZero() {
		n.violation("promise 1: %v", report.Problems)
	}
	var input []int
	for _, item := range items {
		var number int
		_, _ = fmt.Sscan(string(item.Input), &number) // a zero is in no input
		input = append(input, number)
		switch {
		case item.Status == parent.Succeeded && string(item.Output) != fmt.Sprint(-number):
			n.violation("item %d has the output %s", number, item.Output)
		case item.Status != parent.Succeeded && n.succeeded[number]:
			n.violation("promise 2: item %d had succeeded, and is now %s", number, item.Status)
		}
		n.succeeded[number] = item.Status == parent.Succeeded
	}
	at := slices.IndexFunc(n.inputs, func(items []int) bool { return slices.Equal(items, input) })
	// A redrive of a run that has done nothing reads the input afresh, and holds none meanwhile.
	readsAgain := len(input) == 0 && !slices.ContainsFunc(n.inputs[0], func(item int) bool { return n.succeeded[item] })
	if at < 0 && !readsAgain {
		n.violation("the run holds %v, which is none of the inputs %v", input, n.inputs)
	}
	n.inputs = n.inputs[max(at, 0):]
}

// checkEnd holds the last night's results to promise 7. The world is locked.
func (n *nights) checkEnd(manifest string) {
	if manifest == "" || len(n.inputs) > 1 {
		n.violation("the last update did not take in the last input")
		return
	}
	var lines, want []string
	for _, file := range n.checkManifestFiles(manifest) {
		lines = slices.AppendSeq(lines, strings.Lines(string(n.objects[file].data)))
	}
	for i, item := range n.inputs[0] {
		want = append(want, fmt.Sprintf(`{"index":%d,"status":"SUCCEEDED","input":%d,"output":%d}`+"\n", i, item, -item))
	}
	if !slices.Equal(lines, want) {
		n.violation("promise 7: the manifest's files hold\n%s\nwant\n%s", lines, want)
	}
}
