package primitive

import (
	"errors"
	"regexp"
	"regexp/syntax"
)

// A Regex is a checked regular expression. Counted repeats let a few characters
// compile to a large program, so such a program is built at each use and not
// kept: a definition then takes memory in proportion to its length.
type Regex struct {
	Size   int // roughly, the instructions in its program
	source string
	kept   *regexp.Regexp
}

var lookaround = regexp.MustCompile(`\(\?<?[=!]|\\[1-9k]`)

// ParseRegex checks a pattern in Go's syntax.
func ParseRegex(source string) (*Regex, error) {
	const maxSize, maxGroups = 10000, 100
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil && lookaround.MatchString(source) {
		return nil, errors.New("lookahead, lookbehind and backreferences are not supported in regular expressions")
	} else if err != nil {
		return nil, err
	}
	r := &Regex{Size: programSize(tree), source: source}
	if r.Size > maxSize || tree.MaxCap() > maxGroups {
		return nil, errors.New("the regular expression is too large")
	}
	if r.Size <= 4*len(source) {
		r.kept = r.Compiled()
	}
	return r, nil
}

// Compiled returns the program.
func (r *Regex) Compiled() *regexp.Regexp {
	if r.kept != nil {
		return r.kept
	}
	return regexp.MustCompile(r.source) // it parsed, and only parsing can fail
}

func programSize(tree *syntax.Regexp) int {
	size := 1 + len(tree.Rune)
	if tree.Op == syntax.OpCharClass {
		size = 1 + len(tree.Rune)/16
	}
	for _, sub := range tree.Sub {
		size += programSize(sub)
	}
	return size * max(1, tree.Min, tree.Max)
}
