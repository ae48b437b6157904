package blob

import (
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// worthSplitting is the fewest pages that a gap must seem to hold. Where two
	// stretches meet, about half a page is fetched twice.
	worthSplitting = 6
	// A guess goes at most reach pages, or foldersAhead folders, past what is known.
	// What it found from further off would be held for too long. So a scan also
	// gains at most reach pages with each round trip.
	reach        = 48
	foldersAhead = 8
	// precision is how many characters of a key count, past those that a page's keys share.
	precision = 3
)

// A gap is the keys between a page and a limit, which have not been listed yet.
type gap struct {
	page  []Info // nil once it has been guessed from
	limit string // empty for none
	after string // the guess that led to the page, if one did
}

// guess returns a key that should split the gap. It reads keys as
// numbers, and takes the distance that the page covers for that of any page.
func (g *gap) guess(prefix string) (string, bool) {
	if len(g.page) < 2 {
		return "", false
	}
	name := func(key string) string { return strings.TrimPrefix(key, prefix) }
	first, last := name(g.page[0].Key), name(g.page[len(g.page)-1].Key)
	digits := make(numerals, sharedRunes(first, last)+precision)
	for _, o := range g.page {
		digits.learn(name(o.Key))
	}
	digits.learn(name(g.after))
	digits.widen()
	digits.learn(name(g.limit))

	from, to := digits.number(last), digits.count()
	if g.limit != "" {
		to = digits.number(name(g.limit))
	}
	perPage := new(big.Int).Sub(from, digits.number(first))
	if perPage.Sign() <= 0 {
		return "", false
	}
	width := new(big.Int).Sub(to, from)
	pages := new(big.Int).Quo(width, perPage)
	if pages.Cmp(big.NewInt(worthSplitting)) < 0 {
		return "", false
	}
	step := perPage.Mul(perPage, big.NewInt(reach))
	if g.after != "" {
		// A guess that fell far short of the next key shows how far apart the folders are.
		leap := new(big.Int).Sub(digits.number(first), digits.number(name(g.after)))
		if leap.Mul(leap, big.NewInt(foldersAhead)).Cmp(step) > 0 {
			step = leap
		}
	}
	if half := width.Rsh(width, 1); half.Cmp(step) < 0 {
		step = half
	}
	guess := prefix + digits.text(from.Add(from, step))
	return guess, utf8.ValidString(guess) && guess > prefix+last && (g.limit == "" || guess < g.limit)
}

func sharedRunes(a, b string) int {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return utf8.RuneCountInString(a[:n])
}

// numerals are, for each place in a name, the characters that may stand there, in order.
type numerals [][]rune

func (n numerals) learn(name string) {
	place := 0
	for _, r := range name {
		if place == len(n) {
			return
		}
		if _, known := slices.BinarySearch(n[place], r); !known {
			low, high := kindred(r)
			for r := low; r <= high; r++ {
				n[place] = append(n[place], r)
			}
			slices.Sort(n[place])
			n[place] = slices.Compact(n[place])
		}
		place++
	}
}

// widen lets a place in which the page's keys happen to agree hold whatever the
// last place does, if that is of their kind: a digit may be hexadecimal.
func (n numerals) widen() {
	last := n[len(n)-precision+1]
	for place, choices := range n[:len(n)-precision+1] {
		if len(choices) > 0 && slices.Contains(last, choices[0]) {
			n[place] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(choices, last))))
		}
	}
}

// kindred returns the characters that are likely wherever r is found.
func kindred(r rune) (low, high rune) {
	for _, kind := range [][2]rune{{'0', '9'}, {'a', 'f'}, {'a', 'z'}, {'A', 'F'}, {'A', 'Z'}} {
		if kind[0] <= r && r <= kind[1] {
			return kind[0], kind[1]
		}
	}
	if r > 0xff && r < 0xff00 {
		return r &^ 0x7f, r | 0x7f
	}
	return r, r
}

// count returns how many numbers there are.
func (n numerals) count() *big.Int {
	count := big.NewInt(1)
	for _, choices := range n {
		count.Mul(count, radix(choices))
	}
	return count
}

func (n numerals) number(name string) *big.Int {
	runes := []rune(name)
	number := new(big.Int)
	for place, choices := range n {
		number.Mul(number, radix(choices))
		if place < len(runes) {
			digit, _ := slices.BinarySearch(choices, runes[place])
			number.Add(number, big.NewInt(int64(digit)))
		}
	}
	return number
}

// text is the reverse of number, which it uses up.
func (n numerals) text(number *big.Int) string {
	var runes []rune
	var digit big.Int
	for _, choices := range slices.Backward(n) {
		number.QuoRem(number, radix(choices), &digit)
		if len(choices) > 0 {
			runes = append(runes, choices[digit.Int64()])
		}
	}
	slices.Reverse(runes)
	return string(runes)
}

func radix(choices []rune) *big.Int { return big.NewInt(int64(max(len(choices), 1))) }
