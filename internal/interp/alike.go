package interp

import "github.com/maprun/maprun/internal/asl"

// BeginsAlike reports whether executions that start at one moment differ, after their
// first step, only in their index and input: each waits for the same Task, and has
// given it the input as it came.
func (s *Setting) BeginsAlike() bool {
	first := s.Flow.Start
	if first.Type != asl.Task || first.Disabled {
		return false
	}
	spec := first.Task
	fixed := func(n *asl.Number) bool { return n == nil || n.IsLiteral() }
	return spec.Kind == asl.KindFunction && !spec.Callback &&
		first.InputPath == nil && first.Arguments == nil && fixed(spec.Timeout) && fixed(spec.Heartbeat)
}

// StartAs does what Init and Start would have done when model started, in a fraction of the
// time. Its Setting BeginsAlike, and it has taken no other step. Whatever x was before is
// forgotten. StartAs returns the frame that waits for the Task.
func (x *Execution) StartAs(model *Execution, s *Setting, index int64, input []byte) *Frame {
	events, frames, visits := x.tail.events[:0], x.tail.frames[:0], x.root.visits[:0]
	*x = *model
	x.Init(s, index, input)
	x.tail.events = append(events, model.tail.events...)
	x.tail.frames = frames
	if x.root.unsaved {
		x.tail.frames = append(frames, &x.root)
	}
	x.root.visits = append(visits, model.root.visits...)
	x.root.input = input
	x.root.Args = input
	x.env.f = &x.root
	return &x.root
}
