// Package cluster takes function calls from an engine to workers over NATS.
//
// Each engine announces itself, and each worker that hears it opens a link to it.
// Over the link the worker says what it has room for. The engine gives it that
// many calls, in batches, through the worker's own subject in a JetStream work
// queue. Results, stops and heartbeats go by plain NATS, so they get through
// while the stream is down.
//
// Three rules make it safe:
//
//   - Only the engine decides who holds a call. NATS never moves one.
//   - A link numbers its bytes and sends them until they are acknowledged. So a
//     lost, repeated or late message changes nothing, a lost stream fills again,
//     and a payload may be any number of messages long.
//   - A worker ends a link's tasks three quarters of a lease after it sent the
//     last heartbeat that the engine answered. The engine moves them a whole lease
//     after it last heard one. Each measures by its own clock alone.
package cluster
