package runner

import (
	"container/list"
	"context"
	"fmt"
	"slices"

	"github.com/maprun/maprun/internal/interp"
	"github.com/maprun/maprun/internal/status"
)

// A child that is admitted with a small input may go on to fetch a large payload, and
// then wait. So admission cannot bound memory. Instead, when children hold too much, the
// payloads of those that have waited longest go to a file, until their next step. Their
// timers, tokens and tasks carry on meanwhile. The file is never part of the record.
const (
	maxHeld     = 64 << 20
	heavyBytes  = 4 << 10 // a child or a payload below this is not worth tracking
	swapInBytes = 8 << 20 // read at a time
)

type swap struct {
	limit  int
	held   int       // by children whose payloads are in memory
	heavy  list.List // those that may be swapped out, the longest there first
	wanted []*away   // those with a step to take
	moving bool      // a job is writing or reading
	file   swapFile
}

// weight is an Instance's part in the swap.
type weight struct {
	held       int           // its share of swap.held
	taskInputs int           // bytes that its tasks hold, which swapping would not free
	listed     *list.Element // in swap.heavy
	away       *away         // set while its payloads are out
}

// An away is one stay of a child's payloads on disk.
type away struct {
	in       *Instance
	payloads *interp.Payloads
	place    extent
	inMemory [][]byte // until they have been written
	steps    []step
	outputs  int // bytes of the backlog that those steps hold
}

// A step is taken for a wait, unless that has been dropped by then.
type step struct {
	wait *wait
	take func()
}

// weigh brings the child's share of the swap up to date.
func (in *Instance) weigh() {
	if in.X.Index < 0 {
		return
	}
	s, held := &in.loop.swap, 0
	if in.X.Status != status.Running && in.away != nil {
		in.away.end()
	}
	if in.X.Status == status.Running && in.away == nil {
		held = in.X.Held() - in.taskInputs
	}
	if held < heavyBytes {
		held = 0
	}
	s.held += held - in.held
	in.held = held
	if held == 0 {
		in.unlist()
	} else if in.listed == nil {
		in.listed = s.heavy.PushBack(in)
	} else {
		s.heavy.MoveToBack(in.listed)
	}
}

func (in *Instance) unlist() {
	if in.listed != nil {
		in.loop.swap.heavy.Remove(in.listed)
		in.listed = nil
	}
}

// moveSwap starts the next write or read, unless one is under way. Writes go first,
// so that what comes back in cannot pile up.
func (l *Loop) moveSwap() {
	s := &l.swap
	if s.moving || l.err != nil {
		return
	}
	if s.held > s.limit {
		l.swapOut()
	}
	if !s.moving && len(s.wanted) > 0 && l.next.bytes < groupBytes {
		l.swapIn()
	}
}

func (l *Loop) swapOut() {
	s := &l.swap
	var leaving []*away
	var bytes int
	for s.held > s.limit && s.heavy.Len() > 0 {
		in := s.heavy.Front().Value.(*Instance)
		in.unlist() // its next step or save lists it again
		if in.yielded || in.mapRuns > 0 {
			continue
		}
		payloads, data := in.X.TakePayloads()
		if payloads == nil {
			continue
		}
		in.away = &away{in: in, payloads: payloads, inMemory: data, place: s.file.allocate(payloads.Bytes)}
		in.weigh()
		leaving = append(leaving, in.away)
		bytes += payloads.Bytes
	}
	if len(leaving) == 0 {
		return
	}
	s.moving = true
	l.backlog.Add(bytes)
	writes := make([][][]byte, len(leaving))
	for i, a := range leaving {
		writes[i] = a.inMemory
	}
	l.ReadAhead(func(context.Context) (func(), error) {
		defer l.backlog.Add(-bytes)
		for i, a := range leaving {
			if err := s.file.write(l.SwapDir, a.place, writes[i]); err != nil {
				return nil, fmt.Errorf("setting aside the payloads of waiting children: %w", err)
			}
		}
		return func() {
			s.moving = false
			for _, a := range leaving {
				a.inMemory = nil
			}
		}, nil
	})
}

func (l *Loop) swapIn() {
	s := &l.swap
	var coming []*away
	for bytes := 0; len(s.wanted) > 0 && bytes < swapInBytes; {
		if a := shift(&s.wanted); a.in.away == a {
			coming = append(coming, a)
			bytes += a.payloads.Bytes
		}
	}
	s.moving = true
	l.ReadAhead(func(context.Context) (func(), error) {
		restore, err := l.readBack(coming...)
		return func() {
			s.moving = false
			restore()
		}, err
	})
}

// readBack runs off the loop.
func (l *Loop) readBack(coming ...*away) (restore func(), err error) {
	data := make([][][]byte, len(coming))
	for i, a := range coming {
		data[i], err = l.swap.file.read(a.place, a.payloads.Sizes)
		if err != nil {
			return nil, fmt.Errorf("reading back the payloads of a waiting child: %w", err)
		}
	}
	return func() {
		for i, a := range coming {
			switch {
			case a.in.away != a: // it has come back another way, or closed
			case l.late.Load() && l.reads == 0:
				l.swap.wanted = append(l.swap.wanted, a)
			default:
				a.restore(data[i])
			}
		}
	}, nil
}

// restore gives the child its payloads, and takes the steps that waited for them.
func (a *away) restore(data [][]byte) {
	in, steps := a.in, a.steps
	a.end()
	a.payloads.Restore(data)
	in.loop.next.bytes += a.payloads.Bytes
	for _, s := range steps {
		if !s.wait.dropped {
			s.take()
		}
	}
	in.weigh()
}

// end frees the place. Only one job writes at a time, so it can be given out at once.
func (a *away) end() {
	l := a.in.loop
	a.in.away = nil
	a.steps = nil
	l.swap.file.free(a.place)
	l.next.outputs += a.outputs
}

// whenInMemory takes a step that needs the child's payloads: at once, or when they are back.
func (w *wait) whenInMemory(take func()) {
	a := w.in.away
	if a == nil {
		take()
		return
	}
	a.steps = append(a.steps, step{w, take})
	if a.inMemory != nil {
		a.restore(a.inMemory)
	} else if len(a.steps) == 1 {
		w.loop.swap.wanted = append(w.loop.swap.wanted, a)
	}
}

// inThisGroup is whenInMemory for a step that is about to be acknowledged. It goes
// ahead of the child's other steps, and the next group waits for it.
func (w *wait) inThisGroup(take func()) {
	l, a := w.loop, w.in.away
	if a == nil || a.inMemory != nil {
		w.whenInMemory(take)
		return
	}
	a.steps = slices.Insert(a.steps, 0, step{w, take})
	l.Read(func(context.Context) (func(), error) { return l.readBack(a) })
}
