package parent_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/maprun/maprun/parent"
)

func TestExpressTimeoutLeavesOutTheWaitForATurn(t *testing.T) {
	for _, tt := range []struct {
		name             string
		takes            time.Duration
		succeed, timeOut int64
	}{
		{"twenty minutes in the queue do not count", time.Minute, 20, 0},
		{"five minutes of work do", 6 * time.Minute, 0, 20},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				config := filepath.Join(t.TempDir(), "maprun.yaml")
				if err := os.WriteFile(config, []byte("functions: {work: {rate: 1/m}}"), 0o600); err != nil {
					t.Fatal(err)
				}
				work := func(ctx context.Context, input json.RawMessage) (json.RawMessage, error) {
					select {
					case <-time.After(tt.takes):
					case <-ctx.Done():
					}
					return input, ctx.Err()
				}
				e := open(t, parent.Options{Config: config, Functions: map[string]parent.Func{"work": work}})
				counts := run(t, e, mapOf("EXPRESS", `"RunAllItems":true,`), numbers(20)).MapRuns[0].ItemCounts
				if counts.Succeeded != tt.succeed || counts.TimedOut != tt.timeOut {
					t.Errorf("got %+v, want %d succeeded and %d timed out", counts, tt.succeed, tt.timeOut)
				}
			})
		})
	}
}
