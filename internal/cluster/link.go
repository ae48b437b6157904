package cluster

import (
	"encoding/binary"
	"math/rand/v2"
	"time"

	"github.com/maprun/maprun/internal/pack"
)

// The lanes of a link. Each keeps its own order.
const (
	direct   = iota // by plain NATS
	streamed        // through JetStream; only an engine writes to it
	lanes
)

const (
	window    = 1 << 20 // unacknowledged bytes in a lane
	maxChunk  = 256 << 10
	maxHeader = 256
)

// A packet is one NATS message of a link. Any packet is also a heartbeat.
type packet struct {
	sender   string        // the process's id
	from, to uint64        // the link's id at each end; to is zero until it is known
	stamp    time.Duration // the sender's clock
	echo     time.Duration // the latest stamp that the sender has seen
	hold     time.Duration // from an engine: how long after echo its tasks may run
	last     bool          // the sender has closed the link, and none of its tasks is running
	received [lanes]int64
	sent     [lanes]int64
	lane     int
	offset   int64
	data     []byte
}

func (p *packet) encode() []byte {
	b := append(make([]byte, 0, maxHeader+len(p.data)), version)
	b = pack.Int(pack.Int(pack.Bytes(b, p.sender), p.from), p.to)
	b = pack.Int(pack.Int(pack.Int(b, p.stamp), p.echo), p.hold)
	b = appendBool(b, p.last)
	for lane := range lanes {
		b = pack.Int(pack.Int(b, p.received[lane]), p.sent[lane])
	}
	return pack.Bytes(pack.Int(pack.Int(b, p.lane), p.offset), p.data)
}

func decodePacket(b []byte) (p packet, ok bool) {
	r := pack.Reader{Rest: b}
	if r.Int() != version {
		return p, false
	}
	p.sender, p.from, p.to = r.Text(), uint64(r.Int64()), uint64(r.Int64())
	p.stamp, p.echo, p.hold = readDuration(&r), readDuration(&r), readDuration(&r)
	p.last = r.Int() != 0
	for lane := range lanes {
		p.received[lane], p.sent[lane] = r.Int64(), r.Int64()
	}
	p.lane, p.offset, p.data = r.Int(), r.Int64(), r.Bytes()
	return p, r.Err == nil && validName(p.sender) && p.lane >= 0 && p.lane < lanes && p.offset >= 0
}

// An outLane holds frames until the other end has them.
type outLane struct {
	subject     string // empty while there is nowhere to send
	buffer      []byte // from acked onwards
	acked, sent int64
	highest     int64 // sent, before any rewinding
	waited      time.Time
	resends     int
}

type inLane struct {
	received  int64
	told      int64 // received, as last sent to the other end
	announced int64 // how much the other end has sent
	partial   []byte
}

// A link is one end of a reliable exchange of frames. It does no I/O, and its
// owner guards it.
type link struct {
	process      string
	id, remoteID uint64
	lease        time.Duration
	chunk        int
	opened       time.Time

	out [lanes]outLane
	in  [lanes]inLane

	remoteStamp time.Duration
	hold        time.Duration
	spoke       time.Time
	scratch     []byte
}

func newLink(c *conn, subject string, lease time.Duration) link {
	l := link{process: c.id, id: rand.Uint64() | 1, lease: lease, chunk: c.chunk, opened: time.Now()}
	l.out[direct].subject = subject
	return l
}

// frame starts a frame, to be given to write.
func (l *link) frame(kind byte) []byte { return append(l.scratch[:0], kind) }

// write queues a frame that ends with payload.
func (l *link) write(lane int, frame, payload []byte) {
	o := &l.out[lane]
	o.buffer = append(append(pack.Int(o.buffer, len(frame)+len(payload)), frame...), payload...)
	l.scratch = frame
}

// redirect sends what a lane has outstanding, and all that follows, to subject.
func (l *link) redirect(lane int, subject string) {
	if o := &l.out[lane]; o.subject != subject {
		o.subject, o.sent, o.resends = subject, o.acked, 0
	}
}

