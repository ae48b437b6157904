package ledger

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/spool"
	"github.com/maprun/maprun/internal/status"
	"github.com/maprun/maprun/internal/store"
)

// An Update makes a new Map Run of today's items, in which those that an earlier run
// finished have their successes already. It takes three steps:
//
//  1. Add and Finish compare the items. They write only temporary files.
//  2. Stage stores the new run's pages and successes. The run has no record yet, so no
//     reader sees it, and a crash leaves the earlier run as it was.
//  3. Apply fills in that record. The owner commits it in the same group that removes
//     the earlier run, and whatever a crash had left of another Stage.
type Update struct {
	Run arn.ID // the new one
	// Stamp and Stdin go into its record.
	Stamp string
	Stdin bool

	store   store.Store
	earlier *State // nil if there is none
	comparison
	page  pageEncoder
	file  *spool.File // of pages, each behind a pageHead
	pages *bufio.Writer
}

type pageHead struct{ First, End, Bytes int64 }

// NewUpdate begins the comparison with an earlier run, which may be nil. Each of that
// run's children must be one item. The caller closes the Update.
func NewUpdate(ctx context.Context, st store.Store, run arn.ID, earlier *State, identity Identity) (*Update, error) {
	file, err := spool.New()
	if err != nil {
		return nil, err
	}
	u := &Update{Run: run, store: st, earlier: earlier, file: file, pages: bufio.NewWriterSize(file, 256<<10)}
	u.passed = map[digest]unpaired{}
	u.id = newIdentifier(earlier, identity)
	for _, s := range u.sorters() {
		s.Memory = sorterBytes
	}
	u.comparison.earlier, err = openEarlier(ctx, st, earlier)
	if err != nil {
		file.Close()
		return nil, err
	}
	if err := u.advance(); err != nil {
		u.Close()
		return nil, err
	}
	return u, nil
}

// Close discards the temporary files.
func (u *Update) Close() {
	u.comparison.earlier.stop()
	u.file.Close()
	for _, s := range u.sorters() {
		s.Close()
	}
}

// Add takes today's next item.
func (u *Update) Add(e *Entry) error {
	if u.Total() == maxChildren {
		return errTooMany
	}
	if err := u.add(u.Total(), e); err != nil {
		return err
	}
	u.page.add(e)
	if u.page.full() {
		return u.spoolPage()
	}
	return nil
}

func (u *Update) spoolPage() error {
	page := u.comparison.earlier.compress(u.page.take())
	if err := binary.Write(u.pages, binary.BigEndian, pageHead{page.First, u.Total(), int64(len(page.Data))}); err != nil {
		return err
	}
	_, err := u.pages.Write(page.Data)
	return err
}

// Total is how many items have been added.
func (u *Update) Total() int64 { return u.page.next }

// Finish ends the comparison.
func (u *Update) Finish() error {
	if !u.page.empty() {
		if err := u.spoolPage(); err != nil {
			return err
		}
	}
	if err := u.pages.Flush(); err != nil {
		return err
	}
	return u.finish()
}

// Changes returns what Finish found.
func (u *Update) Changes() Changes { return u.changes }

// Compared reports whether a record is that of the earlier run, as it stood for the comparison.
func (u *Update) Compared(now *State) bool {
	if now == nil || u.earlier == nil {
		return now == u.earlier
	}
	return bytes.Equal(now.Encode(), u.earlier.Encode())
}

// Stage stores all of the new run but its record. The caller owns the execution, and has
// checked with Compared that nothing has changed.
func (u *Update) Stage(ctx context.Context, commit Committer) error {
	out := &bulkWriter{commit: commit, change: store.RunChange{ID: u.Run}}
	err := u.stagePages(ctx, out)
	if err == nil && u.changes.Kept > 0 {
		err = u.carrySuccesses(ctx, out)
	}
	if err != nil {
		return errors.Join(err, out.wait())
	}
	out.change.Settle = true
	return out.flush()
}

func (u *Update) stagePages(ctx context.Context, out *bulkWriter) error {
	origins := newCursor(&u.origins)
	defer origins.stop()
	file := bufio.NewReaderSize(u.file.Reader(), 256<<10)
	for head := (pageHead{}); head.End < u.Total(); {
		if err := errors.Join(binary.Read(file, binary.BigEndian, &head), ctx.Err()); err != nil {
			return err
		}
		page := store.Page{First: head.First, Data: make([]byte, head.Bytes)}
		_, err := io.ReadFull(file, page.Data)
		if err == nil && origins.record != nil && number(origins.record, 0) < head.End {
			page, err = withOrigins(page, origins)
		}
		if err := errors.Join(err, origins.err); err != nil {
			return err
		}
		if err := out.addPage(page); err != nil {
			return err
		}
	}
	if u.changes.Kept == 0 {
		return nil
	}
	return out.addPage(u.kept.page())
}

// withOrigins writes a page again, with the Origin of each item that had started before.
func withOrigins(page store.Page, origins *cursor) (store.Page, error) {
	in, err := decodePage(page)
	out := pageEncoder{first: page.First, next: page.First}
	for err == nil && in.more() {
		err = in.advance()
		if r := origins.record; r != nil && number(r, 0) == out.next {
			in.entry.Origin = Origin{Run: arn.ID(number(r, 1)), Index: number(r, 2)}
			origins.advance()
		}
		out.add(&in.entry)
	}
	return compress(out.take()), err
}

// Apply makes a new record that of the staged run, and returns which children it keeps.
func (u *Update) Apply(s *State) KeptSet {
	kept := u.changes.Kept
	s.Frozen = true
	s.Stamp, s.Stdin = u.Stamp, u.Stdin
	s.Kept = kept
	s.Tally[status.Succeeded].Add(kept, kept)
	s.Tally[status.Pending].Add(u.Total()-kept, u.Total()-kept)
	if s.First > 0 {
		s.First += kept
	}
	if earlier := u.earlier; earlier != nil {
		s.Replaced = earlier.Replaced
		if earlier.Target != nil {
			s.Replaced = append(s.Replaced, ReplacedRun{Arn: earlier.Arn(), Target: *earlier.Target})
		}
	}
	return u.kept
}
