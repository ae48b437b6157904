package document_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"

	"github.com/maprun/maprun/internal/document"
)

func TestSavedFormsReadAlike(t *testing.T) {
	const want = `{"z":1.10,"a":[9007199254740993,"é",true,null]}`
	utf16 := func(order unicode.Endianness, s string) string {
		out, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(s)
		return out
	}
	const json = "{\n\t\"z\": 1.10,\n\t\"a\": [9007199254740993, \"é\", true, null]\n}\n"
	const yaml = "# note\nz: 1.10\na:\n  - 9007199254740993\n  - é\n  - true\n  - ~\n"
	for name, text := range map[string]string{"": json, "a.json": json, "a.asl": json, "b.yml": json, "A.YAML": yaml, "b.asl": yaml} {
		for form, data := range map[string]string{
			"plain": text, "BOM": "\ufeff" + text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"),
			"CR": strings.ReplaceAll(text, "\n", "\r"), "UTF-16LE": utf16(unicode.LittleEndian, text), "UTF-16BE": utf16(unicode.BigEndian, text),
		} {
			input := []byte(data)
			if got, err := document.ToJSON(name, input); string(got) != want || string(input) != data {
				t.Errorf("%q, %s: got %s, %v", name, form, got, err)
			}
		}
	}
}

func TestYAMLValues(t *testing.T) {
	for text, want := range map[string]string{
		"":                 `null`,
		"# nothing\n":      `null`,
		"---\na: 1\n---\n": `{"a":1}`,
		"[007, 0x1F, 1_000, 2026-01-02, no, .inf, '1', !!str 2]": `["007","0x1F","1_000","2026-01-02","no",".inf","1","2"]`,
		"[+1, -.5, 1e3, 123456789012345678901234567890, True]":   `[1,-0.5,1e3,123456789012345678901234567890,true]`,
		"1: a\nnull: b":                                `{"1":"a","null":"b"}`,
		"a: |\r\n  x\r\n  y\r\n":                       `{"a":"x\ny\n"}`,
		"a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}\nc: *a": `{"a":{"x":1,"y":2},"b":{"y":3,"x":1},"c":{"x":1,"y":2}}`,
	} {
		if got, err := document.ToJSON("f.yaml", []byte(text)); string(got) != want {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestFaultsAreRefusedWithTheirPlace(t *testing.T) {
	bomb := func(format string) string {
		text := "k0: &k0 {}\n"
		for i := 1; i < 40; i++ {
			text += fmt.Sprintf("k%d: &k%[1]d "+format+"\n", i, fmt.Sprintf("[*k%d, *k%[1]d]", i-1))
		}
		return text
	}
	for _, tt := range []struct{ name, text, want string }{
		{"f.json", "{\"a\":1,\r\n \"a\":2}", `f.json:2:2: duplicate key "a"`},
		{"f.yaml", "a: 1\na: 2", `f.yaml:2:1: duplicate key "a"`},
		{"f.json", "\ufeff{\"é\":\"\xe9\"}", "f.json:1:7: byte 0xE9 is not UTF-8"},
		{"f.json", "{\"a\":\n tru}", "f.json:2:5: not valid JSON"},
		{"f.json", "[1,", "f.json:1:4: not valid JSON: the text ends too early"},
		{"f.json", "{}\n{}", "f.json:2:1: not valid JSON: more text"},
		{"f.json", " ", "empty"},
		{"f.json", "[1,\n]", "remove this comma"},
		{"f.json", "// note\n{}", "no comments"},
		{"f.yaml", "a:\n\tb: 1", "not tabs"},
		{"f.yaml", "a:\u00a01\nb: 2", "no-break space after the colon on line 1"},
		{"", "a: 1", "1:1: not valid JSON"},
		{"f.yaml", "a: 1\nb: c: d", "f.yaml:2:5: not valid YAML"},
		{"f.yaml", "a: !Ref b", "f.yaml:1:4: the YAML tag !Ref"},
		{"f.yaml", "a: 1\n---\nb: 2", "f.yaml:2:1: a second YAML document"},
		{"f.yaml", "a: {{name}}", "put quotes around"},
		{"f.yaml", "a: &a [*a]", "nest more than"},
		{"f.json", strings.Repeat("[", 5000), "nest more than"},
		{"f.yaml", bomb("%[2]s"), "aliases expand"},
		{"f.yaml", bomb("{<<: %[2]s}"), "aliases expand"},
	} {
		if _, err := document.ToJSON(tt.name, []byte(tt.text)); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%.40q: got %v, want %s", tt.text, err, tt.want)
		}
	}
}

func TestIndexFindsPointers(t *testing.T) {
	for _, tt := range []struct {
		name, text, pointer string
		line, column        int
	}{
		{"f.json", "{\"é\": 1, \"a/b\": [0,\n  {\"c\": 2}]}", "/a~1b", 1, 10},
		{"f.json", "{\"é\": 1, \"a/b\": [0,\n  {\"c\": 2}]}", "/a~1b/1/c", 2, 4},
		{"f.json", "{\"é\": 1, \"a/b\": [0,\n  {\"c\": 2}]}", "/a~1b/1/absent", 2, 3},
		{"f.yaml", "a:\n  - x\n  - c: 2\n", "/a/1/c", 3, 5},
	} {
		if got := document.NewIndex(tt.name, []byte(tt.text)).Find(tt.pointer); got.Line != tt.line || got.Column != tt.column {
			t.Errorf("%s %s: got %v, want %d:%d", tt.name, tt.pointer, got, tt.line, tt.column)
		}
	}
}

func FuzzToJSON(f *testing.F) {
	f.Add("a: &a {x: [1, .5]}\nb: {<<: *a}\n")
	f.Add(`{"a":[1,"\u00e9"]}`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range []string{"f.json", "f.yaml"} {
			if out, err := document.ToJSON(name, []byte(text)); err == nil && !jsontext.Value(out).IsValid() {
				t.Fatalf("%s gave %s", name, out)
			}
			document.NewIndex(name, []byte(text))
		}
	})
}
