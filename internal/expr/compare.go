package expr

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/maprun/maprun/internal/rawjson"
)

// A decimal is a number held exactly, as sign × 0.digits × 10^exponent, so
// that long identifiers which share a float64 still differ.
type decimal struct {
	sign     int
	digits   string
	exponent int64
}

func parseDecimal(json []byte) decimal {
	text, negative := strings.CutPrefix(string(json), "-")
	d := decimal{sign: 1}
	if negative {
		d.sign = -1
	}
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		d.exponent, _ = strconv.ParseInt(text[i+1:], 10, 48) // saturates
		text = text[:i]
	}
	whole, fraction, _ := strings.Cut(text, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return decimal{}
	}
	d.exponent += int64(len(digits) - len(fraction))
	d.digits = strings.TrimRight(digits, "0")
	return d
}

func compareNumbers(a, b []byte) int {
	x, y := parseDecimal(a), parseDecimal(b)
	if x.sign != y.sign {
		return cmp.Compare(x.sign, y.sign)
	}
	return x.sign * cmp.Or(cmp.Compare(x.exponent, y.exponent), cmp.Compare(x.digits, y.digits))
}

func equal(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	if a[0] != b[0] && (!isNumber(a) || !isNumber(b)) {
		return false
	}
	return bytes.Equal(appendIdentity(nil, a, 0), appendIdentity(nil, b, 0))
}

// appendIdentity appends text that is the same for equal values, however their
// members are ordered and their numbers and strings spelled.
func appendIdentity(dst, json []byte, depth int) []byte {
	switch {
	case depth > rawjson.MaxDepth:
	case isNumber(json):
		d := parseDecimal(json)
		dst = append(append(dst, "-0+"[d.sign+1]), d.digits...)
		return strconv.AppendInt(append(dst, 'e'), d.exponent, 10)
	case json[0] == '"' && bytes.IndexByte(json, '\\') >= 0:
		s, _ := rawjson.String(json)
		return rawjson.AppendString(dst, s)
	case json[0] == '[':
		dst = append(dst, '[')
		for e := range rawjson.Elements(json) {
			dst = appendIdentity(separate(dst), e, depth+1)
		}
		return append(dst, ']')
	case json[0] == '{':
		members := maps.Collect(rawjson.Members(json))
		dst = append(dst, '{')
		for _, name := range slices.Sorted(maps.Keys(members)) {
			dst = appendIdentity(appendName(dst, name), members[name], depth+1)
		}
		return append(dst, '}')
	}
	return append(dst, json...)
}
