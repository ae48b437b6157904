// Package rawjson looks inside JSON text without decoding it, so numbers keep
// their digits and members their order.
//
// Compact is the gate: every other function expects valid JSON with no space
// around it, and returns slices of its argument that nobody may write to.
package rawjson

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"github.com/tidwall/pretty"
)

// MaxDepth is how deeply arrays and objects may nest.
const MaxDepth = 512

// ErrTooDeep reports nesting past MaxDepth.
var ErrTooDeep = fmt.Errorf("JSON is nested more than %d levels deep", MaxDepth)

// Compact checks that b is one JSON value in UTF-8 and strips its whitespace.
// Numbers, escapes and duplicate names stay as written. Text that is already
// compact is returned as it is.
func Compact(b []byte) ([]byte, error) {
	depth, spaced := 0, false
	for i := 0; i < len(b); i++ {
		switch b[i] {
		case '"':
			i = stringEnd(b, i) - 1
		case '[', '{':
			if depth++; depth > MaxDepth {
				return nil, ErrTooDeep
			}
		case ']', '}':
			depth--
		case ' ', '\t', '\r', '\n':
			spaced = true
		}
	}
	if !utf8.Valid(b) {
		return nil, errors.New("JSON text is not valid UTF-8")
	}
	if !gjson.ValidBytes(b) {
		return nil, syntaxError(b)
	}
	if spaced {
		return pretty.Ugly(b), nil
	}
	return b, nil
}

// syntaxError asks a slower parser what is wrong with b.
func syntaxError(b []byte) error {
	v := jsontext.Value(bytes.Clone(b))
	var syntax *jsontext.SyntacticError
	if errors.As(v.Compact(), &syntax) {
		return fmt.Errorf("invalid JSON at byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	return errors.New("invalid JSON")
}

// AppendString appends s as a JSON string, escaping only what JSON requires.
// Invalid UTF-8 becomes U+FFFD.
func AppendString(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s) // the error only reports that replacement
	return dst
}

// String returns the text of a JSON string, and false for any other value.
func String(value []byte) (string, bool) {
	if len(value) < 2 || value[0] != '"' {
		return "", false
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return string(value[1 : len(value)-1]), true
	}
	text, _ := jsontext.AppendUnquote(nil, value) // a lone surrogate becomes U+FFFD
	return string(text), true
}

// AppendUnescaped appends a value with every escape in its strings undone. That is
// text to search, and may not be JSON.
func AppendUnescaped(dst, value []byte) []byte {
	for {
		start := bytes.IndexByte(value, '"')
		if start < 0 {
			return append(dst, value...)
		}
		end := stringEnd(value, start)
		dst = append(dst, value[:start+1]...)
		dst, _ = jsontext.AppendUnquote(dst, value[start:end]) // a lone surrogate becomes U+FFFD
		dst = append(dst, '"')
		value = value[end:]
	}
}

// Elements yields the elements of an array, and nothing for any other value.
func Elements(array []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if len(array) == 0 || array[0] != '[' {
			return
		}
		for i := next(array, 1); i < len(array) && array[i] != ']'; {
			end := End(array, i)
			if end == i || !yield(array[i:end:end]) {
				return
			}
			i = next(array, end)
		}
	}
}

// Members yields the members of an object in document order, and nothing for
// any other value.
func Members(object []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for quoted, value := range QuotedMembers(object) {
			name, _ := String(quoted)
			if !yield(name, value) {
				return
			}
		}
	}
}

// QuotedMembers is Members with each name left as a JSON string. It does not allocate.
func QuotedMembers(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func([]byte, []byte) bool) {
		if len(object) == 0 || object[0] != '{' {
			return
		}
		for i := next(object, 1); i < len(object) && object[i] == '"'; {
			nameEnd := stringEnd(object, i)
			start := next(object, nameEnd)
			end := End(object, start)
			if end == start || !yield(object[i:nameEnd:nameEnd], object[start:end:end]) {
				return
			}
			i = next(object, end)
		}
	}
}

// Member returns the named member of an object, or nil. Of duplicates it
// returns the last, which is the one that JSON decoders keep.
func Member(object []byte, name string) []byte {
	var found []byte
	for quoted, value := range QuotedMembers(object) {
		if IsString(quoted, name) {
			found = value
		}
	}
	return found
}

// IsString reports whether value is a JSON string that holds text.
func IsString(value []byte, text string) bool {
	if len(value) < len(text)+2 || value[0] != '"' {
		return false
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return string(value[1:len(value)-1]) == text
	}
	s, _ := String(value)
	return s == text
}

// next skips separators and whitespace.
func next(b []byte, i int) int {
	for i < len(b) && (b[i] == ',' || b[i] == ':' || b[i] <= ' ') {
		i++
	}
	return i
}

// stringEnd returns the offset past the string that opens at b[start].
func stringEnd(b []byte, start int) int {
	// Most strings are too short for a call of IndexByte to pay.
	i := start + 1
	for short := min(len(b), start+16); i < short && b[i] != '\\'; i++ {
		if b[i] == '"' {
			return i + 1
		}
	}
	for ; ; i++ {
		n := bytes.IndexByte(b[i:], '"')
		if n < 0 {
			return len(b)
		}
		i += n
		escaped := false
		for j := i - 1; b[j] == '\\'; j-- {
			escaped = !escaped
		}
		if !escaped {
			return i + 1
		}
	}
}

// End returns the offset past the value that starts at b[i].
func End(b []byte, i int) int {
	if i == len(b) {
		return i
	}
	switch b[i] {
	case '"':
		return stringEnd(b, i)
	case '[', '{':
		for depth := 0; i < len(b); i++ {
			switch b[i] {
			case '"':
				i = stringEnd(b, i) - 1
			case '[', '{':
				depth++
			case ']', '}':
				if depth--; depth == 0 {
					return i + 1
				}
			}
		}
		return len(b)
	}
	for i < len(b) && b[i] > ' ' && b[i] != ',' && b[i] != ']' && b[i] != '}' {
		i++
	}
	return i
}
