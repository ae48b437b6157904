package resultwriter_test

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	rw "github.com/maprun/maprun/resultwriter"
)

func table(t *testing.T, records ...rw.Record) string {
	t.Helper()
	var out strings.Builder
	c := rw.NewCSV(&out)
	for i, r := range records {
		r.Index = int64(i)
		must(t, c.Add(&r))
	}
	must(t, c.Finish())
	return out.String()
}

func TestCSVKeepsFieldsOfLaterRows(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	got := table(t,
		rw.Record{Status: rw.Failed, Input: []byte(`{"a":"007"}`), Error: "E", Cause: "two\nlines"},
		rw.Record{Status: rw.Succeeded, Input: []byte(`{"b":1.10, "\u0061":null}`), Output: []byte(`{"n":{"deep":[1]}}`)},
		rw.Record{Status: rw.Succeeded, Input: []byte(`{"a":"5\" pipe"}`), Output: []byte(`"plain"`)},
	)
	want := `index,status,input.a,input.b,output,output.n,error,cause
0,FAILED,007,,,,E,"two
lines"
1,SUCCEEDED,,1.10,,"{""deep"":[1]}",,
2,SUCCEEDED,"5"" pipe",,plain,,,
`
	if got != want {
		t.Errorf("got\n%s, want\n%s", got, want)
	}
	if left, _ := os.ReadDir(os.Getenv("TMPDIR")); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
	if got := table(t); got != "index,status,input,output,error,cause\n" {
		t.Errorf("no rows gave %q", got)
	}
}

func TestCSVKeepsFormulasAsText(t *testing.T) {
	for output, want := range map[string]string{
		`"=1+1"`: `"'=1+1"`, `"+1555"`: `"'+1555"`, `"@SUM(A1)"`: `"'@SUM(A1)"`, `"-2+3"`: `"'-2+3"`, `"-Inf"`: `"'-Inf"`,
		`" \t=A1"`: "\"' \t=A1\"", `"\u003dA1"`: `"'=A1"`, `"a;=A1"`: `"a;=A1"`,
		`-2.5e3`: `-2.5e3`, `-1e999`: `-1e999`, `"-7"`: `-7`, `"a=b"`: `a=b`,
	} {
		if got := table(t, success(output)); !strings.HasSuffix(got, "\n0,SUCCEEDED,{},"+want+",,\n") {
			t.Errorf("%s gave %q, want the cell %q", output, got, want)
		}
	}
	if got := table(t, rw.Record{Status: rw.Failed, Error: "=A1", Cause: "＝A1"}); !strings.HasPrefix(got, "\uFEFFindex") ||
		!strings.HasSuffix(got, `,"'=A1","'＝A1"`+"\n") {
		t.Errorf("got %q, want a byte order mark and both cells as text", got)
	}
}

func TestCSVOfObjectsKeyedByIDStaysNarrow(t *testing.T) {
	var records []rw.Record
	for i := range 600 {
		records = append(records, success(fmt.Sprintf(`{"id%d":%[1]d,"id0":"x"}`, i)))
	}
	rows, err := csv.NewReader(strings.NewReader(table(t, records...))).ReadAll()
	must(t, err)
	if last := rows[600]; len(last) != 506 || rows[0][3] != "output" || last[3] != `{"id599":599}` || last[4] != "x" {
		t.Errorf("the last of %d columns of rows begins %q", len(last), last[:5])
	}
}

// Any text comes back from a CSV reader, changed at most by a leading apostrophe.
func FuzzCSVCell(f *testing.F) {
	for _, text := range []string{"", `"`, "=1,\n\"x\"", "-1", "é"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value, _ := json.Marshal(text)
		out := table(t, success(fmt.Sprintf(`{%s:%[1]s}`, value)))
		rows, err := csv.NewReader(strings.NewReader(strings.TrimPrefix(out, "\uFEFF"))).ReadAll()
		must(t, err)
		want, got := strings.ReplaceAll(text, "\r\n", "\n"), rows[1][3]
		if utf8.ValidString(text) && (got != want && got != "'"+want || rows[0][3] != "output."+want) || strings.IndexAny(got, "=+@") == 0 {
			t.Errorf("%q came back as %q", text, rows)
		}
	})
}
