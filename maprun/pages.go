package maprun

import (
	"errors"
	"fmt"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/pack"
	"github.com/maprun/maprun/internal/store"
)

// A page is the compressed inputs of consecutive children, each behind its number
// of items. Pages are small, so that a redrive of scattered failures reads little.
const (
	pageChildren = 256
	pageBytes    = 128 << 10
	// Pages are committed this many at a time, or sooner if they are large.
	groupPages = 512
	groupBytes = 4 << 20
)

// A pageWriter fills the next group of pages while the last is being committed.
type pageWriter struct {
	commit   func(*store.Group) <-chan error
	inFlight <-chan error
	change   store.RunChange
	bytes    int
	page     []byte
	first    int64
	total    Size
}

func (w *pageWriter) add(input []byte, items int64) error {
	if w.total.Children > store.MaxIndex {
		return fmt.Errorf("a Map Run holds at most %d children; use an ItemBatcher", int64(store.MaxIndex)+1)
	}
	w.page = pack.Bytes(pack.Int(w.page, items), input)
	w.total.add(1, items)
	if w.total.Children-w.first < pageChildren && len(w.page) < pageBytes {
		return nil
	}
	w.endPage()
	if len(w.change.Pages) < groupPages && w.bytes < groupBytes {
		return nil
	}
	return w.send()
}

func (w *pageWriter) endPage() {
	if len(w.page) > 0 {
		data := pack.Compress(make([]byte, 0, len(w.page)/4), w.page)
		w.change.Pages = append(w.change.Pages, store.Page{First: w.first, Data: data})
		w.bytes, w.page, w.first = w.bytes+len(data), w.page[:0], w.total.Children
	}
}

func (w *pageWriter) send() error {
	if err := w.wait(); err != nil {
		return err
	}
	w.inFlight = w.commit(&store.Group{Runs: []store.RunChange{w.change}})
	w.change, w.bytes = store.RunChange{ID: w.change.ID}, 0
	return nil
}

func (w *pageWriter) wait() error {
	inFlight := w.inFlight
	if w.inFlight = nil; inFlight == nil {
		return nil
	}
	if err := <-inFlight; err != nil {
		return storeError{err}
	}
	return nil
}

// finish waits until nothing is in flight. With complete, every page is then durable.
func (w *pageWriter) finish(complete bool) error {
	if complete {
		w.endPage()
		if err := w.send(); err != nil {
			return err
		}
	}
	return w.wait()
}

// A pageReader finds children's inputs, and keeps the page it last used.
type pageReader struct {
	store *store.Store
	run   arn.ID
	next  int64 // the child at the front of rest
	rest  pack.Reader
}

// at returns a child's input, which stays valid, and its number of items. It is
// quickest when asked in rising order.
func (p *pageReader) at(index int64) (input []byte, items int64, err error) {
	for loaded := false; ; loaded = true {
		for index >= p.next && index-p.next < pageChildren && p.rest.More() {
			items, input = p.rest.Int64(), p.rest.Bytes()
			if p.next++; p.next > index {
				return input, items, p.rest.Err
			}
		}
		page, err := p.store.Page(p.run, index)
		if loaded || errors.Is(err, store.ErrNotFound) {
			return nil, 0, fmt.Errorf("%w: the input of child %d is missing", pack.ErrDamaged, index)
		}
		if err != nil {
			return nil, 0, err
		}
		raw, err := pack.Expand(page.Data)
		if err != nil {
			return nil, 0, err
		}
		p.next, p.rest = page.First, pack.Reader{Rest: raw}
	}
}
