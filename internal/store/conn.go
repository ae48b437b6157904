package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/status"
)

// A conn is a connection with its statements cached. After the first fault its
// methods do nothing, so a transaction checks err once.
type conn struct {
	db         *sqlite3.Conn
	statements map[string]*sqlite3.Stmt
	err        error
	room       logRoom
}

func fileURI(path, vfs string) string {
	u := url.URL{Scheme: "file", Path: filepath.ToSlash(path), OmitHost: true}
	if !strings.HasPrefix(u.Path, "/") {
		u.Path = "/" + u.Path // a drive letter
	}
	u.RawQuery = "vfs=" + url.QueryEscape(cmp.Or(vfs, unmappedVFS))
	return u.String()
}

func (s *Store) connect() (*conn, error) {
	// The memory is only reserved; a row can be several payloads long.
	db, err := sqlite3.OpenContext(sqlite3.WithMaxMemory(context.Background(), 1<<30), s.uri)
	if err != nil {
		return nil, err
	}
	synchronous := "FULL"
	if s.cache != nil {
		synchronous = "NORMAL" // a power cut can lose commits, and cannot corrupt the file
	}
	if err = errors.Join(db.BusyTimeout(time.Minute), layOutPages(db)); err == nil {
		err = db.Exec("PRAGMA synchronous = " + synchronous + "; PRAGMA cache_size = -4096; PRAGMA journal_size_limit = 16777216")
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &conn{db: db, statements: map[string]*sqlite3.Stmt{}}, nil
}

func (c *conn) close() error {
	for _, stmt := range c.statements {
		_ = stmt.Close() // it repeats the statement's last error
	}
	return c.db.Close()
}

// rollback ends any open transaction, and returns and forgets the fault.
func (c *conn) rollback() error {
	fault := c.err
	c.err = nil
	if !c.db.GetAutocommit() {
		c.exec("ROLLBACK")
	}
	fault, c.err = errors.Join(fault, c.err), nil
	return fault
}

func (c *conn) bind(query string, args []any) *sqlite3.Stmt {
	stmt := c.statements[query]
	if stmt == nil && c.err == nil {
		if stmt, _, c.err = c.db.PrepareFlags(query, sqlite3.PREPARE_PERSISTENT); c.err == nil {
			c.statements[query] = stmt
		}
	}
	for i := 0; i < len(args) && c.err == nil; i++ {
		switch arg := args[i].(type) {
		case int64:
			c.err = stmt.BindInt64(i+1, arg)
		case int:
			c.err = stmt.BindInt(i+1, arg)
		case arn.ID:
			c.err = stmt.BindInt64(i+1, int64(arg))
		case status.Status:
			c.err = stmt.BindInt(i+1, int(arg))
		case string:
			c.err = stmt.BindText(i+1, arg)
		case []byte:
			c.err = stmt.BindBlob(i+1, arg)
		default:
			c.err = fmt.Errorf("argument %d of %q has no SQL type", i+1, query)
		}
	}
	return stmt
}

func (c *conn) exec(query string, args ...any) {
	if stmt := c.bind(query, args); c.err == nil {
		c.err = stmt.Exec()
	}
}

func (c *conn) rows(query string, args ...any) iter.Seq[*sqlite3.Stmt] {
	stmt := c.bind(query, args)
	return func(yield func(*sqlite3.Stmt) bool) {
		if c.err != nil {
			return
		}
		for stmt.Step() && yield(stmt) {
		}
		if err := stmt.Reset(); c.err == nil {
			c.err = err
		}
	}
}

// number returns the first column of the first row, or zero.
func (c *conn) number(query string, args ...any) int64 {
	for row := range c.rows(query, args...) {
		return row.ColumnInt64(0)
	}
	return 0
}

// blob returns the first column of the first row.
func (c *conn) blob(query string, args ...any) ([]byte, error) {
	for row := range c.rows(query, args...) {
		return row.ColumnBlob(0, nil), nil
	}
	return nil, ErrNotFound
}

func (c *conn) blobs(query string, args ...any) (all [][]byte) {
	for row := range c.rows(query, args...) {
		all = append(all, row.ColumnBlob(0, nil))
	}
	return all
}

// check records damage that a decoder found.
func (c *conn) check(err error) {
	if c.err == nil && err != nil {
		c.err = fmt.Errorf("%w: %w", sqlite3.CORRUPT, err)
	}
}
