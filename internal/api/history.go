package api

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/maprun/maprun/internal/rawjson"
	"github.com/maprun/maprun/parent"
)

type historyRequest struct {
	executionRef
	paging
	ReverseOrder         bool  `json:"reverseOrder"`
	IncludeExecutionData *bool `json:"includeExecutionData"`
}

func (in historyRequest) check(c *checker) {
	in.executionRef.check(c)
	in.paging.check(c)
}

type history struct {
	Events    []event `json:"events"`
	NextToken string  `json:"nextToken,omitzero"`
}

type event struct {
	ID              int64              `json:"id"`
	PreviousEventID int64              `json:"previousEventId"`
	Type            string             `json:"type"`
	Timestamp       date               `json:"timestamp"`
	Details         map[string]details `json:",embed"` // at most one, under a name that follows from the type
}

// details has the fields of every kind of event.
type details struct {
	Name          string      `json:"name,omitzero"`
	State         string      `json:"state,omitzero"`
	Location      string      `json:"location,omitzero"`
	RoleArn       string      `json:"roleArn,omitzero"`
	MapRunArn     string      `json:"mapRunArn,omitzero"`
	Region        string      `json:"region,omitzero"`
	ResourceType  string      `json:"resourceType,omitzero"`
	Resource      string      `json:"resource,omitzero"`
	WorkerName    string      `json:"workerName,omitzero"`
	Parameters    string      `json:"parameters,omitzero"`
	Input         string      `json:"input,omitzero"`
	InputDetails  *truncation `json:"inputDetails,omitzero"`
	Output        string      `json:"output,omitzero"`
	OutputDetails *truncation `json:"outputDetails,omitzero"`
	Timeout       int64       `json:"timeoutInSeconds,omitzero"`
	Heartbeat     int64       `json:"heartbeatInSeconds,omitzero"`
	Index         *int64      `json:"index,omitzero"`
	Length        *int64      `json:"length,omitzero"`
	RedriveCount  int         `json:"redriveCount,omitzero"`
	errorAndCause

	Assigned        map[string]string `json:"assignedVariables,omitzero"`
	AssignedDetails *truncation       `json:"assignedVariablesDetails,omitzero"`
}

type truncation struct {
	Truncated bool `json:"truncated"`
}

// whole goes with every payload, since none is ever cut.
var whole = &truncation{}

// maxPageBytes bounds a page's payloads. The state holds a payload once, but a reply repeats it in every event.
const maxPageBytes = 8 << 20

func (s *Server) history(ctx context.Context, r parent.HistoryRequest) (parent.HistoryPage, error) {
	page, err := s.engine.History(ctx, r)
	size := 0
	for i := range page.Events {
		if size > maxPageBytes {
			return parent.HistoryPage{Events: page.Events[:i], Next: page.Events[i].ID}, err
		}
		size += len(page.Events[i].Data)
	}
	return page, err
}

func (s *Server) getHistory(ctx context.Context, in historyRequest) (out history, err error) {
	query := fmt.Sprint("history ", in.ExecutionArn, in.ReverseOrder)
	from, err := in.position(query)
	if err != nil {
		return out, err
	}
	page, err := s.history(ctx, parent.HistoryRequest{Name: in.ExecutionArn, Reverse: in.ReverseOrder, Limit: in.limit(), From: from})
	out = history{make([]event, len(page.Events)), tokenAt(query, page.Next)}
	for i := range page.Events {
		e := &page.Events[i]
		if in.IncludeExecutionData != nil && !*in.IncludeExecutionData {
			e.Data, e.Assigned = nil, nil
		}
		out.Events[i] = event{ID: e.ID, PreviousEventID: e.PreviousEventID, Type: e.Type, Timestamp: dateOf(e.Timestamp)}
		if kind, d := detailsOf(e); kind != "" {
			out.Events[i].Details = map[string]details{strings.ToLower(kind[:1]) + kind[1:] + "EventDetails": d}
		}
	}
	return out, err
}

// detailsOf returns an event's details and their kind, which is empty if AWS gives none for it.
func detailsOf(e *parent.Event) (kind string, d details) {
	kind = e.Type
	switch {
	case strings.HasSuffix(kind, "StateEntered"):
		kind, d.Name = "StateEntered", e.State
		d.Input, d.InputDetails = payload(e)
		return kind, d
	case strings.HasSuffix(kind, "StateExited"):
		kind, d.Name = "StateExited", e.State
		d.Output, d.OutputDetails = payload(e)
		if len(e.Assigned) > 0 {
			d.Assigned, d.AssignedDetails = map[string]string{}, whole
			for name, value := range rawjson.Members(e.Assigned) {
				d.Assigned[name] = string(value)
			}
		}
		return kind, d
	case strings.HasPrefix(kind, "MapIteration"):
		return kind, details{Name: e.State, Index: &e.Iteration}
	case kind == "MapStateStarted":
		return kind, details{Length: &e.Length}
	case strings.Contains(kind, "State"), kind == "MapRunSucceeded", kind == "MapRunAborted", kind == "LambdaFunctionStarted":
		return "", d
	case strings.HasPrefix(kind, "Task"):
		d.ResourceType, d.Resource = splitResource(e.Resource)
	}

	if strings.HasSuffix(kind, "Scheduled") {
		d.Timeout, d.Heartbeat = int64(e.Timeout/time.Second), int64(e.Heartbeat/time.Second)
	}
	switch kind {
	case "ExecutionStarted":
		d.RoleArn = e.RoleArn
		d.Input, d.InputDetails = payload(e)
	case "TaskScheduled":
		d.Region, d.Parameters = "us-east-1", string(e.Data)
	case "LambdaFunctionScheduled", "ActivityScheduled":
		d.Resource = e.Resource
		d.Input, d.InputDetails = payload(e)
	case "ActivityStarted":
		d.WorkerName = e.Worker
	case "ExecutionSucceeded", "TaskSubmitted", "TaskSucceeded", "LambdaFunctionSucceeded", "ActivitySucceeded":
		d.Output, d.OutputDetails = payload(e)
	case "MapRunStarted":
		d.MapRunArn = e.MapRunArn
	case "MapRunRedriven":
		d.MapRunArn, d.RedriveCount = e.MapRunArn, e.RedriveCount
	case "ExecutionRedriven":
		d.RedriveCount = e.RedriveCount
	case "EvaluationFailed":
		d.State, d.Location = e.State, e.Location
	}
	d.Error, d.Cause = e.Error, e.Cause
	return kind, d
}

func payload(e *parent.Event) (string, *truncation) {
	if e.Data == nil {
		return "", nil
	}
	return string(e.Data), whole
}

// splitResource turns arn:aws:states:::aws-sdk:s3:getObject into "aws-sdk:s3" and "getObject".
func splitResource(resource string) (kind, name string) {
	_, rest, ok := strings.Cut(resource, ":::")
	if !ok {
		return "lambda", resource
	}
	kind, name, _ = strings.Cut(rest, ":")
	if kind == "aws-sdk" {
		service, call, _ := strings.Cut(name, ":")
		return kind + ":" + service, call
	}
	return kind, name
}
