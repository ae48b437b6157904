package blob

import (
	"context"
	"iter"
	"slices"
	"strings"
	"sync"
)

const (
	listsInFlight = 48
	// A scan asks for nothing that lies more than pagesAhead known pages ahead of its
	// caller, and holds about pagesHeld at most.
	pagesAhead = 208
	pagesHeld  = 272
)

// Scan yields the pages of everything under a prefix, with the keys and in the
// order that Pages would, and with no Next. A long listing of S3 is fetched
// several stretches at a time. An error ends it.
func Scan(ctx context.Context, s Store, bucket, prefix string) iter.Seq2[Page, error] {
	l := Listing{Bucket: bucket, Prefix: prefix}
	if _, remote := s.(*s3Store); !remote || IsDirectoryBucket(bucket) {
		return Pages(ctx, s, l)
	}
	return scanPages(ctx, s, l)
}

// ScanSorted is Scan for a caller that needs the keys in order. For a directory
// bucket, which lists in none, it holds the whole listing in memory.
func ScanSorted(ctx context.Context, s Store, bucket, prefix string) iter.Seq2[Page, error] {
	if _, remote := s.(*s3Store); !remote || !IsDirectoryBucket(bucket) {
		return Scan(ctx, s, bucket, prefix)
	}
	return func(yield func(Page, error) bool) {
		var whole Page
		for page, err := range Scan(ctx, s, bucket, prefix) {
			if err != nil {
				yield(Page{}, err)
				return
			}
			whole.Objects = append(whole.Objects, page.Objects...)
		}
		slices.SortFunc(whole.Objects, byKey)
		yield(whole, nil)
	}
}

func byKey(a, b Info) int { return strings.Compare(a.Key, b.Key) }

// A scan lists ahead of itself. Its first stretch is the plain listing, and each
// later one starts after a guessed key. A stretch hands over to the next only on
// meeting the very key with which that one begins; if it passes that key by, the
// next is thrown away. So a bad guess, a change to the bucket or a store with an
// order of its own costs time, and never a key.
//
// Each page earns one guess, so a scan makes at most about twice the plain
// listing's requests, and a listing of one page makes one.
type scan struct {
	ctx     context.Context
	store   Store
	listing Listing

	stretches []*stretch // in key order
	guessing  bool       // false once the store has shown that guesses are wasted
	inFlight  int
	replies   chan listReply
	requests  sync.WaitGroup
}

// A stretch is a run of consecutive pages.
type stretch struct {
	after string // the guess that it starts after
	first string // the first key that it found; empty until it has one
	token string // of its next page

	ready   [][]Info // pages known to lie before the next stretch
	latest  []Info   // a page that may reach into the next stretch
	waiting bool     // for a reply
	ended   bool     // it has met the next stretch or the end of the listing, or has failed
	met     bool     // the next stretch carries on from it
	err     error

	gap gap // what is left of it, for guessing
}

type listReply struct {
	stretch *stretch
	page    Page
	err     error
}

func scanPages(ctx context.Context, store Store, l Listing) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		s := &scan{ctx: ctx, store: store, listing: l, stretches: []*stretch{{}}, guessing: true,
			replies: make(chan listReply, listsInFlight)}
		defer s.requests.Wait()
		defer cancel()
		for len(s.stretches) > 0 {
			s.stitch()
			s.request()
			switch head := s.stretches[0]; {
			case len(s.replies) > 0:
				s.receive(<-s.replies)
			case len(head.ready) > 0:
				page := Page{Objects: head.ready[0]}
				head.ready = slices.Delete(head.ready, 0, 1)
				if !yield(page, nil) {
					return
				}
			case head.err != nil:
				yield(Page{}, head.err)
				return
			case head.ended && head.latest == nil:
				s.stretches = slices.Delete(s.stretches, 0, 1)
			default:
				s.receive(<-s.replies)
			}
		}
	}
}

