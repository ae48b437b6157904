package parent_test

import (
	"strings"
	"testing"

	"github.com/maprun/maprun/parent"
)

func TestAWorkflowThatCallsItselfFailsWithAShortCause(t *testing.T) {
	e := open(t, parent.Options{})
	const definition = `{"StartAt":"T","States":{"T":{"Type":"Task","End":true,
		"Resource":"arn:aws:states:::states:startExecution.sync:2","Parameters":{"StateMachineArn":"loop"}}}}`
	if _, err := e.CreateMachine(t.Context(), parent.MachineRequest{Name: "loop", Definition: definition}); err != nil {
		t.Fatal(err)
	}
	x, err := e.Run(t.Context(), parent.StartRequest{Machine: "loop"})
	if err != nil {
		t.Fatal(err)
	}
	message := parent.Message(x.Cause)
	if len(x.Cause) > 128<<10 || !strings.HasSuffix(message, "is FAILED: States.Runtime: A chain of workflows can be at most 100 deep.") {
		t.Errorf("the cause has %d bytes, and reads %.2000s", len(x.Cause), message)
	}
}

func TestAnActivityOutsideAServerSaysWhyItWaits(t *testing.T) {
	notices := make(chan string, 1)
	e := open(t, parent.Options{Notice: func(text string) { notices <- text }})
	a, err := e.CreateActivity(t.Context(), "review", nil)
	if err == nil {
		_, err = e.CreateMachine(t.Context(), parent.MachineRequest{Name: "m",
			Definition: `{"StartAt":"T","States":{"T":{"Type":"Task","End":true,"Resource":"` + a.ActivityArn + `"}}}`})
	}
	if err == nil {
		_, err = e.Start(t.Context(), parent.StartRequest{Machine: "m"})
	}
	if err != nil {
		t.Fatal(err)
	}
	if got := <-notices; !strings.Contains(got, "maprun serve") {
		t.Errorf("the notice is %q", got)
	}
}
