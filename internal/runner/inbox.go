package runner

// A message is something that happened on another goroutine.
type message interface{ deliver() }

type call func()

func (c call) deliver() { c() }

// resultsPerWake is how many results may gather unseen while a commit is under way. Nothing
// comes of them before it ends, and a turn for each would cost more than a quick task does.
const resultsPerWake = 64

func (l *Loop) send(m message, urgent bool) (accepted bool) {
	l.mu.Lock()
	accepted = !l.sealed
	if accepted {
		l.inbox = append(l.inbox, m)
	}
	wake := !l.woken && (urgent || !l.unhurried || len(l.inbox) >= resultsPerWake)
	l.woken = l.woken || wake
	l.mu.Unlock()
	if wake {
		select {
		case l.wake <- struct{}{}:
		default:
		}
	}
	return accepted
}

// setUnhurried says whether the end of a commit is sure to wake the loop soon.
func (l *Loop) setUnhurried(unhurried bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unhurried = unhurried
}

// receive empties the inbox, which then reuses the room of the last messages.
func (l *Loop) receive(last []message) []message {
	select {
	case <-l.wake: // it is for messages that are about to be taken
	default:
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	messages := l.inbox
	l.inbox = last[:0]
	l.woken = false
	return messages
}

// seal closes the inbox, if it is empty.
func (l *Loop) seal() bool {
	l.yield(l.yieldKey())
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sealed = len(l.inbox) == 0
	return l.sealed
}

// Post runs f on the loop, unless it has ended.
func (l *Loop) Post(f func()) { l.send(call(f), true) }

// Do runs f on the loop, and returns once what it changed is durable.
func (l *Loop) Do(f func() error) error { return <-l.Ask(f) }

// Ask is Do without the wait.
func (l *Loop) Ask(f func() error) <-chan error {
	answer := make(chan error, 1)
	command := func() {
		if l.err != nil {
			answer <- l.err
			return
		}
		refusal := f()
		l.next.after = append(l.next.after, func(err error) {
			if err == nil {
				err = refusal
			}
			answer <- err
		})
	}
	if !l.send(call(func() { l.command(command) }), true) {
		answer <- ErrEnded
	}
	return answer
}

// command runs f once no Read is under way, so that it never sees half of a change.
func (l *Loop) command(f func()) {
	l.commands = append(l.commands, f)
	l.runCommands()
}

func (l *Loop) runCommands() {
	for len(l.commands) > 0 && l.reads == 0 {
		shift(&l.commands)()
	}
}

// deliver takes the messages in order. Once the turn is late, tasks' results wait
// for the next, where commands go ahead of them.
func (l *Loop) deliver(messages []message) {
	for _, m := range messages {
		w, isResult := m.(*wait)
		if isResult && (len(l.results) > 0 || l.late.Load()) {
			l.results = append(l.results, w)
		} else {
			m.deliver()
		}
	}
	for len(l.results) > 0 && !l.late.Load() {
		shift(&l.results).deliver()
	}
}
