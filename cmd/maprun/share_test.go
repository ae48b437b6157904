//go:build unix

package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/maprun/maprun/parent"
)

func TestShareChangesOnlyWhatItIsGiven(t *testing.T) {
	j := newJob(t)
	j.write("maprun.yaml", `users:
  data: {accessKey: data-key, secretKey: not-a-real-secret-1}
  ops: {accessKey: ops-key, secretKey: not-a-real-secret-2}
`)
	e, err := parent.Open(t.Context(), parent.Options{State: filepath.Join(j.dir, defaultState)})
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	definition := `{"StartAt": "Done", "States": {"Done": {"Type": "Succeed"}}}`
	if _, err := e.CreateMachine(t.Context(), parent.MachineRequest{Name: "nightly", Definition: definition}); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct{ flag, want string }{
		{"--delegates=ops", "Owner (none) Delegates ops"},
		{"--owner=data", "Owner data Delegates ops"},
		{"--delegates=", "Owner data Delegates (none)"},
	} {
		got := strings.Join(strings.Fields(textOf(j.run(0, "share", "nightly", step.flag).stdout)), " ")
		if want := "Machine nightly " + step.want; got != want {
			t.Errorf("after %s: %s, want %s", step.flag, got, want)
		}
	}
}
