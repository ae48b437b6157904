package expr

import (
	"encoding/base64"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/maprun/maprun/internal/expr/primitive"
	"github.com/maprun/maprun/internal/rawjson"
)

// AWS's limits on what intrinsics take and give.
const (
	maxRangeItems = 1000
	maxCharacters = 10000
)

var intrinsics = map[string]struct {
	usage       string
	least, most int
	run         func(*arguments) []byte
}{
	"Format":         {"template, values...", 1, math.MaxInt, (*arguments).format},
	"StringToJson":   {"string", 1, 1, (*arguments).stringToJSON},
	"JsonToString":   {"value", 1, 1, func(a *arguments) []byte { return quote(string(a.values[0])) }},
	"Array":          {"values...", 0, math.MaxInt, func(a *arguments) []byte { return appendArray(nil, a.values) }},
	"ArrayPartition": {"array, size", 2, 2, (*arguments).arrayPartition},
	"ArrayContains":  {"array, value", 2, 2, (*arguments).arrayContains},
	"ArrayRange":     {"first, last, step", 3, 3, (*arguments).arrayRange},
	"ArrayGetItem":   {"array, index", 2, 2, (*arguments).arrayGetItem},
	"ArrayLength":    {"array", 1, 1, (*arguments).arrayLength},
	"ArrayUnique":    {"array", 1, 1, (*arguments).arrayUnique},
	"Base64Encode":   {"string", 1, 1, (*arguments).base64Encode},
	"Base64Decode":   {"string", 1, 1, (*arguments).base64Decode},
	"Hash":           {"data, algorithm", 2, 2, (*arguments).hash},
	"JsonMerge":      {"object, object, false", 3, 3, (*arguments).jsonMerge},
	"MathRandom":     {"start, end[, seed]", 2, 3, (*arguments).mathRandom},
	"MathAdd":        {"number, number", 2, 2, func(a *arguments) []byte { return integer(a.int32(0) + a.int32(1)) }},
	"StringSplit":    {"string, delimiters", 2, 2, (*arguments).stringSplit},
	"UUID":           {"", 0, 0, func(a *arguments) []byte { return quote(primitive.UUID(a.scope.Env.Random)) }},
}

func (a *arguments) string(i int) string {
	s, ok := rawjson.String(a.values[i])
	if !ok {
		a.invalid(i, "a string")
	}
	return s
}

func (a *arguments) short(i int, s string) []byte {
	if utf8.RuneCountInString(s) > maxCharacters {
		return a.invalid(i, fmt.Sprintf("at most %d characters", maxCharacters))
	}
	return []byte(s)
}

func (a *arguments) array(i int) []byte {
	if a.values[i][0] != '[' {
		return a.invalid(i, "an array")
	}
	return a.values[i]
}

func (a *arguments) object(i int) []byte {
	if a.values[i][0] != '{' {
		return a.invalid(i, "an object")
	}
	return a.values[i]
}

// integer rounds halves up, as Java does.
func (a *arguments) integer(i int) int64 {
	f, err := strconv.ParseFloat(string(a.values[i]), 64)
	if err != nil || math.Abs(f) >= 1<<53 {
		a.invalid(i, "a number between -2^53 and 2^53")
		return 0
	}
	if f != math.Trunc(f) {
		f = math.Floor(f + 0.5)
	}
	return int64(f)
}

func (a *arguments) int32(i int) int64 {
	n := a.integer(i)
	if n < math.MinInt32 || n > math.MaxInt32 {
		a.invalid(i, "a number from -2147483648 to 2147483647")
	}
	return n
}

func (a *arguments) format() []byte {
	pieces := a.call.pieces
	if pieces == nil {
		pieces = splitFormat(a.string(0))
	}
	if len(pieces) != len(a.values) {
		return a.fail(fmt.Sprintf("Invalid arguments: the template has %d {} for %d values", len(pieces)-1, len(a.values)-1))
	}
	text := append(make([]byte, 0, 128), pieces[0]...)
	for i := 1; i < len(pieces); i++ {
		text = append(appendJava(text, a.values[i], 0), pieces[i]...)
	}
	return quote(string(text))
}

// appendJava prints a value as Java prints its maps and lists, which is how
// States.Format shows them.
func appendJava(dst, json []byte, depth int) []byte {
	comma := ""
	switch {
	case json[0] == '[' && depth <= rawjson.MaxDepth:
		dst = append(dst, '[')
		for e := range rawjson.Elements(json) {
			dst, comma = appendJava(append(dst, comma...), e, depth+1), ", "
		}
		return append(dst, ']')
	case json[0] == '{' && depth <= rawjson.MaxDepth:
		dst = append(dst, '{')
		for name, value := range rawjson.Members(json) {
			dst, comma = appendJava(append(dst, comma+name+"="...), value, depth+1), ", "
		}
		return append(dst, '}')
	}
	return append(dst, plain(json)...)
}

