package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// streamBytes bounds the stream. A call that it turns away is sent again.
const streamBytes = 64 << 20

// maxMailboxes replaces the server's default of 1,000 consumers to a stream.
const maxMailboxes = 100_000

// requestTimeout is short, since a cluster that is electing a leader does not answer at all.
const requestTimeout = 2 * time.Second

func (c *conn) streamName() string { return "maprun-" + c.name }

// ensureStream creates the work queue, unless it is there. One that an operator
// made beforehand is used as it is.
func (c *conn) ensureStream(ctx context.Context) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	js, err := jetstream.New(c.nats)
	if err != nil {
		return nil, err
	}
	stream, err := js.Stream(ctx, c.streamName())
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return stream, err
	}
	config := jetstream.StreamConfig{Name: c.streamName(), Subjects: []string{c.mailbox("*")}, Replicas: 3,
		Retention: jetstream.WorkQueuePolicy, Storage: jetstream.MemoryStorage,
		Discard: jetstream.DiscardNew, MaxBytes: streamBytes, MaxAge: Lease, MaxConsumers: maxMailboxes}
	stream, err = js.CreateStream(ctx, config)
	if errors.Is(err, jetstream.ErrMaximumConsumersLimit) {
		config.MaxConsumers = 0 // the account has a limit of its own
		stream, err = js.CreateStream(ctx, config)
	}
	if _, refused := errors.AsType[*jetstream.APIError](err); refused {
		config.Replicas = 1 // fewer than three servers are up
		stream, err = js.CreateStream(ctx, config)
	}
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return js.Stream(ctx, config.Name)
	}
	return stream, err
}

// awaitStream is ensureStream, with patience for a cluster that is electing a leader.
func (c *conn) awaitStream(ctx context.Context) error {
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		_, err := c.ensureStream(ctx)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, nats.ErrNoResponders), errors.Is(err, jetstream.ErrJetStreamNotEnabled),
			errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
			if c.nats.ConnectedClusterName() == "" || time.Since(began) > Lease {
				return errors.New("the NATS server has no JetStream for this account; start it with -js, or use --queue-listen")
			}
		case ctx.Err() != nil || time.Since(began) > Lease:
			return fmt.Errorf("create the stream %s, which needs %d MiB of JetStream memory: %w", c.streamName(), streamBytes>>20, err)
		}
	}
}

// A mailbox is a worker's own subject in the stream, and its consumer. One that
// may be broken is not repaired: the worker opens another under a new id.
type mailbox struct {
	id       string
	stream   jetstream.Stream
	consumer jetstream.ConsumeContext
}

func (c *conn) openMailbox(ctx context.Context, id string, handle func([]byte), broken func()) (*mailbox, error) {
	stream, err := c.ensureStream(ctx)
	if err != nil {
		return nil, err
	}
	m := &mailbox{id: id, stream: stream}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Name: m.id, FilterSubject: c.mailbox(m.id),
		AckPolicy: jetstream.AckExplicitPolicy, MemoryStorage: true, InactiveThreshold: 2 * Lease})
	if err != nil {
		return nil, err
	}
	m.consumer, err = consumer.Consume(func(msg jetstream.Msg) {
		handle(msg.Data())
		_ = msg.Ack() // a repeat is harmless
	}, jetstream.ConsumeErrHandler(func(_ jetstream.ConsumeContext, err error) {
		if errors.Is(err, jetstream.ErrConsumerDeleted) {
			broken()
		}
	}))
	return m, err
}

// close also tries to delete the consumer, which would otherwise lapse by itself.
func (m *mailbox) close() {
	m.consumer.Stop()
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout/8)
	defer cancel()
	_ = m.stream.DeleteConsumer(ctx, m.id)
}

// dropStream deletes a stream that has long been of no use, as when its only
// server is gone. It holds nothing that the engines will not send again.
func (c *conn) dropStream(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	js, err := jetstream.New(c.nats)
	if err != nil {
		return
	}
	if _, err := js.Stream(ctx, c.streamName()); err != nil {
		_ = js.DeleteStream(ctx, c.streamName())
	}
}
