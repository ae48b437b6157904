// Package store keeps executions in SQLite. One writer commits whatever has
// queued, with fsync; readers, in this process or another, see whole commits.
// With state in a bucket, each commit is first an object there, and SQLite is a
// cache. docs/state.md describes both.
//
// The store knows how records are keyed and indexed, and not what is in them.
package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/blob"
)

// Format is the version of the stored data.
const Format = 1

// Failures that callers tell apart, with errors.Is.
var (
	ErrNoState   = errors.New("there is no state there")
	ErrNotFound  = errors.New("not found")
	ErrNameTaken = errors.New("the name is in use")
	ErrBusy      = errors.New("another instance is already running")
	ErrOwned     = errors.New("another process is running it")
	ErrFenced    = errors.New("another process has taken it over")
	ErrClosed    = errors.New("the state is closed")
)

// Children, pages and chunks share one integer key: the Map Run's number in the
// high half and a child's index in the low one.
const schema = `
CREATE TABLE executions (
	id INTEGER PRIMARY KEY, machine TEXT NOT NULL, name TEXT NOT NULL, status INTEGER NOT NULL,
	ordered INTEGER NOT NULL, owner TEXT NOT NULL, epoch INTEGER NOT NULL, meta BLOB, record BLOB);
CREATE UNIQUE INDEX executions_by_name ON executions (name, machine);
CREATE INDEX executions_by_machine ON executions (machine, ordered);
CREATE INDEX executions_by_date ON executions (ordered);
CREATE INDEX executions_open ON executions (machine) WHERE owner != '' OR status = 1;
CREATE TABLE inputs (execution INTEGER PRIMARY KEY, data BLOB);
CREATE TABLE definitions (revision TEXT PRIMARY KEY, source BLOB);
CREATE TABLE segments (holder INTEGER NOT NULL, child INTEGER NOT NULL, number INTEGER NOT NULL, last INTEGER NOT NULL, data BLOB);
CREATE UNIQUE INDEX segments_in_order ON segments (holder, child, last, number);
CREATE TABLE runs (
	number INTEGER PRIMARY KEY, id INTEGER NOT NULL UNIQUE, execution INTEGER NOT NULL,
	parent INTEGER NOT NULL, child INTEGER NOT NULL,
	logged INTEGER NOT NULL DEFAULT 0, log_bytes INTEGER NOT NULL DEFAULT 0, carried INTEGER NOT NULL DEFAULT 0, data BLOB);
CREATE INDEX runs_by_execution ON runs (execution, parent, child);
CREATE TABLE pages (key INTEGER PRIMARY KEY, data BLOB);
CREATE TABLE log (key INTEGER PRIMARY KEY, data BLOB);
CREATE TABLE chunks (key INTEGER PRIMARY KEY, attempt INTEGER NOT NULL, data BLOB);
CREATE TABLE children (
	key INTEGER PRIMARY KEY, status INTEGER NOT NULL, grp INTEGER NOT NULL, attempt INTEGER NOT NULL,
	items INTEGER NOT NULL, data BLOB);
CREATE TABLE failure_groups (key INTEGER PRIMARY KEY, data BLOB);
CREATE TABLE inbox (id INTEGER PRIMARY KEY AUTOINCREMENT, execution INTEGER NOT NULL, body BLOB);
CREATE TABLE entries (kind TEXT NOT NULL, name TEXT NOT NULL, data BLOB, PRIMARY KEY (kind, name));
`

// Options say where the state is.
type Options struct {
	Location  string     // a folder, or s3://BUCKET/PREFIX
	MustExist bool       // fail with ErrNoState rather than create it
	Buckets   blob.Store // reaches a Location in a bucket
	VFS       string     // a registered SQLite file system; empty for the real one
	// Lost is called when this process can no longer be sure that it owns an
	// execution. The caller ends that execution's tasks at once.
	Lost func(arn.ID, error)

	// The rest concern only state in a bucket.
	Notice        func(string)  // told of waits, and of faults that lose nothing
	Cache         string        // a folder for caches; empty for the user's own
	Lease         time.Duration // zero for 12 seconds
	SnapshotAfter int64         // the fewest records between snapshots; zero for 256
	// Listed cuts an execution's Meta down to what List and Unsettled must give. Only
	// that part enters the catalog, whose records outlive a deletion. Nil keeps it all.
	Listed func(meta []byte) []byte
}

// A Store is safe for concurrent use.
type Store struct {
	dir string
	uri string

	bucket *bucket // set if the record is in a bucket
	cache  *cache  // set if this folder is only a copy

	owners  owners
	writer  writer
	readers chan *conn // a nil entry is a place for a connection not yet opened

	closeOnce sync.Once
}

const readerCount = 4

// Open opens the state, creating it unless told not to.
func Open(ctx context.Context, o Options) (*Store, error) {
	if strings.Contains(o.Location, "://") {
		return openBucket(ctx, o)
	}
	dir, err := filepath.Abs(o.Location)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Join(dir, "state.db")); o.MustExist && errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", o.Location, ErrNoState)
	}
	return openFolder(dir, o.VFS, nil)
}

