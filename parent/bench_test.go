package parent_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/maprun/maprun/parent"
)

// BenchmarkChildren is for profiling: one operation is one child with one Go
// no-op task. The comparison with peers is in bench/.
func BenchmarkChildren(b *testing.B) {
	for _, kind := range []string{"STANDARD", "EXPRESS"} {
		b.Run(kind, func(b *testing.B) {
			dir := b.TempDir()
			var items []byte
			for i := range b.N {
				items = fmt.Appendf(items, "{\"id\":%d}\n", i)
			}
			path := filepath.Join(dir, "items.jsonl")
			if err := os.WriteFile(path, items, 0o600); err != nil {
				b.Fatal(err)
			}
			echo := func(_ context.Context, input json.RawMessage) (json.RawMessage, error) { return input, nil }
			e, err := parent.Open(b.Context(), parent.Options{State: dir, Functions: map[string]parent.Func{"echo": echo}})
			if err != nil {
				b.Fatal(err)
			}
			defer e.Close()
			definition := fmt.Sprintf(`{"StartAt":"Each","States":{"Each":{"Type":"Map","End":true,"ResultPath":null,
				"ItemReader":{"Resource":"arn:aws:states:::maprun:readFile","ReaderConfig":{"InputType":"JSONL"},"Parameters":{"Path":%q}},
				"ItemProcessor":{"ProcessorConfig":{"Mode":"DISTRIBUTED","ExecutionType":%q},"StartAt":"Echo",
				"States":{"Echo":{"Type":"Task","Resource":"arn:aws:lambda:us-east-1:123456789012:function:echo","End":true}}}}}}`, path, kind)
			b.ReportAllocs()
			b.ResetTimer()
			run, err := e.Run(b.Context(), parent.StartRequest{Definition: []byte(definition)})
			b.StopTimer()
			if err != nil || run.MapRuns[0].ItemCounts.Succeeded != int64(b.N) {
				b.Fatal(run, err)
			}
		})
	}
}