func (a *arguments) stringToJSON() []byte {
	text := a.string(0)
	if strings.TrimSpace(text) == "" {
		return jsonNull
	}
	json, err := rawjson.Compact([]byte(text))
	if err != nil {
		return a.invalid(0, fmt.Sprintf("JSON text (%v)", err))
	}
	return json
}

func (a *arguments) arrayPartition() []byte {
	elements, size := slices.Collect(rawjson.Elements(a.array(0))), a.int32(1)
	if size <= 0 {
		return a.invalid(1, "a positive number")
	}
	out := []byte{'['}
	for chunk := range slices.Chunk(elements, int(size)) {
		out = appendArray(separate(out), chunk)
	}
	return append(out, ']')
}

func (a *arguments) arrayContains() []byte {
	array := a.array(0)
	m := a.known()
	if m == nil {
		return boolean(contains(array, a.values[1]))
	}
	if m.set == nil {
		m.set = setOf(array)
	}
	return boolean(m.set.has(a.values[1]))
}

func (a *arguments) arrayGetItem() []byte {
	array, i := a.array(0), int(a.int32(1))
	var item []byte
	switch m := a.known(); {
	case i < 0:
	case m == nil:
		item = element(array, i)
	default:
		if elements := m.elementsOf(array); i < len(elements) {
			item = elements[i]
		}
	}
	if item == nil {
		return a.invalid(1, fmt.Sprintf("an index into an array of %d", count(array)))
	}
	return item
}

func (a *arguments) arrayLength() []byte {
	array := a.array(0)
	if m := a.known(); m != nil {
		return integer(int64(len(m.elementsOf(array))))
	}
	return integer(int64(count(array)))
}

func (a *arguments) arrayRange() []byte {
	first, last, step := a.integer(0), a.integer(1), a.integer(2)
	if step == 0 {
		return a.invalid(2, "a number other than 0")
	}
	if (last-first)/step >= maxRangeItems {
		return a.fail(fmt.Sprintf("Invalid arguments: the range has more than %d items", maxRangeItems))
	}
	out := []byte{'['}
	for n := first; step > 0 && n <= last || step < 0 && n >= last; n += step {
		out = strconv.AppendInt(separate(out), n, 10)
	}
	return append(out, ']')
}

func (a *arguments) arrayUnique() []byte {
	out, seen := []byte{'['}, set{}
	var id []byte
	for e := range rawjson.Elements(a.array(0)) {
		if id = appendIdentity(id[:0], e, 0); !seen[string(id)] {
			seen[string(id)] = true
			out = append(separate(out), e...)
		}
	}
	return append(out, ']')
}

func (a *arguments) base64Encode() []byte {
	return quote(base64.StdEncoding.EncodeToString(a.short(0, a.string(0))))
}

func (a *arguments) base64Decode() []byte {
	text, err := primitive.DecodeBase64(string(a.short(0, a.string(0))))
	if err != nil {
		return a.invalid(0, "Base64 text")
	}
	return quote(text)
}

func (a *arguments) hash() []byte {
	sum, ok := primitive.Digest(a.short(0, plain(a.values[0])), a.string(1))
	if !ok {
		return a.invalid(1, primitive.Algorithms)
	}
	return quote(sum)
}

func (a *arguments) jsonMerge() []byte {
	merged := membersOf(a.object(0), a.object(1))
	if string(a.values[2]) != "false" {
		return a.invalid(2, "false (only a shallow merge is supported)")
	}
	return merged.json()
}

func (a *arguments) mathRandom() []byte {
	start, end := a.integer(0), a.integer(1)
	if end <= start {
		return a.invalid(1, "greater than argument 1")
	}
	if len(a.values) == 2 {
		return integer(start + primitive.Seeded(a.scope.Env.Random()).Int64N(end-start))
	}
	return integer(start + primitive.Seeded(uint64(a.integer(2))).Int64N(end-start))
}

func (a *arguments) stringSplit() []byte {
	text, delimiters := a.string(0), map[rune]bool{}
	for _, r := range a.string(1) {
		delimiters[r] = true
	}
	out := []byte{'['}
	for piece := range strings.FieldsFuncSeq(text, func(r rune) bool { return delimiters[r] }) {
		out = rawjson.AppendString(separate(out), piece)
	}
	return append(out, ']')
}
