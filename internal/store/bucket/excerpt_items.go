package bucket

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/store"
	"github.com/maprun/maprun/internal/store/bucket/journal"
)

// Past either of these, a reader is going through the whole execution, and does
// better with a copy.
const (
	excerptChildren = 1024     // in one read
	excerptBytes    = 64 << 20 // of all the pieces fetched, once expanded
)

// fetched keeps an excerpt's pieces, since neighbouring reads want the same ones.
type fetched struct {
	mu     sync.Mutex
	pieces map[journal.Place]bulk
	bytes  int
}

// fetch returns, oldest first, the pieces that hold a span that is wanted.
func (x *excerpt) fetch(ctx context.Context, wanted func(span) bool) ([]bulk, error) {
	var places []journal.Place
	for _, p := range x.pieces {
		if p.holds(wanted) {
			places = append(places, p.Place)
		}
	}
	found := make([]bulk, len(places))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for i, place := range places {
		group.Go(func() (err error) {
			found[i], err = x.fetchPiece(ctx, place)
			return err
		})
	}
	return found, group.Wait()
}

func (x *excerpt) fetchPiece(ctx context.Context, place journal.Place) (bulk, error) {
	f := x.fetched
	f.mu.Lock()
	b, known := f.pieces[place]
	full := f.bytes > excerptBytes
	f.mu.Unlock()
	if known {
		return b, nil
	}
	if full {
		return b, errNoExcerpt
	}
	body, err := x.log.ReadPlace(ctx, place)
	if err != nil {
		return b, err
	}
	if place.InSnapshot() {
		b, err = bulkOfFrame(body)
	} else {
		var rec record
		rec, err = unpackRecord(x.execution.ID, body)
		b = bulkOfRecord(rec)
	}
	if err != nil {
		return b, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.pieces == nil {
		f.pieces = map[journal.Place]bulk{}
	}
	f.pieces[place] = b
	f.bytes += len(body)
	return b, nil
}

// fetchRun returns, oldest first, the parts of a run in the pieces that are wanted.
func (x *excerpt) fetchRun(ctx context.Context, run arn.ID, wanted func(span) bool) (parts []runBulk, err error) {
	found, err := x.fetch(ctx, func(s span) bool { return s.holder == run && wanted(s) })
	for _, b := range found {
		for _, part := range b.runs {
			if part.ID == run {
				parts = append(parts, part)
			}
		}
	}
	return parts, err
}

func (x *excerpt) page(ctx context.Context, run arn.ID, index int64) (store.Page, error) {
	nearest := span{first: -1}
	for _, p := range x.pieces {
		for _, s := range p.spans {
			switch {
			case s.holder != run:
			case s.kind == clearSpan:
				nearest = span{first: -1}
			case s.kind == pageSpan && s.first <= index && s.first > nearest.first:
				nearest = s
			}
		}
	}
	// Pages from before a clearing may have had the very same span. They come first.
	parts, err := x.fetchRun(ctx, run, func(s span) bool { return s == nearest })
	var page store.Page
	for _, part := range parts {
		for _, p := range part.Pages {
			if p.First >= nearest.first && p.First <= min(index, nearest.last) {
				page = p
			}
		}
	}
	if err == nil && page.Data == nil {
		err = store.ErrNotFound
	}
	return page, err
}

func (x *excerpt) children(ctx context.Context, run arn.ID, first, last int64) ([]store.Child, error) {
	if last-first >= excerptChildren {
		return nil, errNoExcerpt
	}
	parts, err := x.fetchRun(ctx, run, func(s span) bool { return s.kind == childSpan && s.first <= last && s.last >= first })
	if err != nil {
		return nil, err
	}
	latest := map[int64]store.Child{}
	keep := func(c *store.Child) {
		// A child with no record is the marker of a large one, which has been kept already.
		if c.Index >= first && c.Index <= last && c.Record != nil {
			latest[c.Index] = *c
		}
	}
	large := map[int64]store.Child{}
	for _, part := range parts {
		for i := range part.rows {
			keep(&part.rows[i])
			large[part.rows[i].Index] = part.rows[i]
		}
		for _, c := range part.Chunks {
			if c.First <= last && c.First|(store.BlockSize-1) >= first {
				err = errors.Join(err, c.Each(keep))
			}
		}
	}
	for _, part := range parts {
		for _, c := range part.Big {
			large[c.Index] = c
		}
		err = errors.Join(err, part.Log.Each(func(c *store.Child) {
			if whole := large[c.Index]; c.Record == nil {
				c = &whole
			}
			keep(c)
		}))
	}
	return slices.SortedFunc(maps.Values(latest), func(a, b store.Child) int { return cmp.Compare(a.Index, b.Index) }), err
}

func (x *excerpt) unfinished(ctx context.Context, run arn.ID, q store.Search) (found []store.Child, err error) {
	if q.Limit > excerptChildren {
		return nil, errNoExcerpt
	}
	bits := searchBits(q)
	var spans []span
	for _, p := range x.pieces {
		for _, s := range p.spans {
			if s.holder == run && s.unfinished&bits != 0 && s.last >= q.From {
				spans = append(spans, s)
			}
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	// Each span costs a round trip, so a long search is quicker in a copy.
	const mostSpans = 64
	asked := 0
	for _, s := range spans {
		if s.last < q.From {
			continue
		}
		asked++
		if asked > mostSpans {
			return nil, errNoExcerpt
		}
		children, err := x.children(ctx, run, max(s.first, q.From), s.last)
		if err != nil {
			return nil, err
		}
		for _, c := range children {
			if q.Matches(&c) {
				found = append(found, c)
			}
		}
		if len(found) >= q.Limit {
			return found[:q.Limit], nil
		}
		q.From = s.last + 1
	}
	return found, nil
}

func (x *excerpt) segments(ctx context.Context, holder arn.ID, child int64) (segments []store.Segment, err error) {
	found, err := x.fetch(ctx, func(s span) bool {
		restarts := s.kind == clearSpan && child < 0
		return s.holder == holder && (restarts || s.kind == segmentSpan && s.first <= child && s.last >= child)
	})
	for _, b := range found {
		if b.restarted == holder {
			segments = nil
		}
		for _, s := range b.segments {
			if s.Holder == holder && s.Child == child {
				segments = append(segments, s)
			}
		}
	}
	slices.SortFunc(segments, func(a, b store.Segment) int {
		return cmp.Or(cmp.Compare(a.Last, b.Last), cmp.Compare(a.Number, b.Number))
	})
	return segments, err
}
