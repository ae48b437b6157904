package store

import (
	"context"

	"github.com/maprun/maprun/internal/arn"
)

// A Message is a request from one process to the owner of an execution. The
// owner removes it in the same commit as its effect.
type Message struct {
	ID        int64
	Execution arn.ID
	Body      []byte
}

// Send leaves a message for an execution's owner, and returns it with its ID.
func (s *Store) Send(ctx context.Context, execution arn.ID, body []byte) (Message, error) {
	if b := s.bucket; b != nil {
		return b.send(ctx, Message{Execution: execution, Body: body})
	}
	m := Message{Execution: execution, Body: body}
	err := s.writer.do(func(c *conn) error {
		c.exec("INSERT INTO inbox (execution, body) VALUES (?, ?)", execution, body)
		m.ID = c.db.LastInsertRowID()
		return nil
	})
	return m, err
}

// Waiting reports whether the message has yet to be handled.
func (s *Store) Waiting(ctx context.Context, m Message) (waiting bool, err error) {
	if b := s.bucket; b != nil {
		return b.waiting(ctx, m)
	}
	err = s.read(func(c *conn) error {
		waiting = c.number("SELECT 1 FROM inbox WHERE id = ?", m.ID) != 0
		return nil
	})
	return waiting, err
}

// Withdraw takes a message back, so that no later owner acts on it.
func (s *Store) Withdraw(ctx context.Context, m Message) error {
	if b := s.bucket; b != nil {
		return b.withdraw(ctx, m)
	}
	return s.writer.do(func(c *conn) error {
		c.exec("DELETE FROM inbox WHERE id = ?", m.ID)
		return nil
	})
}

// Inbox returns the waiting messages of the executions that this process owns.
func (s *Store) Inbox(ctx context.Context) (messages []Message, err error) {
	if b := s.bucket; b != nil {
		return b.receive(ctx)
	}
	self, err := s.owners.self()
	if err != nil {
		return nil, s.explain(err)
	}
	err = s.read(func(c *conn) error {
		for row := range c.rows(`SELECT inbox.id, execution, body FROM inbox CROSS JOIN executions ON executions.id = execution
			WHERE owner = ? ORDER BY inbox.id`, self) {
			messages = append(messages, Message{row.ColumnInt64(0), arn.ID(row.ColumnInt64(1)), row.ColumnBlob(2, nil)})
		}
		return nil
	})
	return messages, err
}
