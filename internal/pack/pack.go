// Package pack holds the primitives of the stored binary formats: varints,
// length-prefixed bytes and compression.
package pack

import (
	"encoding/binary"
	"errors"
)

// ErrDamaged reports stored bytes that do not parse.
var ErrDamaged = errors.New("the stored state is damaged")

// Int appends n. Negative numbers work, at ten bytes each.
func Int[N ~int | ~int64 | ~uint64 | ~uint8](dst []byte, n N) []byte {
	return binary.AppendUvarint(dst, uint64(n))
}

// Bytes appends b behind its length.
func Bytes[B ~string | ~[]byte](dst []byte, b B) []byte {
	return append(Int(dst, len(b)), b...)
}

// A Reader takes values off the front of a buffer without copying. After the
// first fault it gives zeros, so callers check Err once, at the end.
type Reader struct {
	Rest []byte
	Err  error
}

// Fail marks the buffer as damaged.
func (r *Reader) Fail() { r.Rest, r.Err = nil, ErrDamaged }

// More reports whether anything is left.
func (r *Reader) More() bool { return len(r.Rest) > 0 }

// Int64 reads what Int wrote.
func (r *Reader) Int64() int64 {
	// Most numbers take one byte.
	if rest := r.Rest; len(rest) > 0 && rest[0] < 0x80 {
		r.Rest = rest[1:]
		return int64(rest[0])
	}
	return r.long()
}

func (r *Reader) long() int64 {
	n, size := binary.Uvarint(r.Rest)
	if size <= 0 {
		r.Fail()
		return 0
	}
	r.Rest = r.Rest[size:]
	return int64(n)
}

// Int reads what Int wrote.
func (r *Reader) Int() int { return int(r.Int64()) }

// Len reads a count of things that each take at least a byte.
func (r *Reader) Len() int {
	n := r.Int64()
	if n < 0 || n > int64(len(r.Rest)) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Bytes reads what Bytes wrote.
func (r *Reader) Bytes() []byte {
	if rest := r.Rest; len(rest) > 0 && rest[0] < 0x80 && int(rest[0]) < len(rest) {
		end := 1 + int(rest[0])
		r.Rest = rest[end:]
		return rest[1:end:end]
	}
	n := r.Len()
	b := r.Rest[:n:n]
	r.Rest = r.Rest[n:]
	return b
}

// Text reads what Bytes wrote, as a string.
func (r *Reader) Text() string { return string(r.Bytes()) }
