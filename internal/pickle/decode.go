package pickle

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/maprun/maprun/internal/rawjson"
)

// ErrMalformed reports bytes that are no pickle of a plain value.
var ErrMalformed = errors.New("not a pickle of a plain value")

// A NotJSON is the error for a value that JSON has no way to write. It says what that was.
type NotJSON string

func (what NotJSON) Error() string { return string(what) + ", which is not JSON" }

// A Decoder turns pickles into JSON. They are of protocol 2, from a Pickler in
// its fast mode, which keeps no memo. The zero value is ready to use.
type Decoder struct {
	in    []byte
	text  []byte  // the JSON of the values on the stack, one after another
	stack []value // as in Python's Unpickler
	marks []int   // places in the stack
	moved []byte  // scratch

	malformed bool
	notFinite bool
	badKey    error
}

type value struct{ start, depth int }

// Next returns the JSON of the first pickle in b, which is valid until the next call, and
// what follows that pickle. Only after ErrMalformed is there no telling what follows.
func (d *Decoder) Next(b []byte) (json, rest []byte, err error) {
	*d = Decoder{in: b, text: d.text[:0], stack: d.stack[:0], marks: d.marks[:0], moved: d.moved}
	for !d.malformed {
		op := d.take(1)[0]
		if op != opStop {
			d.step(op)
			continue
		}
		switch {
		case len(d.stack) != 1:
			return nil, nil, ErrMalformed
		case d.badKey != nil:
			return nil, d.in, d.badKey
		case d.stack[0].depth > rawjson.MaxDepth:
			return nil, d.in, rawjson.ErrTooDeep
		case d.notFinite:
			return nil, d.in, findNotFinite(d.text, "")
		}
		return d.text, d.in, nil
	}
	return nil, nil, ErrMalformed
}

var zeros [8]byte

// take returns the next n bytes. If there are too few it returns enough zeros for any number.
func (d *Decoder) take(n int) []byte {
	if n < 0 || n > len(d.in) {
		d.malformed = true
		return zeros[:]
	}
	b := d.in[:n]
	d.in = d.in[n:]
	return b
}

func (d *Decoder) takeInt32() int { return int(int32(binary.LittleEndian.Uint32(d.take(4)))) }

func (d *Decoder) step(op byte) {
	switch op {
	case opProtocol:
		d.take(1)
	case opMark:
		d.marks = append(d.marks, len(d.stack))
	case opAppend:
		d.fill(len(d.stack)-1, ']')
	case opAppendAll:
		d.fill(d.takeMark(), ']')
	case opSetItem:
		d.fill(len(d.stack)-2, '}')
	case opSetAll:
		d.fill(d.takeMark(), '}')
	case opTuple:
		d.makeTuple(d.takeMark())
	case opTuple1, opTuple2, opTuple3:
		d.makeTuple(len(d.stack) - 1 - int(op-opTuple1))
	default:
		d.push(op)
	}
}

func (d *Decoder) takeMark() int {
	if len(d.marks) == 0 {
		return -1
	}
	mark := d.marks[len(d.marks)-1]
	d.marks = d.marks[:len(d.marks)-1]
	return mark
}

// push reads a value that has no others in it.
func (d *Decoder) push(op byte) {
	v, text := value{start: len(d.text)}, d.text
	switch op {
	case opNone:
		text = append(text, "null"...)
	case opTrue:
		text = append(text, "true"...)
	case opFalse:
		text = append(text, "false"...)
	case opUint8:
		text = strconv.AppendInt(text, int64(d.take(1)[0]), 10)
	case opUint16:
		text = strconv.AppendInt(text, int64(binary.LittleEndian.Uint16(d.take(2))), 10)
	case opInt32:
		text = strconv.AppendInt(text, int64(d.takeInt32()), 10)
	case opShortLong:
		text = appendLong(text, d.take(int(d.take(1)[0])))
	case opLong:
		text = appendLong(text, d.take(d.takeInt32()))
	case opFloat:
		text = d.appendFloat(text, math.Float64frombits(binary.BigEndian.Uint64(d.take(8))))
	case opText:
		text = appendQuoted(text, d.take(d.takeInt32()))
	case opList, opEmptyTuple:
		text, v.depth = append(text, "[]"...), 1
	case opDict:
		text, v.depth = append(text, "{}"...), 1
	default:
		d.malformed = true
	}
	d.text, d.stack = text, append(d.stack, v)
}

