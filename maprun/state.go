// Package maprun runs one Map Run: it freezes the items, admits children within
// the concurrency limit, keeps the counts, judges the tolerance, writes the
// results, and decides what a redrive selects. Programs reach it through package
// parent.
//
// Every child has exactly one status, and the counts change in the same commit as
// the children they count, so they add up to the total at every moment.
package maprun

import (
	"context"
	"encoding/json"
	"fmt"
	"math/bits"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/interp"
	"github.com/maprun/maprun/internal/pack"
	"github.com/maprun/maprun/internal/status"
	"github.com/maprun/maprun/internal/store"
	"github.com/maprun/maprun/resultwriter"
)

// Limits of a Map Run.
const (
	MaxRedrives    = 1_000
	MaxConcurrency = 10_000
)

// A Phase is what an open run is doing.
type Phase string

// The phases, in order. A closed run has none.
const (
	Reading  Phase = "reading"
	Working  Phase = "running"
	Stopping Phase = "stopping"
	Writing  Phase = "writing results"
)

// State is the stored record of a Map Run. Times are Unix milliseconds.
type State struct {
	ID          arn.ID `json:"id"`
	Execution   arn.ID `json:"execution"`           // top-level
	ParentRun   arn.ID `json:"parentRun,omitempty"` // if a child of another run started it
	ParentIndex int64  `json:"parentIndex,omitempty"`
	Machine     string `json:"machine"`
	Label       string `json:"label"`
	Name        string `json:"name"` // of the Map state
	Revision    string `json:"revision"`
	Express     bool   `json:"express,omitempty"`
	Batched     bool   `json:"batched,omitempty"`
	Stdin       bool   `json:"stdin,omitempty"` // its items came from standard input

	Phase     Phase         `json:"phase,omitempty"`
	End       status.Status `json:"end,omitempty"` // decided before the run closes
	Error     string        `json:"error,omitempty"`
	Cause     string        `json:"cause,omitempty"`
	Cancelled bool          `json:"cancelled,omitempty"` // its state no longer waits for it
	Started   int64         `json:"started"`
	Stopped   int64         `json:"stopped,omitempty"`
	Redriven  int64         `json:"redriven,omitempty"`
	Redrives  int           `json:"redrives,omitempty"`

	Limits  Limits `json:"limits"`
	Defined Limits `json:"defined"`         // before any update
	First   int64  `json:"first,omitempty"` // start no child once this many items have started

	Frozen     bool  `json:"frozen,omitempty"`
	BytesRead  int64 `json:"bytesRead,omitempty"`
	BytesTotal int64 `json:"bytesTotal,omitempty"`
	Next       int64 `json:"next"` // the first child that has never started
	Tally      Tally `json:"tally"`
	Stuck      Size  `json:"stuck,omitzero"` // unsuccessful for good
	Redo       *Redo `json:"redo,omitempty"`

	Target   *Target                `json:"target,omitempty"`
	Manifest *resultwriter.Manifest `json:"manifest,omitempty"`
	Exported int                    `json:"exported,omitempty"` // the manifest has every success of attempts before this
	Written  bool                   `json:"written,omitempty"`

	Durations []int64    `json:"durations,omitempty"` // [i] counts children that took under 2^i ms
	Progress  Throughput `json:"progress,omitzero"`
}

// Limits are the settings that can change while a run is open.
type Limits struct {
	Concurrency int64            `json:"concurrency"`
	Tolerance   interp.Tolerance `json:"tolerance"`
}

// A Size is a number of children, and of the items in them.
type Size struct {
	Children int64 `json:"c,omitempty"`
	Items    int64 `json:"i,omitempty"`
}

func (s *Size) add(children, items int64) {
	s.Children += children
	s.Items += items
}

// A Tally is sizes by status.
type Tally [status.PendingRedrive]Size

func (t *Tally) move(from, to status.Status, items int64) {
	t[from].add(-1, -items)
	t[to].add(1, items)
}

// Sum adds up the given statuses.
func (t *Tally) Sum(statuses status.Set) (sum Size) {
	for s, size := range t {
		if statuses.Has(status.Status(s)) {
			sum.add(size.Children, size.Items)
		}
	}
	return sum
}

const everyStatus = ^status.Set(0)

// Total is the size of the whole run.
func (s *State) Total() Size { return s.Tally.Sum(everyStatus) }

// Open reports whether the run has yet to close.
func (s *State) Open() bool { return s.Phase != "" }

// Status is the run's status as AWS reports it.
func (s *State) Status() status.Status {
	if s.Open() {
		return status.Running
	}
	return s.End
}

// Arn returns the run's ARN.
func (s *State) Arn() string { return arn.MapRun(s.Machine, s.Label, s.ID) }

