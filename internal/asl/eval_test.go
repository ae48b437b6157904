package asl_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/maprun/maprun/internal/asl"
	"github.com/maprun/maprun/internal/expr"
)

type variables map[string]string

func (v variables) Context(string) []byte { return []byte("{}") }
func (v variables) Random() uint64        { return 4 }
func (v variables) Variable(name string) []byte {
	if v[name] == "" {
		return nil
	}
	return []byte(v[name])
}

// outcome gives a result or its error as text.
func outcome[T any](value T, err error) string {
	var failure *expr.Error
	if errors.As(err, &failure) {
		return failure.Error()
	} else if err != nil {
		return "an error of the wrong type"
	}
	return fmt.Sprint(value)
}

func input(text string) expr.Scope { return expr.Scope{Input: []byte(text), Env: variables{}} }

const (
	badPath  = "States.Runtime: Invalid path '$.b': The choice state's condition path"
	aIsNull  = `{"Variable":"$.a","IsNull":true}`
	bIsNull  = `{"Variable":"$.b","IsNull":true}`
	aAgainst = `"Variable":"$.a",`
)

var conditions = []struct{ rule, input, want string }{
	{aAgainst + `"NumericEquals":10`, `{"a":1.0e1}`, "true"},
	{aAgainst + `"NumericEquals":10`, `{"a":"10"}`, "false"},
	{aAgainst + `"NumericLessThan":0`, `{"a":-0}`, "false"},
	{aAgainst + `"NumericLessThanEquals":0`, `{"a":-1}`, "true"},
	{aAgainst + `"NumericGreaterThanPath":"$.b"`, `{"a":10,"b":9}`, "true"},
	{aAgainst + `"NumericGreaterThanPath":"$.b"`, `{"a":10,"b":"9"}`, "false"},
	{aAgainst + `"NumericGreaterThanPath":"$.b"`, `{"a":10,"b":null}`, badPath},
	{aAgainst + `"NumericGreaterThanPath":"$.b"`, `{"a":10}`, badPath},
	{aAgainst + `"StringEquals":"é"`, `{"a":"\u00e9"}`, "true"},
	{aAgainst + `"StringLessThan":"\uff5e"`, `{"a":"😀"}`, "true"},
	{aAgainst + `"StringGreaterThanEquals":"ab"`, `{"a":"a"}`, "false"},
	{aAgainst + `"BooleanEquals":false`, `{"a":false}`, "true"},
	{aAgainst + `"BooleanEquals":false`, `{"a":"false"}`, "false"},
	{aAgainst + `"TimestampEquals":"2026-03-01T08:00:00Z"`, `{"a":"2026-03-01T09:00:00.0+01:00"}`, "true"},
	{aAgainst + `"IsTimestamp":true`, `{"a":"2026-03-01 08:00:00Z"}`, "false"},
	{aAgainst + `"IsPresent":true`, `{"a":null}`, "true"},
	{aAgainst + `"IsPresent":false`, `{}`, "true"},
	{aAgainst + `"IsNumeric":false`, `{"a":"1"}`, "true"},
	{aAgainst + `"StringMatches":"log-*.?*"`, `{"a":"log-1.?"}`, "true"},
	{aAgainst + `"StringMatches":"ab*ba"`, `{"a":"aba"}`, "false"},
	{aAgainst + `"StringMatches":"a\\*"`, `{"a":"ab"}`, "false"},
	{aAgainst + `"StringMatches":"a\\\\*"`, `{"a":"a\\b"}`, "true"},
	{`"Or":[` + aIsNull + `,` + bIsNull + `]`, `{"a":null}`, "true"},
	{`"And":[` + aIsNull + `,` + bIsNull + `]`, `{"a":1}`, "false"},
	{`"And":[` + aIsNull + `,{"Not":` + bIsNull + `}]`, `{"a":null,"b":1}`, "true"},
	{`"Not":` + bIsNull, `{}`, badPath},
}

func TestConditions(t *testing.T) {
	for _, tt := range conditions {
		rule := state(t, choice(tt.rule)).Choices[0]
		if got := outcome(rule.Condition.Holds(input(tt.input))); !strings.HasPrefix(got, tt.want) {
			t.Errorf("%s on %s: got %s, want %s", rule.Label, tt.input, got, tt.want)
		}
	}
}

