package acceptance

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/maprun/maprun/internal/document"
)

// Definitions are put together in YAML's one-line style, without the outer braces.

func toJSON(t *testing.T, definition string) string {
	t.Helper()
	text, err := document.ToJSON("definition.yaml", []byte("{"+definition+"}"))
	must(t, err)
	return string(text)
}

// steps runs states one after another. Each is "Name: its fields". One that names
// its own way on, or has none, is left as it is.
func steps(states ...string) string {
	var written []string
	first, way := "", ", End: true"
	for i := len(states) - 1; i >= 0; i-- {
		name, fields, _ := strings.Cut(states[i], ": ")
		if strings.HasSuffix(fields, "End: true") || strings.HasPrefix(fields, "Type: Choice") || strings.HasPrefix(fields, "Type: Fail") {
			way = ""
		}
		written = append([]string{name + ": {" + fields + way + "}"}, written...)
		first, way = name, ", Next: "+name
	}
	return "StartAt: " + first + ", States: {" + strings.Join(written, ", ") + "}"
}

func call(function string) string {
	return `Type: Task, Resource: "arn:aws:lambda:us-east-1:123456789012:function:` + function + `"`
}

// callWith gives the function the value of a JSONata expression, and passes its own input on.
func callWith(function, expression string) string {
	return call(function) + `, QueryLanguage: JSONata, Arguments: '{% ` + expression + ` %}', Output: '{% $states.input %}'`
}

func parallel(branches ...string) string {
	return "Type: Parallel, Branches: [{" + strings.Join(branches, "}, {") + "}]"
}

func inlineMap(processor string) string {
	return "Type: Map, MaxConcurrency: 1, ItemProcessor: {" + processor + "}"
}

const (
	standard = "STANDARD"
	express  = "EXPRESS"
)

func distributedMap(childType string, concurrency int, processor string) string {
	return fmt.Sprintf("Type: Map, Label: Each, MaxConcurrency: %d, ItemProcessor: {ProcessorConfig: {Mode: DISTRIBUTED, ExecutionType: %s}, %s}",
		concurrency, childType, processor)
}

// mapOver gives the items to the function a, one at a time.
func mapOver(childType, fields string) string {
	return steps("M: " + distributedMap(childType, 1, steps("A: "+call("a"))) + fields)
}

// Further fields of a Map state.
const (
	runAll     = ", RunAllItems: true"
	fromBucket = `, ItemReader: {Resource: "arn:aws:states:::s3:getObject", ReaderConfig: {InputType: JSON}, Parameters: {Bucket: data, Key: items.json}}`
	toBucket   = `, ResultWriter: {Resource: "arn:aws:states:::s3:putObject", Parameters: {Bucket: data, Prefix: out}}`
)

// workflow calls a machine with the state's input, and gives that machine's output.
func workflow(machine string) string {
	return `Type: Task, Resource: "arn:aws:states:::states:startExecution.sync:2", OutputPath: $.Output, ` +
		`Parameters: {StateMachineArn: "` + *machineArn(machine) + `", Input.$: $}`
}

// numbers is the array from 0 to n-1.
func numbers(n int) string {
	all := make([]string, n)
	for i := range all {
		all[i] = strconv.Itoa(i)
	}
	return "[" + strings.Join(all, ",") + "]"
}

func eachChildType(t *testing.T, test func(t *testing.T, childType string)) {
	t.Parallel()
	for _, childType := range []string{standard, express} {
		t.Run(childType, func(t *testing.T) { test(t, childType) })
	}
}