// fill moves the values from first on into the list or the dict below them.
func (d *Decoder) fill(first int, closer byte) {
	if first > 0 && first == len(d.stack) {
		return // Python ends with an empty batch if the one before was full
	}
	if first < 1 || first > len(d.stack) {
		d.malformed = true
		return
	}
	outer, inner := &d.stack[first-1], d.stack[first:]
	from := inner[0].start
	if d.text[from-1] != closer || closer == '}' && len(inner)%2 != 0 {
		d.malformed = true
		return
	}
	d.moved = append(d.moved[:0], d.text[from:]...)
	text := d.text[:from-1]
	empty := from-outer.start == 2
	for i, v := range inner {
		piece := d.moved[v.start-from:]
		if i+1 < len(inner) {
			piece = piece[:inner[i+1].start-v.start]
		}
		isKey := closer == '}' && i%2 == 0
		if closer == '}' && !isKey {
			text = append(text, ':')
		} else if i > 0 || !empty {
			text = append(text, ',')
		}
		if isKey && piece[0] != '"' {
			text = d.appendAsKey(text, piece)
		} else {
			text = append(text, piece...)
		}
		outer.depth = max(outer.depth, v.depth+1)
	}
	d.text, d.stack = append(text, closer), d.stack[:first]
}

// makeTuple puts the values from first on into a new list.
func (d *Decoder) makeTuple(first int) {
	if first < 0 || first >= len(d.stack) {
		d.malformed = true
		return
	}
	start := d.stack[first].start
	for i := first; i < len(d.stack); i++ {
		d.stack[i].start += len("[]")
	}
	d.text = slices.Insert(d.text, start, '[', ']')
	d.stack = slices.Insert(d.stack, first, value{start: start, depth: 1})
	d.fill(first+1, ']')
}

// appendAsKey quotes a key that is no string, as Python's json does.
func (d *Decoder) appendAsKey(text, key []byte) []byte {
	if key[0] == '[' || key[0] == '{' || notFiniteNames[key[0]] != "" {
		d.badKey = NotJSON(fmt.Sprintf("the key %.80s", orName(key)))
	}
	return append(append(append(text, '"'), key...), '"')
}

// appendLong writes an integer that is given in two's complement, with its lowest byte first.
func appendLong(text, digits []byte) []byte {
	negative := len(digits) > 0 && digits[len(digits)-1] >= 0x80
	if len(digits) <= 8 {
		var n int64
		if negative {
			n = -1
		}
		for _, digit := range slices.Backward(digits) {
			n = n<<8 | int64(digit)
		}
		return strconv.AppendInt(text, n, 10)
	}
	highFirst := bytes.Clone(digits)
	slices.Reverse(highFirst)
	n := new(big.Int).SetBytes(highFirst)
	if negative {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(digits))))
	}
	return n.Append(text, 10)
}

// appendQuoted escapes each half of a surrogate pair, which Python lets stand alone and
// writes as if it were a character.
func appendQuoted(text, s []byte) []byte {
	if !slices.ContainsFunc(s, isUnusual) {
		return append(append(append(text, '"'), s...), '"')
	}
	if bytes.IndexByte(s, 0xed) < 0 {
		return rawjson.AppendString(text, asString(s))
	}
	text = append(text, '"')
	for {
		n := 0
		for n < len(s) && !startsWithSurrogate(s[n:]) {
			n++
		}
		start := len(text)
		text = slices.Delete(rawjson.AppendString(text, asString(s[:n])), start, start+1)
		if n == len(s) {
			return text
		}
		text = fmt.Appendf(text[:len(text)-1], `\u%04x`, 0xd000|int(s[n+1]&0x3f)<<6|int(s[n+2]&0x3f))
		s = s[n+3:]
	}
}

func isUnusual(c byte) bool { return c < ' ' || c >= utf8.RuneSelf || c == '"' || c == '\\' }

func startsWithSurrogate(s []byte) bool { return len(s) >= 3 && s[0] == 0xed && s[1] >= 0xa0 }
