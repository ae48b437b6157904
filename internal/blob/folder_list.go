package blob

import (
	"context"
	"crypto/rand"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	folderPageSize = 1000
	maxPausedWalks = 16
)

// An entry is a name in a folder. A subfolder's name ends in a slash, so that
// sorting names gives the order of whole keys.
type entry struct {
	name           string
	size, modified int64
	skipped        bool
}

func (e entry) info(key string) Info {
	return Info{
		Key: key, Size: e.size, ETag: fileTag(e.size, e.modified),
		Modified: time.Unix(0, e.modified).UTC(), StorageClass: "STANDARD",
	}
}

// A level is what remains to be visited of one folder.
type level struct {
	dir     string // empty, or ending in a slash
	entries []entry
}

// A walk visits the keys of a listing in order. It holds no open file, so one
// that is abandoned needs no closing.
type walk struct {
	listing Listing // less its token and page size
	after   string  // the last key or common prefix given out
	levels  []level
	token   string
}

// pausedWalks keeps listings between pages, so that a folder is read and sorted
// once rather than once a page.
type pausedWalks struct {
	mu    sync.Mutex
	walks []*walk
}

func (p *pausedWalks) put(w *walk) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.walks) == maxPausedWalks {
		p.walks = slices.Delete(p.walks, 0, 1)
	}
	p.walks = append(p.walks, w)
}

func (p *pausedWalks) take(l Listing, token string) *walk {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, w := range p.walks {
		if w.token == token && w.listing == l {
			p.walks = slices.Delete(p.walks, i, i+1)
			return w
		}
	}
	return nil
}

func (f *folder) List(ctx context.Context, l Listing) (Page, error) {
	root, err := f.openBucket(ctx, l.Bucket)
	if err != nil {
		return Page{}, err
	}
	defer root.Close()
	limit, token := l.MaxKeys, l.Token
	if limit <= 0 || limit > folderPageSize {
		limit = folderPageSize
	}
	l.MaxKeys, l.Token = 0, ""

	w := f.walks.take(l, token)
	if w == nil {
		// The token ends with its position, so a forgotten walk can start again.
		w = &walk{listing: l, after: l.StartAfter}
		if token != "" {
			_, w.after, _ = strings.Cut(token, " ")
		}
		if dir, _ := path.Split(l.Prefix); dir == "" || validKey(dir[:len(dir)-1]) {
			if err := w.enter(ctx, root, dir); err != nil {
				return Page{}, explainFile(f.path(l.Bucket, dir), err)
			}
		}
	}

	var page Page
	for len(w.levels) > 0 {
		top := &w.levels[len(w.levels)-1]
		if len(top.entries) == 0 || w.inGivenPrefix(top.dir) {
			*top = level{}
			w.levels = w.levels[:len(w.levels)-1]
			continue
		}
		e := top.entries[0]
		key := top.dir + e.name
		isDir := strings.HasSuffix(key, "/")
		given := w.inGivenPrefix(key)
		if !isDir && !given && !e.skipped && len(page.Objects)+len(page.Prefixes) == limit {
			w.token = rand.Text() + " " + w.after
			page.Next = w.token
			f.walks.put(w)
			break
		}
		top.entries = top.entries[1:]
		switch prefix := w.commonPrefix(key); {
		case given:
		case isDir:
			if err := w.enter(ctx, root, key); err != nil {
				return Page{}, explainFile(f.path(l.Bucket, key), err)
			}
		case e.skipped:
			page.Skipped = append(page.Skipped, key)
		case prefix != "":
			page.Prefixes, w.after = append(page.Prefixes, prefix), prefix
		default:
			page.Objects, w.after = append(page.Objects, e.info(key)), key
		}
	}
	return page, nil
}

// commonPrefix returns what the delimiter rolls key up into, if anything.
func (w *walk) commonPrefix(key string) string {
	rest, ok := strings.CutPrefix(key, w.listing.Prefix)
	if !ok || w.listing.Delimiter == "" {
		return ""
	}
	_, rest, ok = strings.Cut(rest, w.listing.Delimiter)
	if !ok {
		return ""
	}
	return key[:len(key)-len(rest)]
}

func (w *walk) inGivenPrefix(key string) bool {
	return w.after != "" && w.commonPrefix(key) == w.after
}

// enter reads a folder, and keeps the entries that the listing has yet to give.
func (w *walk) enter(ctx context.Context, root *os.Root, dir string) error {
	sub, err := root.OpenRoot(dir + ".")
	if isMissing(err) {
		return nil
	}
	if err != nil {
		return err
	}
	defer sub.Close()
	file, err := sub.Open(".")
	if err != nil {
		return err
	}
	defer file.Close()

	var entries []entry
	for ctx.Err() == nil {
		batch, err := file.ReadDir(folderPageSize)
		if err == io.EOF {
			slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
			w.levels = append(w.levels, level{dir, entries})
			return nil
		}
		if err != nil {
			return err
		}
		for _, d := range batch {
			e := entry{name: d.Name()}
			if d.IsDir() {
				e.name += "/"
			}
			key := dir + e.name
			pending := key > w.after || d.IsDir() && strings.HasPrefix(w.after, key)
			if !pending || !strings.HasPrefix(key, w.listing.Prefix) || strings.HasPrefix(e.name, tempPrefix) {
				continue
			}
			if err := e.describe(root, key, d); err == nil {
				entries = append(entries, e)
			} else if !isMissing(err) {
				return err
			}
		}
	}
	return ctx.Err()
}

func (e *entry) describe(root *os.Root, key string, d fs.DirEntry) error {
	if d.IsDir() {
		return nil
	}
	st, err := d.Info()
	if err != nil {
		return err
	}
	if st.Mode()&fs.ModeSymlink != 0 {
		if target, err := root.Stat(key); err == nil {
			st = target
		}
	}
	e.size, e.modified, e.skipped = st.Size(), st.ModTime().UnixNano(), !st.Mode().IsRegular()
	return nil
}
