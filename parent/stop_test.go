package parent_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/maprun/maprun/parent"
)

func TestStoppingAnInterruptedExecutionStopsTheWorkflowItWaitedFor(t *testing.T) {
	ctx, began := t.Context(), make(chan struct{})
	work := func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		close(began)
		<-ctx.Done()
		return nil, ctx.Err()
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	options := parent.Options{State: t.TempDir(), Functions: map[string]parent.Func{"work": work}}
	first, err := parent.Open(ctx, options)
	must(err)
	_, err = first.CreateMachine(ctx, parent.MachineRequest{Name: "inner", Definition: string(mapOf("STANDARD", ""))})
	must(err)
	_, err = first.Start(ctx, parent.StartRequest{Name: "outer", Definition: []byte(`{"StartAt":"Call","States":{"Call":{"Type":"Task","End":true,
		"Resource":"arn:aws:states:::states:startExecution.sync","Parameters":{"StateMachineArn":"inner","Name":"called","Input":[1]}}}}`)})
	must(err)
	<-began
	must(first.Close())

	second, err := parent.Open(ctx, options)
	must(err)
	defer second.Close()
	_, err = second.Stop(ctx, parent.StopRequest{Name: "outer"})
	must(err)
	if called, err := second.Describe(ctx, "called"); err != nil || called.Status != parent.Aborted {
		t.Errorf("the called workflow is %s (%v), want ABORTED", called.Status, err)
	}
}