// request gives the free connections to the stretches that will be needed first,
// and splits those that look long.
func (s *scan) request() {
	s.shed()
	served, ahead := 0, 0
	for i := 0; i < len(s.stretches) && served < listsInFlight; i++ {
		st := s.stretches[i]
		if ahead += st.pages(); ahead >= pagesAhead {
			return
		}
		if st.ended || st.latest != nil {
			continue
		}
		served++
		if s.guessing {
			s.split(i)
		}
		if !st.waiting && s.inFlight < listsInFlight {
			s.fetch(st)
			ahead++
		}
	}
}

// shed throws away the furthest stretches while too much is held, as it is when
// the nearer ones have turned out longer than they looked.
func (s *scan) shed() {
	held := 0
	for i, st := range s.stretches {
		if held += st.pages(); held >= pagesHeld && !st.met {
			s.stretches = slices.Delete(s.stretches, i+1, len(s.stretches))
			st.gap.limit = ""
			return
		}
	}
}

// pages counts the pages that a stretch holds or has asked for.
func (st *stretch) pages() int {
	if st.waiting || st.latest != nil {
		return len(st.ready) + 1
	}
	return len(st.ready)
}

func (s *scan) split(i int) {
	st := s.stretches[i]
	if st.gap.page == nil {
		return
	}
	guess, ok := st.gap.guess(s.listing.Prefix)
	st.gap.page, st.gap.after = nil, ""
	if ok {
		s.stretches = slices.Insert(s.stretches, i+1, &stretch{after: guess, gap: gap{after: guess, limit: st.gap.limit}})
		st.gap.limit = guess
	}
}

func (s *scan) fetch(st *stretch) {
	l := s.listing
	l.StartAfter, l.Token = st.after, st.token
	st.waiting = true
	s.inFlight++
	s.requests.Go(func() {
		page, err := s.store.List(s.ctx, l)
		s.replies <- listReply{st, page, err}
	})
}

func (s *scan) receive(r listReply) {
	s.inFlight--
	st, objects := r.stretch, r.page.Objects
	st.waiting, st.token, st.err = false, r.page.Next, r.err
	st.ended = r.err != nil || r.page.Next == ""
	if r.err != nil {
		s.guessing = false
		return
	}
	if len(objects) == 0 {
		return
	}
	st.latest = objects
	if st.first == "" {
		st.first = objects[0].Key
	}
	sorted := slices.IsSortedFunc(objects, byKey)
	if !sorted || st.first <= st.after {
		s.guessing = false
	}
}

// stitch decides how much of each stretch's latest page is its own.
func (s *scan) stitch() {
	for i := 0; i < len(s.stretches); i++ {
		for s.dropsNext(i) {
			s.stretches = slices.Delete(s.stretches, i+1, i+2)
		}
	}
}

// dropsNext settles the latest page of a stretch if it can, or reports that the
// stretch after it is of no use.
func (s *scan) dropsNext(i int) bool {
	st := s.stretches[i]
	if i == len(s.stretches)-1 {
		st.keep(len(st.latest))
		return false
	}
	next := s.stretches[i+1]
	switch {
	case st.met || st.err != nil:
		return false
	case next.ended && next.first == "":
		return true
	case next.first != "" && next.first <= next.after:
		return true
	case st.latest == nil:
		return st.ended // with the end of the listing
	}
	last := st.latest[len(st.latest)-1].Key
	if at := slices.IndexFunc(st.latest, func(o Info) bool { return o.Key == next.first }); at >= 0 {
		st.ended, st.met = true, true
		st.keep(at)
		return false
	}
	switch {
	case next.first == "" && last > next.after:
		return false // the next one's first page will tell
	case st.ended, next.first != "" && last > next.first:
		st.gap.limit = next.gap.limit
		return true
	}
	st.keep(len(st.latest))
	return false
}

// keep takes the first n objects of the latest page as the stretch's own.
func (st *stretch) keep(n int) {
	if n > 0 {
		st.ready = append(st.ready, st.latest[:n])
		st.gap.page = st.latest[:n]
	}
	st.latest = nil
}
