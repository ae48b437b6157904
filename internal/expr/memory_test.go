package expr_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/maprun/maprun/internal/expr"
)

type largeEnv struct {
	env
	value, execution []byte
}

func (e *largeEnv) Variable(string) []byte { return e.value }
func (e *largeEnv) Context(string) []byte  { return e.execution }

func TestMemoryChangesNoAnswer(t *testing.T) {
	var values []expr.Value
	for _, tail := range []string{".cfg", ".twice", ".gone", ".gone.x", ".items[0].id", ".items[-1].id", ".items[900]", ".items[-900]",
		".items.id", ".cfg[0]", ".items[?(@.id > 0)].id", "..cfg", ".items.length()", "['cfg','twice']"} {
		values = append(values, must(expr.ParsePath("$v"+tail)), must(expr.ParsePath("$$.Execution.Input"+tail)))
	}
	for _, text := range []string{"%s.cfg", "%s.twice + 1", "%s.gone", "%s.items[-1].id", "$sum(%s.items.id)", "%s.items", "$reverse(%s.items)[0]"} {
		for _, root := range []string{"$v", "$states.context.Execution.Input"} {
			values = append(values, jsonata(`"{% `+fmt.Sprintf(text, root)+` %}"`))
		}
	}
	for _, call := range []string{"States.ArrayGetItem($v.items, 300)", "States.ArrayGetItem($v.items, 301)", "States.ArrayLength($v.items)",
		"States.ArrayContains($v.items, $v.items[-1])", "States.ArrayContains($v.items, 1)", "States.ArrayLength($v)", "States.ArrayContains($v, 1)"} {
		values = append(values, must(expr.ParseTemplate([]byte(`{"x.$":"`+call+`"}`))))
	}
	var memory expr.Memory
	for n := range 40 { // the variable is assigned again, with text of the same length
		value := fmt.Sprintf(`{"twice":0,"items":[%s{"id":%d}],"cfg":1.%02d0,"twice":2}`, strings.Repeat(`{"id":0},`, 300), 10+n, n)
		e := &largeEnv{value: []byte(value), execution: []byte(`{"Input":` + value + `}`)}
		for i, v := range values {
			want, wantErr := v.Eval(expr.Scope{Env: e})
			got, err := v.Eval(expr.Scope{Env: e, Memory: &memory})
			if !bytes.Equal(got, want) || fmt.Sprint(err) != fmt.Sprint(wantErr) {
				t.Fatalf("expression %d gave %.80s, %v; want %.80s, %v", i, got, err, want, wantErr)
			}
		}
	}
}