// delivered reports whether the other end has everything in a lane.
func (l *link) delivered(lane int) bool { return len(l.out[lane].buffer) == 0 }

// pressed reports whether a poll is needed to keep large payloads moving.
func (l *link) pressed() bool {
	for lane := range lanes {
		o := &l.out[lane]
		if l.in[lane].received-l.in[lane].told >= window/4 || int64(len(o.buffer))-(o.sent-o.acked) >= window/4 {
			return true
		}
	}
	return false
}

// receive takes a packet, and passes on each frame that it completes. A frame is
// valid only during the call.
func (l *link) receive(p *packet, now time.Time, handle func(kind int, r *pack.Reader)) {
	l.remoteStamp = max(l.remoteStamp, p.stamp)
	for lane := range lanes {
		l.in[lane].announced = max(l.in[lane].announced, p.sent[lane])
		if o, n := &l.out[lane], p.received[lane]; n > o.acked && n <= o.highest {
			if o.buffer = o.buffer[n-o.acked:]; len(o.buffer) == 0 {
				o.buffer = nil // or it would pin a large payload
			}
			o.acked, o.sent, o.waited, o.resends = n, max(o.sent, n), now, 0
		}
	}
	in := &l.in[p.lane]
	known := in.received - p.offset
	if known < 0 || known >= int64(len(p.data)) {
		return
	}
	data := p.data[known:]
	in.received += int64(len(data))
	joined := len(in.partial) > 0
	if joined {
		data = append(in.partial, data...)
	}
	whole := len(data)
	var r pack.Reader
	for {
		size, n := binary.Uvarint(data)
		if n <= 0 || size > uint64(len(data)-n) {
			break
		}
		r, data = pack.Reader{Rest: data[n : n+int(size)]}, data[n+int(size):]
		handle(r.Int(), &r)
	}
	if joined && len(data) == whole {
		in.partial = data
	} else {
		in.partial = append([]byte(nil), data...)
	}
}

// poll appends what is due: new data, data that seems lost, or a heartbeat.
func (l *link) poll(now time.Time, messages []message) []message {
	speak := now.Sub(l.spoke) >= l.lease/beatsPerLease
	for lane := range lanes {
		// Acknowledge well before the other end would send again.
		unsaid := l.in[lane].received - l.in[lane].told
		speak = speak || unsaid >= window/4 || unsaid > 0 && now.Sub(l.spoke) >= l.lease/ticksPerLease
	}
	for lane := lanes - 1; lane >= 0; lane-- {
		o := &l.out[lane]
		if o.sent > o.acked && now.Sub(o.waited) > l.lease/beatsPerLease<<min(o.resends, 2) {
			o.sent = o.acked
			o.resends++
		}
		if o.sent == o.acked {
			o.waited = now
		}
		for o.subject != "" {
			start := int(o.sent - o.acked)
			end := min(len(o.buffer), start+l.chunk, window)
			if start >= end {
				break
			}
			offset := o.sent
			o.sent += int64(end - start)
			o.highest = max(o.highest, o.sent)
			p := l.header(now)
			p.lane, p.offset, p.data = lane, offset, o.buffer[start:end]
			messages = append(messages, message{o.subject, p.encode()})
			if lane == direct {
				speak, l.spoke = false, now
			}
		}
	}
	if speak {
		p := l.header(now)
		messages, l.spoke = append(messages, message{l.out[direct].subject, p.encode()}), now
	}
	return messages
}

func (l *link) header(now time.Time) packet {
	p := packet{sender: l.process, from: l.id, to: l.remoteID, stamp: now.Sub(l.opened), echo: l.remoteStamp, hold: l.hold}
	for lane := range lanes {
		l.in[lane].told = l.in[lane].received
		p.received[lane], p.sent[lane] = l.in[lane].received, l.out[lane].highest
	}
	return p
}

// farewell spares the other end the wait for the lease. It may be lost.
func (l *link) farewell() message {
	p := l.header(time.Now())
	p.last = true
	return message{l.out[direct].subject, p.encode()}
}
