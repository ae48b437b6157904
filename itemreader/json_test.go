package itemreader_test

import (
	"strings"
	"testing"

	"github.com/maprun/maprun/itemreader"
)

func pointer(to string) config { return config{InputType: "JSON", ItemsPointer: to} }

func TestJSON(t *testing.T) {
	const exact = `9007199254740993 1.10 -0 1E400 "\u00e9\ud800<" {"b":1,"b":2}`
	nested := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
	checkFiles(t, false, []fileCase{
		{"as written", asJSON, "[" + strings.ReplaceAll(exact, " ", " , ") + "]", exact},
		{"lines as written", asJSONL, strings.ReplaceAll(exact, " ", "\n"), exact},
		{"an object", asJSON, `{"z": 1, "a\n": [ 2 ], "": null}`, "z=1 a\n=[2] =null"},
		{"no items", asJSON, "[]", ""},
		{"pointer", pointer("/a~1b/1/rows"), `{"x": {"rows": [0]}, "a/b": [[], {"rows": [1, 2]}], "y": 3}`, "1 2"},
		{"pointer to nothing", pointer("/a/2"), `{"a": [[], []]}`, `!"/a/2" matches nothing..."2"`},
		{"pointer through a number", pointer("/a/b"), `{"a": 1, "b": [2]}`, "!matches nothing"},
		{"cut off after the target", pointer("/a"), `{"a": [1], "b": `, "!line 1...ends in the middle"},
		{"cut off", asJSON, "[1,\n2", "!line 2...ends in the middle"},
		{"a scalar", asJSON, "7", "!non-iterable...ItemsPointer"},
		{"empty", asJSON, "", "!empty"},
		{"bad element", asJSON, "[\n1,\n{\n\"a\": x\n}\n]", "!s3://in/f: line 4...'x'"},
		{"bad element far down", asJSON, "[\n" + strings.Repeat("1,\n", 100_000) + "x\n]", "!line 100002:"},
		{"bad byte", asJSON, "[\n{\n\"a\": \"\xe9\"\n}\n]", "!line 3...--encoding"},
		{"trailing comma", asJSON, "[1,\n]", "!not valid JSON"},
		{"JSONL", asJSON, "{\"a\":1}\n{\"a\":2}\n", "!line 2...JSON Lines...--format"},
		{"two documents", asJSON, "[\n1]\n[2]", "!line 3...JSON Lines"},
		{"bad line", asJSONL, "1\n\n{\"a\":}\n", "!s3://in/f: line 3...not valid JSON"},
		{"two values on a line", asJSONL, "1 2\n", "!line 1"},
		{"JSON in a JSONL file", asJSONL, "[\n1\n]\n", "!line 1...--format"},
		{"deep", asJSONL, nested(512), nested(512)},
		{"too deep", asJSONL, nested(513), "!line 1...512 levels"},
		{"too deep an element", asJSON, nested(514), "!line 1...512 levels"},
	})
}

func TestJSONLInAJSONFileGivesNoItemFirst(t *testing.T) {
	r := piped(strings.NewReader("{\"a\":1}\n{\"a\":2}\n"), asJSON)
	r.MaxItems = 1
	items, err := collect(nil, r)
	expect(t, items, err, "!JSON Lines")
}

func TestStrictCausesAreWordedAsOnAWS(t *testing.T) {
	store := itemreader.Folder(folder(t, map[string]string{"in/f": "7"}))
	for want, c := range map[string]config{
		"Attempting to map over non-iterable node.": asJSON,
		"CSV headers cannot contain duplicates.":    given("a", "a"),
	} {
		r := object("f", c)
		r.StrictAWS = true
		if _, err := collect(store, r); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
