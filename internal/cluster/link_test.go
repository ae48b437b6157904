package cluster

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/maprun/maprun/internal/pack"
)

// The network loses, repeats and delays half of all messages.
func TestLinkDeliversEachFrameOnceAndInOrder(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		c := &conn{id: "test", chunk: 50 + random.IntN(400)}
		a, b := newLink(c, "b", time.Second), newLink(c, "a", time.Second)
		a.redirect(streamed, "b")
		ends := map[string]*link{"a": &a, "b": &b}
		type route struct {
			to   string
			lane int
		}
		want := map[route][][]byte{}
		left := 0
		var flying []message
		now := time.Now()
		for step := 0; step < 60 || left > 0; step++ {
			if step > 20_000 {
				t.Fatalf("seed %d: %d frames never arrived", seed, left)
			}
			if step < 60 {
				r := []route{{"a", direct}, {"b", direct}, {"b", streamed}}[random.IntN(3)]
				from := ends[map[string]string{"a": "b", "b": "a"}[r.to]]
				payload := bytes.Repeat([]byte{byte(step)}, random.IntN(1<<random.IntN(11)))
				from.write(r.lane, from.frame(frameCall), payload)
				want[r], left = append(want[r], payload), left+1
			}
			now = now.Add(30 * time.Millisecond)
			arriving := b.poll(now, a.poll(now, flying))
			flying = nil
			for _, m := range arriving {
				fate := random.IntN(6)
				if fate < 2 {
					flying = append(flying, m)
				}
				if fate == 0 || fate == 2 {
					continue
				}
				p, ok := decodePacket(m.data)
				if !ok {
					t.Fatalf("seed %d: a packet does not decode", seed)
				}
				ends[m.subject].receive(&p, now, func(kind int, frame *pack.Reader) {
					r := route{m.subject, p.lane}
					if kind != frameCall || len(want[r]) == 0 || !bytes.Equal(frame.Rest, want[r][0]) {
						t.Fatalf("seed %d: %v got a frame out of turn", seed, r)
					}
					want[r], left = want[r][1:], left-1
				})
			}
		}
	}
}

func FuzzMessagesDoNotPanic(f *testing.F) {
	l := newLink(&conn{id: "test", chunk: 100}, "peer", time.Second)
	l.write(direct, appendRoom(l.frame(frameRoom), &room{name: "w", functions: []functionRoom{{name: "f"}}}), nil)
	whole := l.poll(time.Now(), nil)[0].data
	for n := range len(whole) + 1 {
		f.Add(whole[:n])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		decodeAnnouncement(data)
		if p, ok := decodePacket(data); ok {
			l := newLink(&conn{id: "test", chunk: 100}, "peer", time.Second)
			l.receive(&p, time.Now(), func(_ int, r *pack.Reader) {
				readRoom(&pack.Reader{Rest: r.Rest})
				readResult(&pack.Reader{Rest: r.Rest})
				readTask(r)
			})
			if l.in[p.lane].received > int64(len(data)) {
				t.Errorf("took %d bytes from a message of %d", l.in[p.lane].received, len(data))
			}
		}
	})
}
