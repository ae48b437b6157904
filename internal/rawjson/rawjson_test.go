package rawjson_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/maprun/maprun/internal/rawjson"
)

const sample = `{"a":1.10,"b\"":["x\\",{"c":"]} "},null],"\u0061":-0e1}`

func TestCompactNestingLimit(t *testing.T) {
	nested := func(n int) []byte { return []byte(strings.Repeat("[", n) + strings.Repeat("]", n)) }
	if _, err := rawjson.Compact(nested(rawjson.MaxDepth)); err != nil {
		t.Error(err)
	}
	if _, err := rawjson.Compact(nested(rawjson.MaxDepth + 1)); !errors.Is(err, rawjson.ErrTooDeep) {
		t.Errorf("got %v", err)
	}
}

func TestReadingDoesNotAllocate(t *testing.T) {
	b := []byte(`{"a":[1,2],"b":"x y"}`)
	if n := testing.AllocsPerRun(10, func() {
		compact, _ := rawjson.Compact(b)
		rawjson.Member(compact, "b")
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestMembersAndElements(t *testing.T) {
	var got []string
	for name, value := range rawjson.Members([]byte(sample)) {
		got = append(got, name)
		for e := range rawjson.Elements(value) {
			got = append(got, string(e))
		}
	}
	got = append(got, string(rawjson.Member([]byte(sample), "a")), fmt.Sprint(rawjson.Member([]byte(sample), "c") == nil))
	if got, want := strings.Join(got, "|"), `a|b"|"x\\"|{"c":"]} "}|null|a|-0e1|true`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestStringsRoundTrip(t *testing.T) {
	const text = "<é\n\"\\>"
	quoted := rawjson.AppendString(nil, text)
	if got, ok := rawjson.String(quoted); !ok || got != text || string(quoted) != `"<é\n\"\\>"` {
		t.Errorf("wrote %s and read %q", quoted, got)
	}
}

func FuzzAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{sample, " [1 ,\t\"a \\\\\" ]\n", ``, `1 2`, `[1,]`, `01`, "\"\xff\"", `"\ud800"`, "\"\n\"", `{"a"}`, `nul`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		got, err := rawjson.Compact(b)
		if errors.Is(err, rawjson.ErrTooDeep) {
			return
		}
		var want bytes.Buffer
		if valid := json.Compact(&want, b) == nil && utf8.Valid(b); valid != (err == nil) || valid && !bytes.Equal(got, want.Bytes()) {
			t.Fatalf("Compact(%q) = %q, %v; want %q", b, got, err, want.Bytes())
		}
		var members map[string]json.RawMessage
		if json.Unmarshal(got, &members) == nil {
			for name, value := range members {
				if member := rawjson.Member(got, name); !bytes.Equal(member, value) && !strings.Contains(name, "\uFFFD") {
					t.Fatalf("Member(%s, %q) = %s, want %s", got, name, member, value)
				}
			}
		}
	})
}

func BenchmarkCompact(b *testing.B) {
	text := []byte("[" + strings.Repeat(`{"key":"photos/2026/0001.jpg","size":48213,"ok":true},`, 20) + "0]")
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		if _, err := rawjson.Compact(text); err != nil {
			b.Fatal(err)
		}
	}
}
