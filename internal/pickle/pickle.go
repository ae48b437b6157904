// Package pickle converts between JSON and the part of Python's pickle format that holds
// plain values. Python reads and writes that format about three times as fast as JSON,
// which would otherwise cost a quick function more than its own work does.
//
// Nothing here builds an object or runs code: any other opcode is an error.
package pickle

import (
	"bytes"
	"math"
	"strconv"
)

// The opcodes, which Python's pickletools module describes.
const (
	opProtocol   = 0x80
	opFrame      = 0x95
	opStop       = '.'
	opMark       = '('
	opNone       = 'N'
	opTrue       = 0x88
	opFalse      = 0x89
	opUint8      = 'K'
	opUint16     = 'M'
	opInt32      = 'J'
	opShortLong  = 0x8a // an integer of up to 255 bytes
	opLong       = 0x8b
	opFloat      = 'G'
	opShortText  = 0x8c
	opText       = 'X'
	opList       = ']'
	opAppend     = 'a'
	opAppendAll  = 'e'
	opDict       = '}'
	opSetItem    = 's'
	opSetAll     = 'u'
	opEmptyTuple = ')'
	opTuple      = 't'
	opTuple1     = 0x85
	opTuple2     = 0x86
	opTuple3     = 0x87
	opRemember   = 'q'
	opRecall     = 'h'
	opPersistent = 'Q'
)

// appendFloat writes a number as Python's repr does.
func appendFloat(dst []byte, f float64) []byte {
	if size := math.Abs(f); size != 0 && (size < 1e-4 || size >= 1e16) {
		return strconv.AppendFloat(dst, f, 'e', -1, 64)
	}
	start := len(dst)
	dst = strconv.AppendFloat(dst, f, 'f', -1, 64)
	if bytes.IndexByte(dst[start:], '.') < 0 {
		dst = append(dst, ".0"...)
	}
	return dst
}
