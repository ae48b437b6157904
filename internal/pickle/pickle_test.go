package pickle_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/maprun/maprun/internal/pickle"
	"github.com/maprun/maprun/internal/rawjson"
)

const prelude = `
import io, json, pickle, sys
class Reader(pickle.Unpickler):
    def persistent_load(self, text): return json.loads(text)
def pickled(value):
    out = io.BytesIO()
    writer = pickle.Pickler(out, 2)
    writer.fast = True
    writer.dump(value)
    return out.getvalue()
def as_json(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode(errors="backslashreplace")
write = sys.stdout.buffer.write
`

func python(t *testing.T, script string, input []byte) []byte {
	t.Helper()
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("needs python3")
	}
	cmd := exec.CommandContext(t.Context(), "python3", "-c", prelude+script)
	cmd.Stdin = bytes.NewReader(input)
	var log bytes.Buffer
	cmd.Stderr = &log
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, &log)
	}
	return out
}

var awkward = []string{
	`null`, `true`, `false`, `0`, `-0`, `-1`, `255`, `256`, `65536`, `2147483647`, `2147483648`, `-2147483649`,
	`9223372036854775807`, `-9223372036854775808`, `9223372036854775808`, `-9223372036854775809`, `-1` + strings.Repeat("0", 700),
	`0.0`, `-0.0`, `1.50`, `1E5`, `1e15`, `1e16`, `0.0001`, `0.00001`, `5e-324`, `0.12345678901234567890123`,
	`""`, `"a\"\\\/\b\f\n\r\t\u0001\u007f"`, `"é한😀<&>\u2028"`, `"\ud83d\ude00"`, `"\udc80"`, `"\n\ud800한\udfffx"`, `"\ufffd"`,
	`"` + strings.Repeat("x", 256) + `"`, `[]`, `{}`, `{"a":1,"a":2}`, `{"":{"":[[]]},"\udc80":"\":"}`,
}

func randomValue(r *rand.Rand, depth int) string {
	size := []int{1, 2, 3, 9}[r.IntN(4)]
	parts := make([]string, size)
	switch kind := r.IntN(3 + depth); kind {
	case 0:
		return awkward[r.IntN(len(awkward))]
	case 1:
		return strconv.FormatInt(int64(r.Uint64())>>r.IntN(64), 10)
	case 2:
		return strconv.FormatFloat(r.NormFloat64()*math.Pow10(r.IntN(50)-25), 'g', r.IntN(19)-1, 64)
	case 3:
		for i := range parts {
			parts[i] = randomValue(r, depth-1)
		}
		return "[" + strings.Join(parts, ",") + "]"
	}
	for i := range parts {
		parts[i] = `"k` + strconv.Itoa(r.IntN(400)) + `":` + randomValue(r, depth-1)
	}
	return "{" + strings.Join(parts, ",") + "}"
}

// corpus is an array that is longer than Python appends at a time, with more keys than an Encoder remembers.
func corpus() []byte {
	r := rand.New(rand.NewPCG(1, 2))
	values := append([]string(nil), awkward...)
	for range 2001 - len(values) {
		values = append(values, randomValue(r, 3))
	}
	return []byte("[" + strings.Join(values, ",") + "]")
}

func wantSame(t *testing.T, got, want []byte) {
	t.Helper()
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	if from := max(at-20, 0); !bytes.Equal(got, want) {
		t.Errorf("from byte %d:\ngot  %.80s\nwant %.80s", from, got[from:], want[from:])
	}
}

func TestBothWaysAgreeWithPythonsJSON(t *testing.T) {
	text := corpus()
	want := python(t, `write(as_json(json.load(sys.stdin.buffer)))`, text)

	var e pickle.Encoder
	e.Append(nil, []byte(`{"k1":1,"k2":2}`)) // which it must forget
	wantSame(t, python(t, `write(as_json(Reader(sys.stdin.buffer).load()))`, e.Append(nil, text)), want)

	got, rest, err := new(pickle.Decoder).Next(python(t, `write(pickled(json.load(sys.stdin.buffer)))`, text))
	if err != nil || len(rest) > 0 {
		t.Fatal(err, len(rest))
	}
	wantSame(t, got, want)
}

