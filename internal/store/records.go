package store

import (
	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/status"
)

// An Execution is the stored form of a top-level execution.
type Execution struct {
	ID      arn.ID
	Machine string
	Name    string
	Status  status.Status
	Ordered int64 // listings are newest first by this time
	Meta    []byte
	Record  []byte // left out of listings

	// The store keeps these two itself.
	Owner string // the process that holds it, or empty
	Epoch int64  // rises with each new owner
}

// A Listing asks for executions, newest first.
type Listing struct {
	Machine  string     // empty for all
	Statuses status.Set // zero for all
	After    *Execution // the last of the previous page; only Ordered and ID matter
	Limit    int
}

// A Group is a set of changes to one top-level execution, made by the owner of
// one epoch. It is plain data, and becomes durable whole or not at all.
type Group struct {
	Execution arn.ID
	Epoch     int64

	Create *Creation
	Row    *Execution // replaces the execution's own record
	// Restart, unless zero, is the one Map Run to keep. The execution's other runs and
	// its own history go, before the rest of the group applies.
	Restart     arn.ID
	Definitions []Definition
	Segments    []Segment
	Runs        []RunChange
	Handled     []int64 // inbox messages to remove
	Release     bool    // the owner is finished
}

// A Creation makes a Group the first of a new execution.
type Creation struct {
	Input      []byte
	UniqueName bool // no execution of any machine may have the name
	Single     bool // no other execution of the machine may be running
}

// A Definition is one revision of a state machine, named by its digest.
type Definition struct {
	Revision string
	Source   []byte
}

// A Segment is a piece of a long history.
type Segment struct {
	Holder arn.ID // the execution, or the Map Run of a child
	Child  int64  // the child's index, or -1
	Number int
	Last   int64 // the id of its last event
	Data   []byte
}

// A RunChange is what happened to one Map Run.
type RunChange struct {
	Starter Starter // read from the run's first change

	ID         arn.ID
	Data       []byte // replaces the run's own record, unless nil
	ClearPages bool   // the items are being read again
	Pages      []Page
	Chunks     []Chunk // of children that the run has no other word on
	Log        Log     // children that changed
	Big        []Child // those too large for the log
	Groups     []FailureGroup
	Settle     bool // the run is quiet: fold its log whatever its size
}

// A Starter is the child whose state started a nested Map Run. The zero value
// stands for the top-level execution.
type Starter struct {
	Run   arn.ID
	Child int64
}

// A Page holds the inputs of consecutive children.
type Page struct {
	First int64
	Data  []byte
}

// A FailureGroup is the record of one kind of failure in a Map Run.
type FailureGroup struct {
	Number int
	Data   []byte
}

// A Message is a request from one process to the owner of an execution. The
// owner removes it in the same commit as its effect.
type Message struct {
	ID        int64
	Execution arn.ID
	Body      []byte
}
