package task

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestABigRunDoesNotStarveASmallOne(t *testing.T) {
	for name, limits := range map[string]struct{ slots, perSecond int }{"slots": {1, 0}, "rate": {0, 1}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := NewGate(limits.slots, float64(limits.perSecond))
				served := make(chan string, 100)
				var running sync.WaitGroup
				arrive := func(ctx context.Context, name string, tasks int) {
					ctx = WithDrain(ctx, make(chan struct{}))
					for range tasks {
						running.Go(func() {
							if g.Enter(ctx) {
								served <- name
								time.Sleep(time.Second)
								g.Leave()
							}
						})
						synctest.Wait()
					}
				}
				stopped, stop := context.WithCancel(t.Context())
				arrive(t.Context(), "B", 20)
				arrive(stopped, "x", 5)
				arrive(t.Context(), "s", 3)
				stop()
				running.Wait()
				close(served)
				var order string
				for name := range served {
					order += name
				}
				if !strings.Contains(order[:9], "sBsBs") || len(order) != 23 {
					t.Errorf("served %s; want 23 tasks, with the small run's (s) early and in rotation", order)
				}
			})
		})
	}
}