func TestComputedFields(t *testing.T) {
	now := time.Date(2026, 3, 1, 8, 0, 0, 0, time.UTC)
	type probe func(*asl.State, expr.Scope) string
	var (
		concurrency probe = func(s *asl.State, in expr.Scope) string { return outcome(s.Map.MaxConcurrency.Int(in)) }
		percent     probe = func(s *asl.State, in expr.Scope) string { return outcome(s.Map.ToleratedPercent.Float(in)) }
		maxItems    probe = func(s *asl.State, in expr.Scope) string { return outcome(s.Map.Reader.MaxItems.Int(in)) }
		timeout     probe = func(s *asl.State, in expr.Scope) string { return outcome(s.Task.Timeout.Float(in)) }
		cause       probe = func(s *asl.State, in expr.Scope) string { return outcome(s.Cause.String(in)) }
		holds       probe = func(s *asl.State, in expr.Scope) string { return outcome(s.Choices[0].Condition.Holds(in)) }
		wait        probe = func(s *asl.State, in expr.Scope) string {
			until, err := s.Wait.Until(in, now)
			return outcome(until.Sub(now), err)
		}
		items probe = func(s *asl.State, in expr.Scope) string {
			value, err := s.Map.Items.Eval(in)
			return outcome(string(value), err)
		}
		assign probe = func(s *asl.State, in expr.Scope) string {
			values, err := s.Assign.Eval(in)
			return outcome(fmt.Sprintf("%s", values), err)
		}
	)
	const (
		waits   = `"Type":"Wait","End":true,`
		runtime = "States.Runtime: "
		query   = "States.QueryEvaluationError: "
		whole   = `"{% $states.input %}"`
		reads   = `,"ItemReader":{"Resource":"arn:aws:states:::s3:listObjectsV2","Parameters":{"Bucket":"b"},"ReaderConfig":{"MaxItemsPath":"$"}}`
	)
	unexpected := func(field, rest string) string {
		return query + "The JSONata expression '$states.input' specified for the field '" + field + "' returned an unexpected result type. Expected " + rest
	}
	for _, tt := range []struct {
		probe               probe
		fields, input, want string
	}{
		{concurrency, inline, `1`, "0"},
		{concurrency, inline + `,"MaxConcurrency":7`, `1`, "7"},
		{concurrency, inline + `,"MaxConcurrencyPath":"$"`, `"12"`, "12"},
		{concurrency, inline + `,"MaxConcurrencyPath":"$"`, `""`, runtime + `The MaxConcurrencyPath field refers to value "" which is not a valid integer: $`},
		{concurrency, inline + `,"MaxConcurrencyPath":"$"`, `2.5`, runtime + `The MaxConcurrencyPath field refers to value "2.5" which is not a valid integer: $`},
		{concurrency, inline + `,"MaxConcurrencyPath":"$"`, `-5`, runtime + "MaxConcurrency cannot be negative but was: -5"},
		{concurrency, jsonata + inline + `,"MaxConcurrency":` + whole, `"3"`, unexpected("MaxConcurrency", `'integer', but was 'string' for value: "3"`)},
		{percent, distributed + `,"ToleratedFailurePercentagePath":"$"`, `1.5`, "1.5"},
		{percent, distributed + `,"ToleratedFailurePercentagePath":"$"`, `1e999`, runtime + "ToleratedFailurePercentage must be between 0 and 100."},
		{maxItems, distributed + reads, `200000000`, "200000000"},
		{maxItems, distributed + reads, `-1`, "States.ItemReaderFailed: field MaxItems must be positive"},
		{timeout, lambda + `,"TimeoutSecondsPath":"$"`, `0.5`, "0.5"},
		{timeout, lambda + `,"TimeoutSecondsPath":"$"`, `0`, runtime + "TimeoutSeconds must be a number above 0 and at most 99999999 but was: 0"},
		{wait, waits + `"Seconds":90`, `1`, "1m30s"},
		{wait, waits + `"SecondsPath":"$"`, `-1`, runtime + "The SecondsPath parameter references a negative value: $ == -1"},
		{wait, waits + `"Timestamp":"2026-03-01T08:00:00+01:00"`, `1`, "-1h0m0s"},
		{wait, waits + `"TimestampPath":"$"`, `"2999-01-01T00:00:00Z"`, runtime + "Wait state delay is too long."},
		{wait, jsonata + waits + `"Timestamp":` + whole, `"noon"`, query + "The Timestamp field cannot be parsed as an ISO-8601 extended offset date-time format string: noon"},
		{cause, `"Type":"Fail"`, `1`, ""},
		{cause, `"Type":"Fail","Cause":"{% 1 %}"`, `1`, "{% 1 %}"},
		{cause, `"Type":"Fail","CausePath":"States.Format('n={}', $)"`, `1`, "n=1"},
		{cause, `"Type":"Fail","CausePath":"$.x"`, `{}`, runtime + "The JSONPath '$.x' specified for the field 'CausePath' could not be found in the input '{}'"},
		{cause, jsonata + `"Type":"Fail","Cause":` + whole, `1`, unexpected("Cause", "'string', but was 'number' for value: 1")},
		{items, inline + `,"ItemsPath":"$.a"`, `{"a":[1.10]}`, "[1.10]"},
		{items, inline, `{"a":1}`, runtime + `Reference path "$" must point to array.`},
		{items, distributed, `{"a":1}`, `{"a":1}`},
		{items, jsonata + distributed, `null`, query + "Map state input must be an array but was: null"},
		{items, jsonata + inline + `,"Items":[1,` + whole + `]`, `2`, "[1,2]"},
		{items, jsonata + inline + `,"Items":` + whole, `{}`, unexpected("Items", "'array', but was 'object' for value: {}")},
		{holds, jsonata + choice(`"Condition":`+whole), `true`, "true"},
		{holds, jsonata + choice(`"Condition":false`), `true`, "false"},
		{holds, jsonata + choice(`"Condition":`+whole), `1`, unexpected("Choices[0]/Condition", "'boolean', but was 'number' for value: 1")},
		{assign, pass, `1`, "[]"},
		{assign, pass + `,"Assign":{"z.$":"$","a":{"b.$":"$"}}`, `1.10`, `[{z 1.10} {a {"b":1.10}}]`},
	} {
		if got := tt.probe(state(t, tt.fields), input(tt.input)); got != tt.want {
			t.Errorf("%s on %s:\n got %s\nwant %s", tt.fields, tt.input, got, tt.want)
		}
	}
}

func BenchmarkCondition(b *testing.B) {
	rule := state(b, choice(`"And":[{"Variable":"$.n","NumericGreaterThan":3},{"Variable":"$.key","StringMatches":"*.jpg"},
		{"Variable":"$.at","TimestampLessThan":"2030-01-01T00:00:00Z"}]`)).Choices[0]
	scope := input(`{"key":"2026/cat.jpg","n":12.5,"at":"2026-03-01T08:00:00Z"}`)
	for b.Loop() {
		if holds, err := rule.Condition.Holds(scope); !holds {
			b.Fatal(err)
		}
	}
}
