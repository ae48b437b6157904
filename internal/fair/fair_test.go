package fair

import (
	"maps"
	"testing"
)

func TestKeysTakeTurns(t *testing.T) {
	var q Queue[string, string]
	first := q.PushBack("big", "b")
	q.PushBack("big", "c")
	q.PushBack("big", "d")
	gone := q.PushBack("stopped", "x")
	q.PushBack("small", "1")
	q.PushBack("small", "2")
	q.PushFront("big", "a")
	if !q.Remove(gone) || q.Remove(gone) {
		t.Error("a value must be removed exactly once")
	}
	if got := maps.Collect(q.Counts()); !maps.Equal(got, map[string]int{"big": 4, "small": 2}) {
		t.Errorf("the counts are %v", got)
	}
	var order string
	for q.Len() > 0 {
		order += q.Pop()
	}
	if order != "a1b2cd" || q.Remove(first) {
		t.Errorf("served %s, want a1b2cd and nothing left", order)
	}
}
