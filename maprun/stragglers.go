package maprun

import (
	"slices"

	"github.com/maprun/maprun/childexec"
	"github.com/maprun/maprun/internal/ledger"
	"github.com/maprun/maprun/internal/store"
)

// stragglersListed is how many of its longest-running children a run's record names.
const stragglersListed = 5

// A seniority links the active children in the order that they began.
type seniority struct{ oldest, youngest *childexec.Child }

func (l *seniority) add(c *childexec.Child) {
	c.Older = l.youngest
	if l.youngest == nil {
		l.oldest = c
	} else {
		l.youngest.Younger = c
	}
	l.youngest = c
}

func (l *seniority) remove(c *childexec.Child) {
	if c.Older == nil {
		l.oldest = c.Younger
	} else {
		c.Older.Younger = c.Younger
	}
	if c.Younger == nil {
		l.youngest = c.Older
	} else {
		c.Younger.Older = c.Older
	}
	c.Older, c.Younger = nil, nil
}

func (l *seniority) stragglers() (longest []ledger.Straggler) {
	for c := l.oldest; c != nil && len(longest) < stragglersListed; c = c.Younger {
		if c.Running() {
			longest = append(longest, ledger.Straggler{Index: c.Index, Began: c.Began, Items: c.Items})
		}
	}
	return longest
}

// StopChildren aborts the running children among those chosen, and reports whether there
// were any. An item of a batch takes the batch with it.
func (r *Run) StopChildren(chosen []ledger.Range, name, cause string) (stopped bool) {
	isChosen := func(index int64, b *batch) bool {
		if b == nil {
			return ledger.InRanges(chosen, index)
		}
		return slices.ContainsFunc(b.members, func(m member) bool { return ledger.InRanges(chosen, m.index) })
	}
	var running map[*childexec.Child]*batch
	var waiting map[int64]*batch
	if r.batches != nil {
		running, waiting = r.batches.running, r.batches.interrupted
	}
	for _, c := range slices.Clone(r.active) {
		if c.Running() && isChosen(c.Index, running[c]) {
			c.Stop(name, cause)
			stopped = true
		}
	}
	interrupted := slices.DeleteFunc(slices.Clone(r.interrupted), func(c store.Child) bool { return !isChosen(c.Index, waiting[c.Index]) })
	if len(interrupted) > 0 {
		r.abortInterrupted(interrupted, name, cause)
		stopped = true
	}
	return stopped
}
