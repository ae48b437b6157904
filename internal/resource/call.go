package resource

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/maprun/maprun/internal/rawjson"
	"github.com/maprun/maprun/internal/task"
)

// errorRuntime names a fault in the definition, which no retry can mend.
const errorRuntime = "States.Runtime"

// parameters are a task's input, read by name. The first fault is kept in err.
type parameters struct {
	values map[string][]byte
	err    error
}

// readParameters refuses, by name, any parameter that is not supported.
func readParameters(object []byte, supported ...string) *parameters {
	p := &parameters{values: make(map[string][]byte, len(supported))}
	if len(object) > 0 && object[0] != '{' {
		p.failf("expected an object with the parameters %s", strings.Join(supported, ", "))
	}
	for name, value := range rawjson.Members(object) {
		if !slices.Contains(supported, name) {
			p.failf("the parameter %q is not supported; the supported ones are %s", name, strings.Join(supported, ", "))
		}
		if string(value) != "null" {
			p.values[name] = value
		}
	}
	return p
}

func (p *parameters) failf(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
}

// text returns a parameter that is a string, a number or a boolean.
func (p *parameters) text(name string) string {
	value := p.values[name]
	if isNested(value) {
		p.failf("the parameter %s must be a string", name)
	}
	return bare(value)
}

func (p *parameters) required(name string) string {
	s := p.text(name)
	if s == "" {
		p.failf("the parameter %s is required", name)
	}
	return s
}

// oneOf returns a parameter that is one of the choices, or else the first of them.
func (p *parameters) oneOf(name string, choices ...string) string {
	s := p.text(name)
	if slices.Contains(choices, s) {
		return s
	}
	if s != "" {
		p.failf("%s is %q; it must be one of %s", name, s, strings.Join(choices, ", "))
	}
	return choices[0]
}

// adopt takes over the fault, if any, of a nested object's parameters.
func (p *parameters) adopt(name string, nested *parameters) {
	if nested.err != nil {
		p.failf("%s: %w", name, nested.err)
	}
}

func isNested(value []byte) bool { return len(value) > 0 && (value[0] == '{' || value[0] == '[') }

// bare returns the text of a string, and any other value as JSON.
func bare(value []byte) string {
	if s, ok := rawjson.String(value); ok {
		return s
	}
	return string(value)
}

// succeed is the Result of a task whose output is the JSON of v.
func succeed[T any](t *task.Task, v T) task.Result {
	output, err := json.Marshal(v, json.Deterministic(true),
		jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true))
	if err != nil {
		return task.Failure(task.ErrorFailed, "encode the result: %v", err)
	}
	return t.Success(output)
}

// within makes a call that honours its context, and names the failure if it ran
// past limit or was cancelled. A zero limit is none.
func within(ctx context.Context, limit time.Duration, call func(context.Context) task.Result) task.Result {
	timed := ctx
	if limit > 0 {
		var cancel context.CancelFunc
		timed, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	switch r := call(timed); {
	case r.Error == "" || timed.Err() == nil:
		return r
	case ctx.Err() != nil:
		return task.Cancelled()
	}
	return task.TimedOut(limit)
}
