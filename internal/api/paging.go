package api

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/maprun/maprun/parent"
)

const tokenLife = 24 * time.Hour

// paging is the part that all listing requests share.
//
// A token holds a place, the time, and a checksum that ties them to one query. It
// grants nothing, since the engine checks permissions for every page.
type paging struct {
	MaxResults int    `json:"maxResults"`
	NextToken  string `json:"nextToken"`
}

func (p paging) check(c *checker) {
	within(c, "maxResults", p.MaxResults, 1000)
	c.atMost("nextToken", p.NextToken, 3096)
}

func (p paging) limit() int { return cmp.Or(p.MaxResults, 100) }

// tokenFor returns the token of a place in a query's results, and none for the empty place.
func tokenFor(query, place string) string {
	if place == "" {
		return ""
	}
	return spellToken(query, place, time.Now().Unix())
}

func spellToken(query, place string, issued int64) string {
	text := fmt.Sprint(issued, " ", place)
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%08x %s", crc32.ChecksumIEEE([]byte(query+" "+text)), text))
}

// place undoes tokenFor.
func (p paging) place(query string) (string, error) {
	if p.NextToken == "" {
		return "", nil
	}
	text, _ := base64.RawURLEncoding.DecodeString(p.NextToken)
	if parts := strings.SplitN(string(text), " ", 3); len(parts) == 3 {
		issued, _ := strconv.ParseInt(parts[1], 10, 64)
		if spellToken(query, parts[2], issued) == p.NextToken && time.Since(time.Unix(issued, 0)) < tokenLife {
			return parts[2], nil
		}
	}
	return "", refuse(parent.CodeInvalidToken, "Invalid Token: 'nextToken is from another request, or more than 24 hours old; list again without it'")
}

// tokenAt and position are tokenFor and place where places are numbers, and zero is none.
func tokenAt(query string, position int64) string {
	if position == 0 {
		return ""
	}
	return tokenFor(query, strconv.FormatInt(position, 10))
}

func (p paging) position(query string) (int64, error) {
	place, err := p.place(query)
	position, _ := strconv.ParseUint(place, 10, 63)
	return int64(position), err
}

// pageOf sorts a whole listing by key and cuts one page from it. The place is a
// key, so entries that come or go between pages shift no others.
func pageOf[T any](all []T, p paging, query string, key func(T) string) (page []T, token string, err error) {
	from, err := p.place(query)
	if err != nil {
		return nil, "", err
	}
	page = slices.DeleteFunc(all, func(entry T) bool { return key(entry) < from })
	slices.SortFunc(page, func(a, b T) int { return strings.Compare(key(a), key(b)) })
	if n := p.limit(); len(page) > n {
		return page[:n], tokenFor(query, key(page[n])), nil
	}
	return page, "", nil
}
