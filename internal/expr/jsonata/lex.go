package jsonata

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/maprun/maprun/internal/rawjson"
)

type tokenKind uint8

const (
	tokenEnd tokenKind = iota
	tokenOperator
	tokenName
	tokenVariable
	tokenLiteral
)

type token struct {
	kind    tokenKind
	text    string
	literal value
	start   int
}

const (
	spaces      = " \t\n\r\v"
	punctuation = ".[]{}(),@#;:?+-*/%|=<>^&!~"
)

var (
	pairs         = []string{"..", ":=", "!=", ">=", "<=", "**", "~>"}
	keywords      = map[string]value{"true": true, "false": false, "null": null{}}
	numberPattern = regexp.MustCompile(`^(0|[1-9][0-9]*)(\.[0-9]+)?([Ee][-+]?[0-9]+)?`)
)

// A lexer holds the token that the parser is looking at.
type lexer struct {
	source string
	pos    int // past the token
	token  token
}

func (l *lexer) fail(code, format string, args ...any) {
	throw("%s: %s at character %d", code, fmt.Sprintf(format, args...), utf8.RuneCountInString(l.source[:l.token.start])+1)
}

func (l *lexer) skipBlanks() {
	for {
		rest := strings.TrimLeft(l.source[l.pos:], spaces)
		l.pos = len(l.source) - len(rest)
		l.token = token{start: l.pos}
		if !strings.HasPrefix(rest, "/*") {
			return
		}
		end := strings.Index(rest[2:], "*/")
		if end < 0 {
			l.fail("S0106", "comment has no closing */")
		}
		l.pos += end + len("/**/")
	}
}

func (l *lexer) advance() {
	l.skipBlanks()
	rest := l.source[l.pos:]
	if rest == "" {
		return
	}
	t, size := &l.token, 1
	switch c := rest[0]; {
	case strings.IndexByte(punctuation, c) >= 0:
		for _, pair := range pairs {
			if strings.HasPrefix(rest, pair) {
				size = 2
			}
		}
		t.kind, t.text = tokenOperator, rest[:size]
	case c == '"' || c == '\'':
		t.kind = tokenLiteral
		t.literal, size = l.quoted(rest)
	case c == '`':
		name, _, closed := strings.Cut(rest[1:], "`")
		if !closed {
			l.fail("S0105", "name has no closing `")
		}
		t.kind, t.text, size = tokenName, name, len(name)+2
	case '0' <= c && c <= '9':
		digits := numberPattern.FindString(rest)
		f, err := strconv.ParseFloat(digits, 64)
		if err != nil {
			l.fail("S0102", "number out of range")
		}
		t.kind, t.literal, size = tokenLiteral, number{f, digits}, len(digits)
	default:
		if size = strings.IndexAny(rest, spaces+punctuation); size < 0 {
			size = len(rest)
		}
		l.word(rest[:size])
	}
	l.pos += size
}

func (l *lexer) word(word string) {
	t := &l.token
	switch {
	case word[0] == '$':
		t.kind, t.text = tokenVariable, word[1:]
	case word == "and" || word == "or" || word == "in":
		t.kind, t.text = tokenOperator, word
	case keywords[word] != nil:
		t.kind, t.literal = tokenLiteral, keywords[word]
	default:
		t.kind, t.text = tokenName, word
	}
}

// quoted reads a string, whose escapes are JSON's, and returns its length in the source.
func (l *lexer) quoted(rest string) (string, int) {
	json := []byte{'"'}
	for i := 1; i < len(rest); i++ {
		switch c := rest[i]; {
		case c == rest[0]:
			valid, err := rawjson.Compact(append(json, '"'))
			if err != nil {
				l.fail("S0103", "unsupported escape sequence in the string")
			}
			s, _ := rawjson.String(valid)
			return s, i + 1
		case c == '\\' && i+1 < len(rest):
			i++
			json = append(json, c, rest[i])
		case c == '"' || c < ' ':
			json = fmt.Appendf(json, `\u%04x`, c)
		default:
			json = append(json, c)
		}
	}
	l.fail("S0101", "string has no closing quote")
	return "", 0
}

// regex reads on from a / that stands where an operand should.
func (l *lexer) regex() *regex {
	depth := 0
	for i := l.pos; i < len(l.source); i++ {
		switch l.source[i] {
		case '\\':
			i++
		case '(', '[', '{':
			depth++
		case ')', ']', '}':
			depth--
		case '/':
			if depth > 0 {
				continue
			}
			end := len(l.source) - len(strings.TrimLeft(l.source[i+1:], "im"))
			re, err := compileRegex(l.source[l.pos:i], l.source[i+1:end])
			if err != nil {
				l.fail("S0301", "%v", err)
			}
			l.pos = end
			return re
		}
	}
	l.fail("S0302", "regular expression has no closing /")
	return nil
}
