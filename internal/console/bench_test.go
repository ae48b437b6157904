package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/maprun/maprun/internal/console"
)

// BenchmarkPages renders each page of a finished run of 10,000 items and of one of
// 1,000,000. In both, 1% failed, with two common causes and a rare one.
func BenchmarkPages(b *testing.B) {
	sizes := []struct {
		name    string
		items   int
		handler http.Handler
	}{{name: "10k", items: 10_000}, {name: "1M", items: 1_000_000}}
	for i, size := range sizes {
		s := newSite(b, "")
		s.register("thumbnails", thumbnails)
		s.start("thumbnails", "run", s.list("run", size.items, func(i int) string {
			if i == size.items/2+50 {
				return "Rare"
			}
			return map[int]string{50: "busy", 150: "corrupt"}[i%200]
		}))
		if failed := s.wait("run").MapRuns[0].ItemCounts.Failed; failed != int64(size.items/100) {
			b.Fatalf("%d of %d items failed", failed, size.items)
		}
		sizes[i].handler = console.New(s.engine)
	}
	fixed := func(path string) func(int) string { return func(int) string { return path } }
	for _, page := range []struct {
		name string
		path func(items int) string
	}{
		{"executions", fixed("/")},
		{"machines", fixed("/machines")},
		{"machine", fixed("/machines/thumbnails")},
		{"execution", fixed("/executions/run")},
		{"run", fixed("/runs/run")},
		{"last-items", func(n int) string { return fmt.Sprintf("/runs/run?from=%d", n-50) }},
		{"failed-items", fixed("/runs/run?status=FAILED")},
		{"last-failed-items", func(n int) string { return fmt.Sprintf("/runs/run?status=FAILED&from=%d", n-5000) }},
		{"group-items", fixed("/runs/run?group=2")},
		{"rare-group-items", fixed("/runs/run?group=3")},
		{"running-items", fixed("/runs/run?status=RUNNING")},
		{"no-items", fixed("/runs/run?status=TIMED_OUT")},
		{"item", func(n int) string { return fmt.Sprintf("/runs/run/items/%d", n-50) }},
		{"redrive-dialog", fixed("/executions/run/redrive")},
		{"group-dialog", fixed("/executions/run/redrive?group=2")},
		{"item-dialog", func(n int) string { return fmt.Sprintf("/executions/run/redrive?item=%d", n-50) }},
		{"resume-dialog", fixed("/executions/run/resume")},
	} {
		for _, size := range sizes {
			b.Run(page.name+"/"+size.name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					w := httptest.NewRecorder()
					if size.handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, page.path(size.items), nil)); w.Code != http.StatusOK {
						b.Fatalf("status %d: %s", w.Code, plain(w.Body.String()))
					}
				}
			})
		}
	}
}
