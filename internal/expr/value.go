package expr

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/maprun/maprun/internal/rawjson"
)

// MaxSize is the most JSON text that one evaluation may build, in bytes.
const MaxSize = 64 << 20

const (
	runtimeError = "States.Runtime"
	queryError   = "States.QueryEvaluationError"
)

var errTooLarge = &Error{
	Name:  "States.DataLimitExceeded",
	Cause: fmt.Sprintf("The value being built is larger than %d MiB. Select less data, or pass it by its place in a bucket.", MaxSize>>20),
}

var (
	jsonNull  = []byte("null")
	jsonTrue  = []byte("true")
	jsonFalse = []byte("false")
)

type constant []byte

// Constant returns a Value that always gives json, which must be compact and valid.
func Constant(json []byte) Value { return constant(slices.Clip(json)) }

func (c constant) Eval(Scope) ([]byte, error) { return c, nil }

// Variables returns the names, sorted, of the variables that a JSONPath Value reads.
func Variables(v Value) []string {
	var names []string
	eachPath(v, func(p *Path) {
		if p.root == rootVariable {
			names = append(names, p.variable)
		}
	})
	slices.Sort(names)
	return slices.Compact(names)
}

func eachPath(v Value, visit func(*Path)) {
	switch v := v.(type) {
	case *Path:
		if v == nil {
			return
		}
		visit(v)
		for _, operand := range v.operands {
			eachPath(operand, visit)
		}
	case *fieldPath:
		eachPath(v.path, visit)
	case *call:
		for _, arg := range v.args {
			eachPath(arg, visit)
		}
	case *template:
		for _, h := range v.holes {
			eachPath(h.value, visit)
		}
	}
}

// excerpt shortens data that an error quotes.
func excerpt(json []byte) string {
	const most = 4096
	if len(json) <= most {
		return string(json)
	}
	return strings.ToValidUTF8(string(json[:most]), "") + "..."
}

func boolean(b bool) []byte {
	if b {
		return jsonTrue
	}
	return jsonFalse
}

func quote(s string) []byte { return rawjson.AppendString(make([]byte, 0, len(s)+2), s) }

func integer(n int64) []byte { return strconv.AppendInt(nil, n, 10) }

func isNumber(json []byte) bool {
	return len(json) > 0 && (json[0] == '-' || isDigit(json[0]))
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func count(array []byte) int {
	n := 0
	for range rawjson.Elements(array) {
		n++
	}
	return n
}

// separate appends a comma unless dst ends by opening an array or object.
func separate(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '[' || last == '{' {
		return dst
	}
	return append(dst, ',')
}

func appendName(dst []byte, name string) []byte {
	return append(rawjson.AppendString(separate(dst), name), ':')
}

func appendArray(dst []byte, elements [][]byte) []byte {
	dst = append(dst, '[')
	for _, e := range elements {
		dst = append(separate(dst), e...)
	}
	return append(dst, ']')
}