func openFolder(dir, vfs string, cache *cache) (*Store, error) {
	s := &Store{dir: dir, uri: fileURI(filepath.Join(dir, "state.db"), vfs), cache: cache, readers: make(chan *conn, readerCount)}
	s.owners.dir = filepath.Join(dir, "owners")
	for range readerCount {
		s.readers <- nil
	}
	// The state holds users' data and the commands that a redrive will run.
	if err := os.MkdirAll(s.owners.dir, 0o700); err != nil {
		return nil, s.explain(err)
	}
	tables := schema
	if cache != nil {
		// Names are the catalog's to check: a cached copy may outlast its execution.
		tables = strings.Replace(schema, "UNIQUE INDEX executions_by_name", "INDEX executions_by_name", 1) + cacheSchema
	}
	c, err := s.connectWriter(tables)
	if errors.Is(err, errNoChecksums) {
		// A connection reads the header as it opens, and another process may have written it since.
		c, err = s.connectWriter(tables)
	}
	if err != nil {
		return nil, s.explain(err)
	}
	s.writer.start(s, c)
	return s, nil
}

func (s *Store) connectWriter(tables string) (*conn, error) {
	c, err := s.connect()
	if err != nil {
		return nil, err
	}
	if err = c.prepareSchema(tables); err == nil {
		err = c.checkFile(filepath.Join(s.dir, "state.db"))
	}
	if err != nil {
		_ = c.close()
		return nil, err
	}
	return c, nil
}

func (c *conn) prepareSchema(schema string) error {
	version := c.number("PRAGMA user_version")
	if c.err == nil && version == 0 {
		// Switching to WAL does not wait for a lock, so two first users can collide.
		for range 100 {
			c.err = c.db.Exec("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
			if !errors.Is(c.err, sqlite3.BUSY) {
				break
			}
			time.Sleep(20 * time.Millisecond)
		}
		c.exec("BEGIN IMMEDIATE")
		if version = c.number("PRAGMA user_version"); c.err == nil && version == 0 {
			version, c.err = Format, c.db.Exec(schema+fmt.Sprint("PRAGMA user_version = ", Format))
		}
		c.exec("COMMIT")
	}
	if c.err == nil && version != Format {
		return fmt.Errorf("it is in format %d, and this maprun reads format %d; upgrade maprun", version, Format)
	}
	return c.err
}

// explain names the state, and says what to do about the faults that have a remedy.
func (s *Store) explain(err error) error {
	advice := ""
	switch {
	case err == nil:
		return nil
	case s.cache != nil:
		return s.cache.explain(err)
	case isDamage(err):
		advice = "; state.db is damaged and has been left as it is: restore it from a copy, or choose another folder with --state"
	case errors.Is(err, syscall.EMFILE):
		advice = "; raise the limit on open files (ulimit -n) and run the command again"
	case errors.Is(err, sqlite3.FULL), errors.Is(err, sqlite3.IOERR), errors.Is(err, syscall.ENOSPC):
		advice = "; free some space on that disk and run the command again: everything recorded so far is safe"
	case errors.Is(err, sqlite3.READONLY), errors.Is(err, sqlite3.CANTOPEN), errors.Is(err, os.ErrPermission), errors.Is(err, syscall.EROFS):
		advice = "; make that folder and its files writable, or choose another with --state"
	}
	return fmt.Errorf("state in %s: %w%s", s.dir, err, advice)
}

// Close waits for queued commits and gives up every execution that this process owns.
func (s *Store) Close() error {
	if s.bucket != nil {
		return s.bucket.close()
	}
	return s.closeFolder()
}

func (s *Store) closeFolder() (err error) {
	s.closeOnce.Do(func() {
		for range readerCount {
			if c := <-s.readers; c != nil {
				err = errors.Join(err, c.close())
			}
		}
		close(s.readers)
		err = errors.Join(err, s.writer.stop(), s.owners.leave())
	})
	return err
}

// read runs query on one snapshot.
func (s *Store) read(query func(c *conn) error) error {
	return s.readOnce(func(c *conn) error {
		c.exec("BEGIN")
		return query(c)
	})
}

// readOnce is read for a single statement, which is a snapshot by itself.
func (s *Store) readOnce(query func(c *conn) error) (err error) {
	c, open := <-s.readers
	if !open {
		return ErrClosed
	}
	defer func() { s.readers <- c }()
	if c == nil {
		if c, err = s.connect(); err != nil {
			return s.explain(err)
		}
	}
	err = query(c)
	if fault := c.rollback(); fault != nil {
		return s.explain(fault)
	}
	return err
}

// Check runs SQLite's own test of the whole file.
func (s *Store) Check() error {
	return s.read(func(c *conn) error {
		for row := range c.rows("PRAGMA quick_check(1)") {
			if verdict := row.ColumnText(0); verdict != "ok" {
				c.err = fmt.Errorf("%w: %s", sqlite3.CORRUPT, verdict)
			}
		}
		return nil
	})
}