// MachineArn returns the state machine ARN of the run's children.
func (s *State) MachineArn() string {
	return arn.ARN{Kind: arn.KindMachine, Machine: s.Machine, Label: s.Label}.String()
}

// ChildNames returns a child's ARN and name.
func (s *State) ChildNames(index int64) (string, string) {
	return arn.Child(s.Machine, s.Label, s.ID, index, s.Express)
}

// HasFailures reports whether there are unsuccessful children that no redrive is
// already about to run.
func (s *State) HasFailures() bool {
	left := s.Tally.Sum(status.Unsuccessful).Children - s.Stuck.Children
	if s.Redo != nil {
		left -= s.Redo.Waiting.Sum(everyStatus).Children
	}
	return left > 0
}

// Counts are children, or the items in them, by status. Pending, Running,
// Succeeded, Failed, TimedOut, Aborted and PendingRedrive add up to Total.
type Counts struct {
	Pending               int64 `json:"pending"`
	Running               int64 `json:"running"`
	Succeeded             int64 `json:"succeeded"`
	Failed                int64 `json:"failed"`
	TimedOut              int64 `json:"timedOut"`
	Aborted               int64 `json:"aborted"`
	PendingRedrive        int64 `json:"pendingRedrive"`
	FailuresNotRedrivable int64 `json:"failuresNotRedrivable"`
	ResultsWritten        int64 `json:"resultsWritten"`
	Total                 int64 `json:"total"`
}

// Counts returns the run's counts of children and of items.
func (s *State) Counts() (children, items Counts) {
	var waiting Tally
	if s.Redo != nil {
		waiting = s.Redo.Waiting
	}
	stuck := s.Stuck
	if s.spent() {
		stuck = s.Tally.Sum(status.Unsuccessful)
	}
	count := func(of func(Size) int64) Counts {
		settled := func(st status.Status) int64 { return of(s.Tally[st]) - of(waiting[st]) }
		c := Counts{settled(status.Pending), settled(status.Running), settled(status.Succeeded), settled(status.Failed),
			settled(status.TimedOut), settled(status.Aborted), of(waiting.Sum(everyStatus)), of(stuck), 0, of(s.Total())}
		if s.Written {
			c.ResultsWritten = c.Total
		}
		return c
	}
	return count(func(s Size) int64 { return s.Children }), count(func(s Size) int64 { return s.Items })
}

func (s *State) countDuration(ms int64) {
	bar := bits.Len64(uint64(max(ms, 0)))
	for len(s.Durations) <= bar {
		s.Durations = append(s.Durations, 0)
	}
	s.Durations[bar]++
}

// Throughput is how many items ended in each interval of the latest attempt. The
// interval doubles as the run goes on, so the record stays small.
type Throughput struct {
	Since    int64   `json:"since"`
	Interval int64   `json:"interval"`
	Ended    []int64 `json:"ended"`
}

const throughputPoints = 64

func (t *Throughput) count(now, items int64) {
	for now-t.Since >= t.Interval*throughputPoints {
		halved := make([]int64, (len(t.Ended)+1)/2)
		for i, n := range t.Ended {
			halved[i/2] += n
		}
		t.Interval, t.Ended = t.Interval*2, halved
	}
	point := int(max(now-t.Since, 0) / t.Interval)
	for len(t.Ended) <= point {
		t.Ended = append(t.Ended, 0)
	}
	t.Ended[point] += items
}

func decode[T State | Group](data []byte) (*T, error) {
	v := new(T)
	if err := json.Unmarshal(data, v); err != nil {
		return nil, fmt.Errorf("%w: %w", pack.ErrDamaged, err)
	}
	return v, nil
}

func decodeAll[T State | Group](records [][]byte, err error) ([]*T, error) {
	all := make([]*T, len(records))
	for i := 0; i < len(all) && err == nil; i++ {
		all[i], err = decode[T](records[i])
	}
	return all, err
}

func encode[T State | Group](v *T) []byte {
	data, _ := json.Marshal(v) // numbers and text only
	return data
}

// Load reads a run's record.
func Load(ctx context.Context, st *store.Store, id arn.ID) (*State, error) {
	data, err := st.Run(ctx, id)
	if err != nil {
		return nil, err
	}
	return decode[State](data)
}

// LoadAll reads the records of an execution's runs, nested ones too, oldest first.
func LoadAll(st *store.Store, execution arn.ID) ([]*State, error) {
	return decodeAll[State](st.Runs(execution))
}

// LoadStartedBy is LoadAll for the runs of the execution's own states, or of one child's.
func LoadStartedBy(st *store.Store, execution arn.ID, by store.Starter) ([]*State, error) {
	return decodeAll[State](st.RunsStartedBy(execution, by))
}
