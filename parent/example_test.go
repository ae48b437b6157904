package parent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"sync/atomic"

	"github.com/maprun/maprun/parent"
)

const doubleAll = `
StartAt: Each
States:
  Each:
    Type: Map
    RunAllItems: true
    End: true
    ItemProcessor:
      ProcessorConfig: {Mode: DISTRIBUTED, ExecutionType: STANDARD}
      StartAt: Double
      States:
        Double: {Type: Task, Resource: "arn:aws:lambda:us-east-1:123456789012:function:double", End: true}`

// A program registers a function, runs a Map, and redrives what failed.
func Example() {
	var calls atomic.Int64
	var repaired atomic.Bool
	double := func(_ context.Context, input json.RawMessage) (json.RawMessage, error) {
		calls.Add(1)
		var n int
		if err := json.Unmarshal(input, &n); err != nil || n == 3 && !repaired.Load() {
			return nil, errors.New("the service is down")
		}
		return json.Marshal(2 * n)
	}
	ctx := context.Background()
	state, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(state)
	engine, err := parent.Open(ctx, parent.Options{State: state, Functions: map[string]parent.Func{"double": double}})
	if err != nil {
		log.Fatal(err)
	}
	defer engine.Close()

	run, err := engine.Run(ctx, parent.StartRequest{Name: "job", Definition: []byte(doubleAll), Input: []byte("[1,2,3,4]")})
	fmt.Println(run.Status, "after", calls.Load(), "calls", err)

	repaired.Store(true)
	if _, err := engine.Redrive(ctx, parent.RedriveRequest{Name: "job"}); err != nil {
		log.Fatal(err)
	}
	run, err = engine.Wait(ctx, "job")
	fmt.Println(run.Status, "after", calls.Load(), "calls", string(run.Output), err)
	// Output:
	// FAILED after 4 calls <nil>
	// SUCCEEDED after 5 calls [2,4,6,8] <nil>
}
