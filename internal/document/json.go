package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

var errTooDeep = fmt.Errorf("values nest more than %d deep; flatten the structure", MaxDepth)

type jsonReader struct {
	*jsontext.Decoder
	*cursor
}

func fromJSON(text []byte, index *Index) ([]byte, *Error) {
	r := jsonReader{jsontext.NewDecoder(bytes.NewBuffer(text)), newCursor(text)}
	err := r.value(index)
	if err == nil && r.next() < len(text) {
		return nil, &Error{Position: r.at(r.next()), Message: "not valid JSON: more text follows the value; put several values in an array"}
	}
	out := jsontext.Value(text)
	if err == nil {
		err = out.Compact()
	}
	if err != nil {
		return nil, r.explain(err)
	}
	return out, nil
}

// next returns the offset of the next token.
func (r jsonReader) next() int {
	skip := " \t\r\n"
	if r.StackDepth() > 0 {
		skip += ","
	}
	return len(r.text) - len(bytes.TrimLeft(r.text[r.InputOffset():], skip))
}

func (r jsonReader) value(index *Index) error {
	token, err := r.ReadToken()
	if err != nil {
		return err
	}
	kind := token.Kind()
	if kind != '{' && kind != '[' {
		return nil
	}
	if r.StackDepth() > MaxDepth {
		return errTooDeep
	}
	for i := 0; r.PeekKind() != '}' && r.PeekKind() != ']'; i++ {
		var child *Index
		start := r.next()
		if kind == '{' {
			if token, err = r.ReadToken(); err != nil {
				return err
			}
		}
		if index != nil && kind == '{' {
			child = index.add(token.String(), r.at(start))
		} else if index != nil {
			child = index.add(strconv.Itoa(i), r.at(start))
		}
		if err := r.value(child); err != nil {
			return err
		}
	}
	_, err = r.ReadToken()
	return err
}

func (r jsonReader) explain(err error) *Error {
	offset, message := int(r.InputOffset()), err.Error()
	var syntax *jsontext.SyntacticError
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		offset, message = len(r.text), "not valid JSON: the text ends too early; look for an unclosed quote or bracket"
	case errors.Is(err, io.EOF):
		message = "not valid JSON: the text is empty"
	case errors.As(err, &syntax):
		offset, message = int(syntax.ByteOffset), "not valid JSON: "+syntax.Err.Error()
		message += advice(r.text[min(offset, len(r.text)):])
		if errors.Is(err, jsontext.ErrDuplicateName) {
			message = duplicate(syntax.JSONPointer.LastToken())
		}
	}
	return &Error{Position: r.at(offset), Message: message}
}

// advice names the usual slip, given the text from a syntax error on.
func advice(rest []byte) string {
	switch {
	case bytes.HasPrefix(rest, []byte(",")):
		return "; remove this comma"
	case bytes.HasPrefix(rest, []byte("//")), bytes.HasPrefix(rest, []byte("/*")):
		return "; JSON has no comments, so remove this one"
	}
	return ""
}

func duplicate(key string) string {
	return fmt.Sprintf("duplicate key %q; remove or rename one of the two", key)
}
