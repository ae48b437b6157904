package pickle

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/maprun/maprun/internal/rawjson"
)

// maxKeys is how many different keys one pickle remembers, so that Python makes each only once.
const maxKeys = 256

// exactDigits is the length below which every number survives being a float.
const exactDigits = 16

// An Encoder turns JSON into pickles. Its zero value is ready to use.
type Encoder struct {
	keys    [][]byte // as they are quoted, by their place in Python's memo
	places  map[string]byte
	lastKey int
}

// Append appends the pickle of a compact JSON value.
//
// A number or a string that might not come through unchanged is left as its JSON text, in
// a persistent id. The Unpickler's persistent_load decodes that.
func (e *Encoder) Append(dst, value []byte) []byte {
	e.keys, e.places = e.keys[:0], map[string]byte{}
	// Within a frame, Python does not go back to its file for each opcode.
	dst = append(dst, opProtocol, 4, opFrame, 0, 0, 0, 0, 0, 0, 0, 0)
	start := len(dst)
	for i := 0; i < len(value); {
		end := i + 1
		switch value[i] {
		case ',', ':':
		case '[':
			dst = append(dst, opList, opMark)
		case ']':
			dst = append(dst, opAppendAll)
		case '{':
			dst = append(dst, opDict, opMark)
		case '}':
			dst = append(dst, opSetAll)
		default:
			end = max(end, rawjson.End(value, i))
			if end < len(value) && value[end] == ':' {
				dst = e.appendKey(dst, value[i:end])
			} else {
				dst = appendScalar(dst, value[i:end])
			}
		}
		i = end
	}
	dst = append(dst, opStop)
	binary.LittleEndian.PutUint64(dst[start-8:], uint64(len(dst)-start))
	return dst
}

func (e *Encoder) appendKey(dst, quoted []byte) []byte {
	// Rows mostly have the same keys in the same order.
	e.lastKey++
	if e.lastKey < len(e.keys) && bytes.Equal(e.keys[e.lastKey], quoted) {
		return append(dst, opRecall, byte(e.lastKey))
	}
	if place, known := e.places[string(quoted)]; known {
		e.lastKey = int(place)
		return append(dst, opRecall, place)
	}
	dst = appendString(dst, quoted)
	if len(e.keys) == maxKeys {
		return dst
	}
	e.lastKey = len(e.keys)
	e.keys = append(e.keys, quoted)
	e.places[string(quoted)] = byte(e.lastKey)
	return append(dst, opRemember, byte(e.lastKey))
}

func appendScalar(dst, value []byte) []byte {
	switch value[0] {
	case '"':
		return appendString(dst, value)
	case 'n':
		return append(dst, opNone)
	case 't':
		return append(dst, opTrue)
	case 'f':
		return append(dst, opFalse)
	}
	for _, c := range value {
		if c == '.' || c == 'e' || c == 'E' {
			return appendFraction(dst, value)
		}
	}
	return appendInteger(dst, value)
}

func appendInteger(dst, value []byte) []byte {
	n, err := strconv.Atoi(asString(value))
	switch {
	case err != nil:
		return appendAsJSON(dst, value)
	case n < math.MinInt32 || n > math.MaxInt32:
		return binary.LittleEndian.AppendUint64(append(dst, opShortLong, 8), uint64(n))
	}
	return binary.LittleEndian.AppendUint32(append(dst, opInt32), uint32(n))
}

func appendFraction(dst, value []byte) []byte {
	var room [32]byte
	f, err := strconv.ParseFloat(asString(value), 64)
	if err != nil || len(value) >= exactDigits && !bytes.Equal(appendFloat(room[:0], f), value) {
		return appendAsJSON(dst, value)
	}
	return binary.BigEndian.AppendUint64(append(dst, opFloat), math.Float64bits(f))
}

func appendString(dst, quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return appendText(dst, asString(quoted[1:len(quoted)-1]))
	}
	text, _ := rawjson.String(quoted)
	if strings.Contains(text, string(utf8.RuneError)) { // perhaps in place of half a surrogate pair
		return appendAsJSON(dst, quoted)
	}
	return appendText(dst, text)
}

func appendText(dst []byte, text string) []byte {
	if len(text) <= math.MaxUint8 {
		dst = append(dst, opShortText, byte(len(text)))
	} else {
		dst = binary.LittleEndian.AppendUint32(append(dst, opText), uint32(len(text)))
	}
	return append(dst, text...)
}

func appendAsJSON(dst, value []byte) []byte {
	return append(appendText(dst, asString(value)), opPersistent)
}

// asString is for a callee that does not keep the text.
func asString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
