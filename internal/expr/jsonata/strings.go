package jsonata

import (
	"encoding/base64"
	"math"
	"net/url" //nolint:depguard // only its unescaping is used, which does no I/O
	"strings"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/maprun/maprun/internal/expr/primitive"
	"github.com/maprun/maprun/internal/rawjson"
)

const (
	urlUnreserved = "-_.!~*'()"
	urlReserved   = ";/?:@&=+$,#"
)

func init() {
	define("string", "x-b?", func(e *evaluator, args []value) value { return e.text(args[0], args[1] == true) }).arity = 1
	define("length", "s-", func(_ *evaluator, args []value) value { return num(utf8.RuneCountInString(str(args[0]))) })
	define("substring", "s-nn?", substring)
	define("substringBefore", "s-s", func(_ *evaluator, args []value) value {
		before, _, found := strings.Cut(str(args[0]), str(args[1]))
		if !found || args[1] == nil {
			return args[0]
		}
		return before
	})
	define("substringAfter", "s-s", func(_ *evaluator, args []value) value {
		if _, after, found := strings.Cut(str(args[0]), str(args[1])); found {
			return after
		}
		return args[0]
	})
	define("pad", "s-ns?", pad)
	define("join", "a<s>s?", func(e *evaluator, args []value) value {
		var out strings.Builder
		for i, item := range e.items(args[0]) {
			if i > 0 {
				e.write(&out, str(args[1]))
			}
			e.write(&out, str(item))
		}
		return out.String()
	})
	defineText("uppercase", func(s string) string { return cases.Upper(language.Und).String(s) })
	defineText("lowercase", func(s string) string { return cases.Lower(language.Und).String(s) })
	defineText("trim", func(s string) string {
		return strings.Join(strings.FieldsFunc(s, func(r rune) bool { return strings.ContainsRune(" \t\n\r", r) }), " ")
	})
	defineText("base64encode", func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) })
	defineText("base64decode", func(s string) string {
		text, err := primitive.DecodeBase64(s)
		if err != nil {
			throw("D3137: The argument of $base64decode is not Base64 text")
		}
		return text
	})
	defineText("encodeUrlComponent", func(s string) string { return escapeURL(s, urlUnreserved) })
	defineText("encodeUrl", func(s string) string { return escapeURL(s, urlUnreserved+urlReserved) })
	defineText("decodeUrlComponent", unescapeURL)
	defineText("decodeUrl", func(s string) string { return unescapeURL(keepReserved.Replace(s)) })

	define("hash", "s-s", func(_ *evaluator, args []value) value {
		sum, ok := primitive.Digest([]byte(str(args[0])), str(args[1]))
		if !ok {
			throw("D3137: The algorithm of $hash must be %s", primitive.Algorithms)
		}
		return sum
	})
	define("parse", "s-", func(e *evaluator, args []value) value {
		e.reserve(8 * len(str(args[0]))) // for the values it may open into
		json, err := rawjson.Compact([]byte(str(args[0])))
		if err != nil {
			throw("D3137: The argument of $parse is not JSON text: %v", err)
		}
		return decode(json)
	})
	defineFresh("uuid", "", func(e *evaluator, _ []value) value { return primitive.UUID(e.data.Env.Random) })
}

// defineText adds a function from a string to one that is at most a few times longer.
func defineText(name string, convert func(string) string) {
	define(name, "s-", func(e *evaluator, args []value) value {
		e.reserve(3 * len(str(args[0])))
		return convert(str(args[0]))
	})
}

// skip returns s without its first n characters.
func skip(s string, n float64) string {
	for i := range s {
		if n--; n < 0 {
			return s[i:]
		}
	}
	return ""
}

func substring(_ *evaluator, args []value) value {
	s, start := str(args[0]), math.Trunc(float(args[1], 0))
	if start < 0 {
		start += float64(utf8.RuneCountInString(s))
	}
	s = skip(s, start)
	return s[:len(s)-len(skip(s, float(args[2], math.Inf(1))))]
}

func pad(e *evaluator, args []value) value {
	s, width, fill := str(args[0]), float(args[1], 0), str(args[2])
	if fill == "" {
		fill = " "
	}
	missing := int(min(math.Abs(width), maxMemory)) - utf8.RuneCountInString(s)
	if missing <= 0 {
		return s
	}
	times := missing/utf8.RuneCountInString(fill) + 1
	e.reserve(len(s) + 2*times*len(fill))
	fill = strings.Repeat(fill, times)
	fill = fill[:len(fill)-len(skip(fill, float64(missing)))]
	if width < 0 {
		return fill + s
	}
	return s + fill
}

// escapeURL is JavaScript's escaping, which spares other characters than Go's does.
func escapeURL(s, spared string) string {
	const hex = "0123456789ABCDEF"
	out := make([]byte, 0, len(s))
	for _, c := range []byte(s) {
		if 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || strings.IndexByte(spared, c) >= 0 {
			out = append(out, c)
		} else {
			out = append(out, '%', hex[c>>4], hex[c&15])
		}
	}
	return string(out)
}

func unescapeURL(s string) string {
	text, err := url.PathUnescape(s)
	if err != nil || !utf8.ValidString(text) {
		throw("D3140: Malformed URL")
	}
	return text
}

// keepReserved escapes once more what $decodeUrl must leave escaped.
var keepReserved = func() *strings.Replacer {
	var pairs []string
	for _, c := range urlReserved {
		upper := escapeURL(string(c), "")
		for _, escape := range []string{upper, strings.ToLower(upper)} {
			pairs = append(pairs, escape, "%25"+escape[1:])
		}
	}
	return strings.NewReplacer(pairs...)
}()
