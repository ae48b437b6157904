// Package status names where an execution, a child or a Map Run stands.
package status

// A Status is stored as its number, so new ones go at the end.
type Status uint8

// The statuses.
const (
	Pending Status = iota
	Running
	Succeeded
	Failed
	TimedOut
	Aborted
	PendingRedrive
	Count // how many there are
)

var names = [Count]string{"PENDING", "RUNNING", "SUCCEEDED", "FAILED", "TIMED_OUT", "ABORTED", "PENDING_REDRIVE"}

func (s Status) String() string {
	if s >= Count {
		return "UNKNOWN"
	}
	return names[s]
}

// Parse is the inverse of String.
func Parse(name string) (Status, bool) {
	for s, n := range names {
		if n == name {
			return Status(s), true
		}
	}
	return 0, false
}

// Unsuccessful reports whether s is an end that a redrive can reopen.
func (s Status) Unsuccessful() bool { return s == Failed || s == TimedOut || s == Aborted }

// A Set is a choice of statuses.
type Set uint8

// Of returns the set of the given statuses.
func Of(statuses ...Status) Set {
	var set Set
	for _, s := range statuses {
		set |= 1 << s
	}
	return set
}

// Unsuccessful is the set of ends that a redrive can reopen.
const Unsuccessful Set = 1<<Failed | 1<<TimedOut | 1<<Aborted

// Has reports whether s is in the set.
func (set Set) Has(s Status) bool { return set&(1<<s) != 0 }
