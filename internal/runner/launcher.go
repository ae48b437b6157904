package runner

import "sync"

// A launcher runs every task on a goroutine that is doing nothing else, yet starts
// few of them: one that has finished a quick task takes the next. Before it runs a
// task it sees to it that a spare is on its way, so no task waits behind a slow one.
type launcher struct {
	mu    sync.Mutex
	queue []*wait
	next  int
	spare bool
}

func (p *launcher) add(w *wait) {
	p.mu.Lock()
	p.queue = append(p.queue, w)
	p.unlockWithSpare()
}

func (p *launcher) unlockWithSpare() {
	start := !p.spare && p.next < len(p.queue)
	p.spare = p.spare || start
	p.mu.Unlock()
	if start {
		go p.work()
	}
}

func (p *launcher) work() {
	p.mu.Lock()
	p.spare = false
	for p.next < len(p.queue) {
		w := p.queue[p.next]
		p.queue[p.next] = nil
		if p.next++; p.next > len(p.queue)/2 {
			n := copy(p.queue, p.queue[p.next:])
			clear(p.queue[n:])
			p.queue, p.next = p.queue[:n], 0
		}
		p.unlockWithSpare()
		w.run()
		p.mu.Lock()
	}
	p.mu.Unlock()
}
