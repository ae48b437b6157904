package ledger

import (
	"bytes"
	"encoding/binary"
	"iter"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/spool"
	"github.com/maprun/maprun/internal/status"
)

// Most of today's items are the earlier run's, in the same order, and those are paired
// as they are read. The rest are sorted by digest and paired afterwards, which gives the
// same answer for any order, in memory that does not grow.
const (
	sorterBytes = 4 << 20
	// maxPassed is how many earlier items may wait for their match to be read.
	maxPassed = 1 << 15
)

// Changes counts how today's items differ from those of the earlier run. All but
// Gone add up to today's total.
type Changes struct {
	New        int64
	Changed    int64 // the earlier run had another item of the same name
	Gone       int64
	Failing    int64 // the same item failed or timed out
	Unfinished int64 // the same item has no outcome, or was aborted
	Kept       int64 // the same item succeeded
}

// An unpaired is an item that has yet to find its match. It sorts by digest, and then
// with successes first, since of several identical items those are the ones to keep.
type unpaired struct {
	digest digest
	status status.Status // of an earlier item
	index  int64
	name   digest
	origin Origin
}

func (u *unpaired) append(b []byte) []byte {
	b = append(b, u.digest[:]...)
	b = append(b, byte(u.status-status.Succeeded)) // which wraps round for those before it
	b = append(b, u.name[:]...)
	return appendNumbers(b, u.index, int64(u.origin.Run), u.origin.Index)
}

func readUnpaired(b []byte) unpaired {
	const size = len(digest{})
	numbers := b[2*size+1:]
	return unpaired{
		digest: digest(b),
		status: status.Status(b[size]) + status.Succeeded,
		name:   digest(b[size+1:]),
		index:  number(numbers, 0),
		origin: Origin{Run: arn.ID(number(numbers, 1)), Index: number(numbers, 2)},
	}
}

// appendNumbers writes numbers so that a Sorter puts them in order.
func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.BigEndian.AppendUint64(b, uint64(n))
	}
	return b
}

func number(b []byte, place int) int64 { return int64(binary.BigEndian.Uint64(b[8*place:])) }

// A move takes consecutive successes from the earlier run to the new one.
type move struct{ from, to, length int64 }

// A comparison pairs today's items with the earlier run's.
type comparison struct {
	id      identifier
	earlier *earlierRun // at a success, or at its end
	passed  map[digest]unpaired
	// The unpaired items of either side, and then the names of those that found no match.
	before, today           spool.Sorter
	namesBefore, namesToday spool.Sorter

	changes Changes
	kept    KeptSet
	moving  move         // the latest, which may yet grow
	moves   spool.Sorter // by where they are from
	origins spool.Sorter // a new index and its Origin
	record  []byte
}

func (c *comparison) sorters() []*spool.Sorter {
	return []*spool.Sorter{&c.before, &c.today, &c.namesBefore, &c.namesToday, &c.moves, &c.origins}
}

// advance moves on to the earlier run's next success.
func (c *comparison) advance() error {
	for r := c.earlier; ; {
		if err := r.advance(); err != nil {
			return StoreError{err}
		}
		if r.ended() || r.status == status.Succeeded {
			return nil
		}
		if err := c.setAside(&c.before, c.current()); err != nil {
			return err
		}
	}
}

func (c *comparison) current() unpaired {
	r := c.earlier
	return unpaired{digest: c.id.earlierDigest(r.entry()), status: r.status, index: r.index, name: c.id.name(r.entry()), origin: r.origin()}
}

func (c *comparison) setAside(side *spool.Sorter, u unpaired) error {
	c.record = u.append(c.record[:0])
	return side.Add(c.record)
}

// add takes today's next item.
func (c *comparison) add(index int64, e *Entry) error {
	r := c.earlier
	if !r.ended() && c.id.same(r.entry(), e) {
		return c.keepCurrent(index)
	}
	own := c.id.digest(e)
	if match, ok := c.passed[own]; ok {
		delete(c.passed, own)
		return c.keep(match.index, index)
	}
	// Passing two for one catches up after items that have gone, and the map after new ones.
	for i := 0; i < 2 && !r.ended(); i++ {
		other := c.current()
		if other.digest == own {
			return c.keepCurrent(index)
		}
		if err := c.pass(other); err != nil {
			return err
		}
	}
	return c.setAside(&c.today, unpaired{digest: own, index: index, name: c.id.name(e)})
}

