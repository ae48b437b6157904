//go:build unix

package task

import (
	"context"
	"encoding/json"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/maprun/maprun/internal/config"
)

const smallItem = `{"id":123456,"name":"photos/2026/0001.jpg"}`

// benchmark keeps some tasks running at once, as the engine would. It also
// reports CPU time, with that of the processes, which holds up on a busy machine.
func benchmark(b *testing.B, r rig, atOnce int, input string) {
	cpu := func() (ns int64) {
		for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
			var usage syscall.Rusage
			_ = syscall.Getrusage(who, &usage)
			ns += usage.Utime.Nano() + usage.Stime.Nano()
		}
		return ns
	}
	b.ReportAllocs()
	before := cpu()
	var started atomic.Int64
	parallel(atOnce, func(int) {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		task := newTask(input)
		task.MaxOutput = 0
		for started.Add(1) <= int64(b.N) {
			if got := r.Run(ctx, task); got.Output == nil {
				b.Error(got.Cause)
				return
			}
		}
	})
	r.Close()
	b.ReportMetric(float64(cpu()-before)/float64(b.N), "cpu-ns/op")
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "tasks/s")
}

func BenchmarkLines(b *testing.B) {
	b.Run("small", func(b *testing.B) { benchmark(b, serve(b, cat), 64, smallItem) })
	for name, size := range map[string]int{"100KiB": 100 << 10, "5MiB": 5 << 20} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(size))
			benchmark(b, serve(b, cat), 4, `"`+strings.Repeat("x", size)+`"`)
		})
	}
}

func BenchmarkOnce(b *testing.B) {
	benchmark(b, serve(b, config.Function{Command: []string{"true"}}), runtime.NumCPU(), smallItem)
}

func BenchmarkLambda(b *testing.B) { benchmark(b, serve(b, self("lambda", "lambda")), 8, `"hello"`) }

func BenchmarkFunc(b *testing.B) {
	echo := func(_ context.Context, input json.RawMessage) (json.RawMessage, error) { return input, nil }
	benchmark(b, serveFunc(config.Function{}, echo), 64, smallItem)
}
