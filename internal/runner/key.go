package runner

import (
	"strconv"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/interp"
)

// A keyPattern is what the idempotency keys of one visit to a state share, over all the
// children of a Map Run: the run's id and the visit's, in hexadecimal.
type keyPattern struct {
	text  [32]byte
	split uint8
	size  uint8
}

func newKeyPattern(holder arn.ID, f *interp.Frame) (p keyPattern) {
	text := strconv.AppendUint(p.text[:0], uint64(holder), 16)
	p.split = uint8(len(text))
	p.size = uint8(len(strconv.AppendUint(text, f.Visit(), 16)))
	return p
}

// of returns the key for one child, or with an index of -1 for a top-level execution.
func (p *keyPattern) of(stem string, index int64) string {
	var room [56]byte
	key := append(room[:0], stem...)
	if stem == "" {
		key = append(key, p.text[:p.split]...)
		if index >= 0 {
			key = strconv.AppendInt(append(key, '-'), index, 10)
		}
	}
	return string(append(append(key, '-'), p.text[p.split:p.size]...))
}

func idempotencyKey(in *Instance, f *interp.Frame) string {
	p := newKeyPattern(in.Holder, f)
	return p.of(in.KeyStem, in.X.Index)
}
