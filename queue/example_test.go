package queue_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/maprun/maprun/parent"
	"github.com/maprun/maprun/queue"
)

const squareAll = `
StartAt: Each
States:
  Each:
    Type: Map
    End: true
    ItemProcessor:
      ProcessorConfig: {Mode: DISTRIBUTED, ExecutionType: STANDARD}
      StartAt: Square
      States:
        Square: {Type: Task, Resource: "arn:aws:lambda:us-east-1:123456789012:function:square", End: true}`

func square(_ context.Context, input json.RawMessage) (json.RawMessage, error) {
	var n int
	if err := json.Unmarshal(input, &n); err != nil {
		return nil, err
	}
	return json.Marshal(n * n)
}

// An engine starts a queue, and a worker, usually on another machine, serves it.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	q, err := queue.Open(ctx, queue.Options{Listen: "127.0.0.1:0"})
	if err != nil {
		log.Fatal(err)
	}
	defer q.Close()

	go func() {
		worker := queue.Worker{Access: queue.Access{URL: q.URL()}, Functions: map[string]parent.Func{"square": square}}
		if err := queue.Work(ctx, worker); err != nil {
			log.Fatal(err)
		}
	}()

	state, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(state)
	engine, err := parent.Open(ctx, parent.Options{State: state, Queue: q})
	if err != nil {
		log.Fatal(err)
	}
	defer engine.Close()
	run, err := engine.Run(ctx, parent.StartRequest{Definition: []byte(squareAll), Input: []byte("[1,2,3]")})
	fmt.Println(run.Status, string(run.Output), err)
	// Output: SUCCEEDED [1,4,9] <nil>
}
