package parent_test

import (
	"fmt"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/maprun/maprun/internal/pack"
	"github.com/maprun/maprun/parent"
)

const functionArn = "arn:aws:lambda:us-east-1:123456789012:function:"

func open(t *testing.T, o parent.Options) *parent.Engine {
	t.Helper()
	o.State = t.TempDir()
	e, err := parent.Open(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := e.Close(); err != nil {
			t.Error(err)
		}
	})
	return e
}

// mapOf returns a Distributed Map, with more fields, that calls "work" for each item of its input.
func mapOf(kind, fields string) []byte {
	return fmt.Appendf(nil, `{"StartAt":"Each","States":{"Each":{"Type":"Map","End":true,%s
		"ItemProcessor":{"ProcessorConfig":{"Mode":"DISTRIBUTED","ExecutionType":%q},"StartAt":"Work",
		"States":{"Work":{"Type":"Task","Resource":%q,"End":true}}}}}}`, fields, kind, functionArn+"work")
}

// numbers returns a JSON array of 0 to n-1.
func numbers(n int) []byte {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprint(i)
	}
	return []byte("[" + strings.Join(items, ",") + "]")
}

func run(t *testing.T, e *parent.Engine, definition, input []byte) parent.Execution {
	t.Helper()
	x, err := e.Run(t.Context(), parent.StartRequest{Definition: definition, Input: input})
	if err != nil {
		t.Fatal(err)
	}
	if report, err := e.Verify(t.Context(), x.Name); err != nil || len(report.Problems) > 0 {
		t.Fatalf("verify: %v %v", report.Problems, err)
	}
	return x
}

func TestMain(m *testing.M) {
	// The shared compressor makes its channels on first use, which must not be inside a synctest bubble.
	if _, err := pack.Expand(pack.Compress(nil, []byte("warm"))); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}
