//go:build unix

package faults

import (
	"fmt"
	"strings"
	"testing"
)

// machine returns a definition whose state A has these fields. B, after it, loops
// back for as long as $.again is there.
func machine(fields string) string {
	return `{"StartAt":"A","States":{"A":{"Next":"B",` + fields + `},"C":{"Type":"Succeed"},
		"B":{"Type":"Choice","Choices":[{"Variable":"$.again","IsPresent":true,"Next":"A"}],"Default":"C"}}}`
}

func path(text string) string { return machine(`"Type":"Pass","Parameters":{"x.$":"` + text + `"}`) }

func jsonata(text string) string {
	return machine(`"Type":"Pass","QueryLanguage":"JSONata","Output":"{% ` + text + ` %}"`)
}

func nested(open, middle, end string, depth int) string {
	return strings.Repeat(open, depth) + middle + strings.Repeat(end, depth)
}

// These are the limits in docs/limits.md that are cheap to pass.
func TestJustPastEachLimit(t *testing.T) {
	const (
		validate = "maprun validate f"
		run      = "maprun run f"
		small    = " --config small.yaml"
	)
	aliases := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 10 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	for _, tt := range []struct {
		name, file, command string
		status              int
		want                string
	}{
		{"endless definition", "", "maprun run /dev/zero", 2, "larger than 1048576 bytes"},
		{"endless config", "", "maprun list --config /dev/zero", 2, "larger than 1048576 bytes"},
		{"endless input", path("$"), run + " --input @/dev/zero", 2, "raise limits.payloadBytes"},
		{"YAML", strings.Repeat("- 1\n", 1<<18) + "\n", "maprun run pass.json --input @f", 2, "YAML can be at most 1 MiB"},
		{"YAML aliases", aliases, validate, 2, "more than 4 MiB"},
		{"payload setting", "limits: {payloadBytes: 1025MiB}", "maprun list --config f", 2, "to 1GiB"},
		{"input", `["` + strings.Repeat("x", 256<<10-3) + `"]`, "maprun run pass.json --strict-aws --input @f", 2, "262145 bytes"},
		{"output", machine(`"Type":"Pass","Result":"` + strings.Repeat("x", 1023) + `"`), run + small, 1, "can have 1024 bytes"},
		{"execution name", "", "maprun run pass.json --name " + strings.Repeat("n", 81), 2, "1 to 80 characters"},
		{"seconds", machine(`"Type":"Wait","Seconds":100000000`), validate, 2, "at most 99999999"},
		{"events", machine(`"Type":"Pass"`), run + ` --input '{"again":1}'`, 1, "history events (25000)"},

		{"item", strings.Repeat("x", 8<<20+1), "maprun map f --format text" + small + " -- true", 1, "larger than the limit of 8 MiB"},
		{"argument", strings.Repeat("x", 2<<20), "maprun map f --format text -- true {{.}}", 1, "read the item from standard input"},
		{"nesting", nested("[", "", "]", 513), "maprun map f --format jsonl -- true", 1, "more than 512 levels"},
		{"cells", strings.Repeat("c,", 100_000) + "c\n", "maprun map f --format csv -- true", 1, "more than 100000 cells"},
		{"zstd window", "\x28\xb5\x2f\xfd\x00\x89\x09\x00\x00x", "maprun map f --format text -- true", 1, "window of more than 128 MiB"},

		{"path steps", path("$" + strings.Repeat(".a", 513)), validate, 2, "more than 512 steps"},
		{"path filters", path("$" + nested("[?(@", ".a", ")]", 33)), validate, 2, "more than 32 deep"},
		{"intrinsic calls", path(nested("States.Array(", "1", ")", 11)), validate, 2, "more than 10 deep"},
		{"ArrayRange", path("States.ArrayRange(1, 1001, 1)"), run, 1, "more than 1000 items"},
		{"JSONata memory", jsonata("$pad('', 268435457)"), run, 1, "more than 256"},
		{"JSONata operators", jsonata("1" + strings.Repeat("+1", 1001)), validate, 2, "more than 1000 operators"},
		{"regular expression", jsonata("$match('a', /" + strings.Repeat("(a)", 101) + "/)"), validate, 2, "too large"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			j := newJob(t)
			j.write("f", tt.file)
			j.write("pass.json", machine(`"Type":"Pass"`))
			j.write("small.yaml", "limits: {payloadBytes: 1KiB}")
			j.run(tt.status, tt.command).says(tt.want)
		})
	}
}

// A Map lets go of outputs once they pass the payload limit. If the limit is
// raised before the Map ends, they must not be missing from its result.
func TestOutputsPastTheLimitAreNeverLeftOutOfAResult(t *testing.T) {
	j := newJob(t)
	const config = "functions: {work: {command: [sh, work.sh]}}\nlimits: {payloadBytes: %s}"
	j.write("work.sh", `read -r n; [ $n != 3 ] || [ -e repaired ] || exit 1; printf 'item%0600d' $n`)
	j.write("f", machine(`"Type":"Map","MaxConcurrency":1,"ItemProcessor":{"StartAt":"Work","States":{"Work":
		{"Type":"Task","Resource":"arn:aws:lambda:us-east-1:123456789012:function:work","End":true}}}`))
	j.write("maprun.yaml", fmt.Sprintf(config, "1KiB"))
	j.run(1, "maprun run f --name job --input [0,1,2,3]").says("States.TaskFailed")
	j.write("repaired", "")
	j.write("maprun.yaml", fmt.Sprintf(config, "1MiB"))
	j.run(1, "maprun redrive job").says("States.DataLimitExceeded")
	if got := strings.Count(j.run(0, "maprun redrive job").stdout.String(), "item"); got != 4 {
		t.Errorf("the result has %d outputs, want 4", got)
	}
	j.run(0, "maprun verify job")
}
