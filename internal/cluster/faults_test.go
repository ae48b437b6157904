package cluster

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func TestASilentWorkersTaskMovesOnlyOnceItHasEnded(t *testing.T) {
	t.Parallel()
	q, h := open(t, QueueOptions{Lease: shortLease}), newHolder()
	line := newCable(t, q)
	serve(t, line.url, 1, h.run)
	done := begin(t.Context(), q, numbered(7))
	next(t, h.started)
	serve(t, q.URL(), 1, func(_ context.Context, input json.RawMessage) (json.RawMessage, error) {
		if len(h.ended) == 0 {
			t.Error("the task runs on two workers")
		}
		return input, nil
	})
	defer line.cut()()
	if r := next(t, done); string(r.Output) != "7" {
		t.Errorf("got %+v", r)
	}
}

func TestAStopWaitsUntilASilentWorkerHasEndedTheTask(t *testing.T) {
	t.Parallel()
	q, h := open(t, QueueOptions{Lease: shortLease}), newHolder()
	line := newCable(t, q)
	serve(t, line.url, 1, h.run)
	ctx, stop := context.WithCancel(t.Context())
	done := begin(ctx, q, numbered(1))
	next(t, h.started)
	defer line.cut()()
	stop()
	if next(t, done); len(h.ended) == 0 {
		t.Error("Run returned while the task was running")
	}
}

func TestALongTaskOutlivesTheLease(t *testing.T) {
	t.Parallel()
	q, h := open(t, QueueOptions{Lease: shortLease}), newHolder()
	serve(t, q.URL(), 2, h.run)
	done := begin(t.Context(), q, numbered(1))
	next(t, h.started)
	time.AfterFunc(shortLease*3/2, func() { close(h.release) })
	if r := next(t, done); string(r.Output) != "1" || len(h.started) != 0 {
		t.Errorf("got %+v after %d more starts", r, len(h.started))
	}
}

func TestAWorkerEndsTasksByTheEnginesBound(t *testing.T) {
	t.Parallel()
	hub, h := open(t, QueueOptions{}), newHolder()
	line := newCable(t, hub)
	q := open(t, QueueOptions{Access: Access{URL: line.url}})
	q.Bound(func() time.Time { return time.Now().Add(2 * time.Second) })
	serve(t, hub.URL(), 1, h.run)
	begin(t.Context(), q, numbered(1))
	next(t, h.started)
	defer line.cut()()
	cut := time.Now()
	if next(t, h.ended); time.Since(cut) > Lease/2 {
		t.Errorf("the task ran on for %v", time.Since(cut))
	}
}

func TestAWorkerThatLeavesFailsNothing(t *testing.T) {
	t.Parallel()
	q, finishing, cancelled := open(t, QueueOptions{}), newHolder(), newHolder()
	drained := serve(t, q.URL(), 2, finishing.run)
	first := begin(t.Context(), q, numbered(1))
	next(t, finishing.started)
	close(drained.drain)
	awaitWorkers(t, q, 0)

	killed := serve(t, q.URL(), 2, cancelled.run)
	second := begin(t.Context(), q, numbered(2))
	next(t, cancelled.started)
	killed.cancel()
	next(t, killed.left)
	close(finishing.release)
	next(t, drained.left)
	if r := next(t, first); string(r.Output) != "1" || len(finishing.started) != 0 {
		t.Errorf("the drained worker gave %+v, and started %d more", r, len(finishing.started))
	}
	serve(t, q.URL(), 1, echo)
	if r := next(t, second); string(r.Output) != "2" {
		t.Errorf("the task of the stopped worker gave %+v", r)
	}
}

func TestAWorkerServesTheNextEngineAtAnAddress(t *testing.T) {
	t.Parallel()
	q, h := open(t, QueueOptions{}), newHolder()
	serve(t, q.URL(), 1, h.run)
	done := begin(t.Context(), q, numbered(1))
	next(t, h.started)
	q.Close()
	if next(t, h.ended); !next(t, done).Unstarted {
		t.Error("a task of a closed queue has an outcome")
	}
	close(h.release)
	next(t, runEach(t, open(t, QueueOptions{Listen: strings.TrimPrefix(q.URL(), "nats://")}), 5, 1))
}

func TestLostStreamsAndReplayedMessagesRunNothingTwice(t *testing.T) {
	t.Parallel()
	const tasks = 3000
	q := open(t, QueueOptions{Lease: 4 * time.Second})
	nc, err := nats.Connect(q.URL(), nats.NoEcho())
	must(t, err)
	defer nc.Close()
	js, err := jetstream.New(nc)
	must(t, err)
	var seen []*nats.Msg
	random := rand.New(rand.NewPCG(1, 2))
	_, err = nc.Subscribe("maprun.>", func(m *nats.Msg) {
		seen = append(seen, m)
		if old := seen[random.IntN(len(seen))]; random.IntN(3) == 0 {
			_ = nc.Publish(old.Subject, old.Data)
		}
	})
	must(t, err)

	var ran sync.Map
	var calls, deleted atomic.Int64
	for range 2 {
		serve(t, q.URL(), 4, func(ctx context.Context, input json.RawMessage) (json.RawMessage, error) {
			if _, twice := ran.LoadOrStore(string(input), true); twice {
				t.Errorf("task %s ran twice", input)
			}
			if calls.Add(1)%1100 == 0 && js.DeleteStream(ctx, "maprun-default") == nil {
				deleted.Add(1)
			}
			return input, nil
		})
	}
	if next(t, runEach(t, q, tasks, 50)); calls.Load() != tasks || deleted.Load() != 2 {
		t.Errorf("got %d calls and %d deletions, want %d and 2", calls.Load(), deleted.Load(), tasks)
	}
}
