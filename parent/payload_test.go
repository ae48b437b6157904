package parent_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/maprun/maprun/parent"
)

// Records are kept in the log, in chunks or in rows of their own, by size and outcome.
func TestOutputsOfEverySizeSurviveAFailureAndARedrive(t *testing.T) {
	sizes := []int{0, 1, 2000, 8100, 8300, 70_000, 1 << 20}
	output := func(i int) []byte {
		return fmt.Appendf(nil, `"%s"`, bytes.Repeat([]byte{'a' + byte(i%26)}, sizes[i%len(sizes)]))
	}
	for _, kind := range []string{"STANDARD", "EXPRESS"} {
		t.Run(kind, func(t *testing.T) {
			var repaired atomic.Bool
			work := func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
				i := int(parent.TaskFrom(ctx).Index)
				if i%3 == 0 && !repaired.Load() {
					return nil, errors.New(string(output(i + 1)[:min(len(output(i+1)), 20_000)]))
				}
				return output(i), nil
			}
			e := open(t, parent.Options{Functions: map[string]parent.Func{"work": work}})
			x := run(t, e, mapOf(kind, `"RunAllItems":true,"ResultPath":null,`), numbers(42))
			repaired.Store(true)
			if _, err := e.Redrive(t.Context(), parent.RedriveRequest{Name: x.Name}); err != nil {
				t.Fatal(err)
			}
			if x, err := e.Wait(t.Context(), x.Name); err != nil || x.Status != parent.Succeeded {
				t.Fatal(x.Status, err)
			}
			next := 0
			for item, err := range e.Results(t.Context(), parent.ItemsRequest{Name: x.Name}) {
				if err != nil || item.Index != int64(next) || !bytes.Equal(item.Output, output(next)) {
					t.Fatalf("item %d is wrong: %v", next, err)
				}
				next++
			}
			if next != 42 {
				t.Errorf("got %d results, want 42", next)
			}
		})
	}
}

func TestBatchesCloseAtEitherLimitAndCountItems(t *testing.T) {
	echo := func(_ context.Context, input json.RawMessage) (json.RawMessage, error) { return input, nil }
	for _, tt := range []struct{ batcher, want string }{
		{`{"MaxItemsPerBatch":2}`, `[{"Items":[0,1]},{"Items":[2,3]},{"Items":[4]}]`},
		{`{"MaxInputBytesPerBatch":17}`, `[{"Items":[0,1,2]},{"Items":[3,4]}]`},
		{`{"MaxItemsPerBatch":9,"BatchInput":{"first.$":"$[0]"}}`, `[{"BatchInput":{"first":0},"Items":[0,1,2,3,4]}]`},
	} {
		e := open(t, parent.Options{Functions: map[string]parent.Func{"work": echo}})
		x := run(t, e, mapOf("STANDARD", `"ItemBatcher":`+tt.batcher+`,`), numbers(5))
		if string(x.Output) != tt.want || x.MapRuns[0].ItemCounts.Succeeded != 5 {
			t.Errorf("%s: got %s, %+v; want %s", tt.batcher, x.Output, x.MapRuns[0].ItemCounts, tt.want)
		}
	}
}