func TestValuesThatOnlyPythonHas(t *testing.T) {
	cases := [][2]string{
		{`[(), (1,), (1, [2]), ((1, 2), 3, "x"), (1, 2, 3, (4,))]`, `[[],[1],[1,[2]],[[1,2],3,"x"],[1,2,3,[4]]]`},
		{`{1: 2, -0.5: 3, None: 4, False: 5}`, `{"1":2,"-0.5":3,"null":4,"false":5}`},
		{`float("nan")`, `float nan, which is not JSON`},
		{`{"a": ["N", (1, -float("inf"))]}`, `float -inf at ['a'][1][1], which is not JSON`},
		{`{float("inf"): 1}`, `the key inf, which is not JSON`},
		{`{(1, "a"): 1}`, `the key [1,"a"], which is not JSON`},
		{`{"it's": {"a\nb": float("inf")}}`, `float inf at ["it's"]["a\nb"], which is not JSON`},
		{`7`, `7`},
	}
	var script string
	for _, c := range cases {
		script += "write(pickled(" + c[0] + "))\n"
	}
	var d pickle.Decoder
	rest := python(t, script, nil)
	for _, c := range cases {
		got, after, err := d.Next(rest)
		if err != nil {
			got = []byte(err.Error())
		}
		wantSame(t, got, []byte(c[1]))
		rest = after
	}
}

// Python writes a collection's members a thousand at a time.
func TestCollectionsOfEverySizeAroundABatch(t *testing.T) {
	const values = `
sizes = [*range(6), *range(998, 1003), *range(1999, 2002)]
values = [[list(range(n)), tuple(range(n)), {str(i): i for i in range(n)}] for n in sizes]
`
	got, _, err := new(pickle.Decoder).Next(python(t, values+"write(pickled(values))", nil))
	if err != nil {
		t.Fatal(err)
	}
	wantSame(t, got, python(t, values+"write(as_json(values))", nil))

	// Only some versions write this.
	got, _, err = new(pickle.Decoder).Next([]byte("}(NNu(u."))
	if err != nil || string(got) != `{"null":null}` {
		t.Errorf("an empty batch gave %s, %v", got, err)
	}
}

func TestNestingPastTheLimitIsRefused(t *testing.T) {
	for depth, want := range map[int]error{rawjson.MaxDepth: nil, rawjson.MaxDepth + 1: rawjson.ErrTooDeep} {
		lists := strings.Repeat("]", depth) + strings.Repeat("a", depth-1) + "."
		if _, _, err := new(pickle.Decoder).Next([]byte(lists)); !errors.Is(err, want) {
			t.Errorf("%d levels gave %v, want %v", depth, err, want)
		}
	}
}

func TestDamagedPicklesGiveAnErrorOrValidJSON(t *testing.T) {
	whole := python(t, `write(pickled([{"a": (1, 2.5, None), 3: [[], {}]}, "\udc80é", 2**70, (1, 2, 3, 4), [True], {"k": 300}]))`, nil)
	r := rand.New(rand.NewPCG(3, 4))
	var d pickle.Decoder
	for range 100_000 {
		damaged := bytes.Clone(whole)
		for range 1 + r.IntN(3) {
			damaged[r.IntN(len(damaged))] = whole[r.IntN(len(whole))]
		}
		if got, _, err := d.Next(damaged[r.IntN(2)*r.IntN(len(damaged)):]); err == nil && !json.Valid(got) {
			t.Fatalf("%q gave %q", damaged, got)
		}
	}
	if _, _, err := d.Next([]byte("cos\nsystem\n.")); !errors.Is(err, pickle.ErrMalformed) {
		t.Errorf("a pickle that names a function gave %v", err)
	}
}