func (c *comparison) keepCurrent(index int64) error {
	if err := c.keep(c.earlier.index, index); err != nil {
		return err
	}
	return c.advance()
}

// pass leaves the earlier run's current item for a later one of today's to find.
func (c *comparison) pass(u unpaired) (err error) {
	if len(c.passed) == maxPassed {
		err = c.setAsidePassed()
	}
	if err != nil {
		return err
	}
	if _, twin := c.passed[u.digest]; twin {
		err = c.setAside(&c.before, u)
	} else {
		c.passed[u.digest] = u
	}
	if err != nil {
		return err
	}
	return c.advance()
}

func (c *comparison) setAsidePassed() error {
	for _, u := range c.passed {
		if err := c.setAside(&c.before, u); err != nil {
			return err
		}
	}
	clear(c.passed)
	return nil
}

func (c *comparison) keep(from, to int64) error {
	c.changes.Kept++
	c.kept.add(to)
	if m := &c.moving; from == m.from+m.length && to == m.to+m.length {
		m.length++
		return nil
	}
	err := c.endMove()
	c.moving = move{from, to, 1}
	return err
}

func (c *comparison) endMove() error {
	m := c.moving
	if m.length == 0 {
		return nil
	}
	c.record = appendNumbers(c.record[:0], m.from, m.to, m.length)
	return c.moves.Add(c.record)
}

// finish pairs what is left, once all of today's items have been added.
func (c *comparison) finish() error {
	for !c.earlier.ended() {
		if err := c.setAside(&c.before, c.current()); err != nil {
			return err
		}
		if err := c.advance(); err != nil {
			return err
		}
	}
	if err := c.setAsidePassed(); err != nil {
		return err
	}
	if err := join(&c.before, &c.today, c.pair); err != nil {
		return err
	}
	err := join(&c.namesBefore, &c.namesToday, func(before, today []byte) error {
		if before != nil && today != nil {
			c.changes.Changed++
			c.changes.New--
			c.changes.Gone--
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.endMove()
}

// pair deals with two items that are the same, or with one that has no match.
func (c *comparison) pair(before, today []byte) error {
	switch {
	case before == nil:
		c.changes.New++
		return addName(&c.namesToday, today)
	case today == nil:
		c.changes.Gone++
		return addName(&c.namesBefore, before)
	}
	was, index := readUnpaired(before), readUnpaired(today).index
	switch {
	case was.status == status.Succeeded:
		return c.keep(was.index, index)
	case Failures.Has(was.status):
		c.changes.Failing++
	default:
		c.changes.Unfinished++
	}
	if was.origin.Run == 0 {
		return nil
	}
	c.record = appendNumbers(c.record[:0], index, int64(was.origin.Run), was.origin.Index)
	return c.origins.Add(c.record)
}

func addName(names *spool.Sorter, item []byte) error {
	name := readUnpaired(item).name
	if name == (digest{}) {
		return nil
	}
	return names.Add(name[:])
}

// join visits the records of two sorters, in pairs where they begin with the same
// digest, and otherwise each beside nil. It uses both up.
func join(left, right *spool.Sorter, visit func(left, right []byte) error) error {
	defer left.Close()
	defer right.Close()
	a, b := newCursor(left), newCursor(right)
	defer a.stop()
	defer b.stop()
	for a.err == nil && b.err == nil && (a.record != nil || b.record != nil) {
		first, second := a.record, b.record
		if first != nil && second != nil {
			switch order := bytes.Compare(first[:len(digest{})], second[:len(digest{})]); {
			case order < 0:
				second = nil
			case order > 0:
				first = nil
			}
		}
		if err := visit(first, second); err != nil {
			return err
		}
		if first != nil {
			a.advance()
		}
		if second != nil {
			b.advance()
		}
	}
	if a.err != nil {
		return a.err
	}
	return b.err
}

// A cursor stands at one of a sorter's records, which is nil after the last or an error.
type cursor struct {
	record []byte
	err    error
	next   func() ([]byte, error, bool)
	stop   func()
}

func newCursor(s *spool.Sorter) *cursor {
	c := &cursor{}
	c.next, c.stop = iter.Pull2(s.Sorted())
	c.advance()
	return c
}

func (c *cursor) advance() { c.record, c.err, _ = c.next() }
