package resultwriter_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	rw "github.com/maprun/maprun/resultwriter"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func format(transformation, outputType string) rw.Format {
	return rw.Format{Transformation: transformation, OutputType: outputType}
}

func success(output string) rw.Record {
	return rw.Record{Status: rw.Succeeded, Input: []byte(`{}`), Output: []byte(output)}
}

func collect(t *testing.T, f rw.Format, records ...rw.Record) string {
	t.Helper()
	c := rw.NewCollector(f, 0)
	for _, r := range records {
		c.Bytes() // looking does no harm
		must(t, c.Add(&r))
	}
	return string(c.Bytes())
}

func TestRecordsHaveAWSsKeys(t *testing.T) {
	at := time.Date(2026, 3, 1, 9, 0, 0, 7_900_000, time.FixedZone("", 3600))
	r := rw.Record{
		Name: "n", ExecutionArn: "e", StateMachineArn: "m", Input: []byte(`{"a":"<\n>"}`), Output: []byte(`1.10`),
		StartDate: at, StopDate: at.Add(993 * time.Millisecond),
	}
	done, failed, pending := r, r, r
	done.Status, done.RedriveStatus, done.RedriveStatusReason = rw.Succeeded, "NOT_REDRIVABLE", "why"
	failed.Status, failed.Error, failed.Cause, failed.RedriveCount, failed.RedriveDate = rw.TimedOut, "E", "bad \xff\"", 2, at
	pending.Status = rw.Pending
	const (
		input = `"Input":"{\"a\":\"<\\n>\"}","InputDetails":{"Included":true},`
		start = `"StartDate":"2026-03-01T08:00:00.007Z","StateMachineArn":"m",`
		stop  = `"StopDate":"2026-03-01T08:00:01.000Z"}`
	)
	want := `[{"ExecutionArn":"e",` + input + `"Name":"n","Output":"1.10","OutputDetails":{"Included":true},"RedriveCount":0,` +
		`"RedriveStatus":"NOT_REDRIVABLE","RedriveStatusReason":"why",` + start + `"Status":"SUCCEEDED",` + stop +
		`,{"Cause":"bad ` + "\uFFFD" + `\"","Error":"E","ExecutionArn":"e",` + input + `"Name":"n","OutputDetails":{"Included":true},"RedriveCount":2,` +
		`"RedriveDate":"2026-03-01T08:00:00.007Z",` + start + `"Status":"TIMED_OUT",` + stop +
		`,{` + input + `"Status":"PENDING"}]`
	if got := collect(t, format(rw.None, ""), done, failed, pending); got != want {
		t.Errorf("got\n%s, want\n%s", got, want)
	}
}

func TestTransformations(t *testing.T) {
	records := []rw.Record{success("[1,\n [2]]"), success(`[]`), success(`9007199254740993`), success(``), {Index: 4, Status: rw.Pending}}
	const pending = `{"Input":"null","InputDetails":{"Included":true},"Status":"PENDING"}`
	const item = `{"index":0,"status":"SUCCEEDED","input":{},"output":`
	for transformation, values := range map[string][]string{
		"":         {`[1,[2]]`, `[]`, `9007199254740993`, `null`, pending},
		rw.Flatten: {`1`, `[2]`, `9007199254740993`, `null`, pending},
		rw.Items:   {item + `[1,[2]]}`, item + `[]}`, item + `9007199254740993}`, item + `null}`, `{"index":4,"status":"PENDING","input":null}`},
	} {
		if got, want := collect(t, format(transformation, rw.JSON), records...), "["+strings.Join(values, ",")+"]"; got != want {
			t.Errorf("%s gave\n%s, want\n%s", transformation, got, want)
		}
		var lines string
		must(t, json.Unmarshal([]byte(collect(t, format(transformation, rw.JSONL), records...)), &lines))
		if want := strings.Join(values, "\n") + "\n"; lines != want {
			t.Errorf("%s gave the lines\n%s, want\n%s", transformation, lines, want)
		}
	}
	if array, lines := collect(t, rw.Format{}), collect(t, format("", rw.JSONL)); array != `[]` || lines != `""` {
		t.Errorf("no items gave %s and %s", array, lines)
	}
}

func TestNeedsRecordTellsWhenNamesAreWritten(t *testing.T) {
	for _, transformation := range []string{rw.None, rw.Compact, rw.Flatten, rw.Items} {
		for _, status := range []string{rw.Succeeded, rw.Failed, rw.TimedOut, rw.Aborted, rw.Pending} {
			f := format(transformation, "")
			if got := collect(t, f, rw.Record{Status: status, Name: "child"}); f.NeedsRecord(status) != strings.Contains(got, "child") {
				t.Errorf("%s, %s: NeedsRecord is %v, but it writes %s", transformation, status, f.NeedsRecord(status), got)
			}
		}
	}
}

func TestCollectorLimitIsExact(t *testing.T) {
	r := success(`"ab"`)
	for _, f := range []rw.Format{{}, format("", rw.JSONL)} {
		size := len(collect(t, f, r, r))
		for limit, want := range map[int]error{size: nil, size - 1: rw.ErrTooLarge} {
			c := rw.NewCollector(f, limit)
			must(t, c.Add(&r))
			if err := c.Add(&r); !errors.Is(err, want) || (c.Bytes() == nil) != (want != nil) {
				t.Errorf("%d bytes under the limit %d gave %v and %s", size, limit, err, c.Bytes())
			}
		}
	}
}

func TestBadInputIsNamed(t *testing.T) {
	for want, tt := range map[string]struct {
		format rw.Format
		record rw.Record
	}{
		`Transformation "compact"`:     {format("compact", ""), success(`1`)},
		`OutputType "CSV"`:             {format("", "CSV"), success(`1`)},
		`item 7 has the status "DONE"`: {rw.Format{}, rw.Record{Index: 7, Status: "DONE"}},
		`output of item 0 is not JSON`: {rw.Format{}, success(`1,2`)},
	} {
		if err := rw.NewCollector(tt.format, 0).Add(&tt.record); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
