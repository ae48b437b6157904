package store

import "context"

// Entries are the few named things that belong to no execution, such as state
// machines and activities.

// Entry returns one entry.
func (s *Store) Entry(ctx context.Context, kind, name string) ([]byte, error) {
	if b := s.bucket; b != nil {
		if err := b.catalog.refresh(ctx); err != nil {
			return nil, err
		}
		return b.catalog.index.Entry(ctx, kind, name)
	}
	return s.blob("SELECT data FROM entries WHERE kind = ? AND name = ?", kind, name)
}

// Entries returns all entries of a kind, in order of name.
func (s *Store) Entries(ctx context.Context, kind string) (all [][]byte, err error) {
	if b := s.bucket; b != nil {
		if err := b.catalog.refresh(ctx); err != nil {
			return nil, err
		}
		return b.catalog.index.Entries(ctx, kind)
	}
	err = s.read(func(c *conn) error {
		all = c.blobs("SELECT data FROM entries WHERE kind = ? ORDER BY name", kind)
		return nil
	})
	return all, err
}

// ChangeEntry atomically replaces an entry with what change makes of it. Nil
// stands for no entry, in both directions. change may be called more than once,
// and must not use the store.
func (s *Store) ChangeEntry(ctx context.Context, kind, name string, change func(old []byte) ([]byte, error)) error {
	if b := s.bucket; b != nil {
		return b.changeEntry(ctx, kind, name, change)
	}
	return s.writer.do(func(c *conn) error {
		old, _ := c.blob("SELECT data FROM entries WHERE kind = ? AND name = ?", kind, name)
		data, err := change(old)
		if err == nil {
			c.putEntry(kind, name, data)
		}
		return err
	})
}

func (c *conn) putEntry(kind, name string, data []byte) {
	if data == nil {
		c.exec("DELETE FROM entries WHERE kind = ? AND name = ?", kind, name)
	} else {
		c.exec("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", kind, name, data)
	}
}
