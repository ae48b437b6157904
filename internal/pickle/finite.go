package pickle

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/maprun/maprun/internal/rawjson"
)

// Until its place is known, a float that JSON lacks stands in the text as one of these letters.
var notFiniteNames = [256]string{'N': "nan", 'P': "inf", 'M': "-inf"}

func (d *Decoder) appendFloat(text []byte, f float64) []byte {
	var letter byte
	switch {
	case math.IsNaN(f):
		letter = 'N'
	case math.IsInf(f, 1):
		letter = 'P'
	case math.IsInf(f, -1):
		letter = 'M'
	default:
		return appendFloat(text, f)
	}
	d.notFinite = true
	return append(text, letter)
}

func orName(value []byte) string { return cmp.Or(notFiniteNames[value[0]], string(value)) }

// findNotFinite returns the error for the first such float in a value, which lies at path, or nil.
func findNotFinite(value []byte, path string) error {
	if name := notFiniteNames[value[0]]; name != "" && path == "" {
		return NotJSON("float " + name)
	} else if name != "" {
		return NotJSON("float " + name + " at " + path)
	}
	for key, member := range rawjson.Members(value) {
		if err := findNotFinite(member, path+subscript(key)); err != nil {
			return err
		}
	}
	i := 0
	for element := range rawjson.Elements(value) {
		if err := findNotFinite(element, fmt.Sprintf("%s[%d]", path, i)); err != nil {
			return err
		}
		i++
	}
	return nil
}

// subscript writes a key as a Python programmer would.
func subscript(key string) string {
	if quoted := strconv.Quote(key); quoted[1:len(quoted)-1] != key || strings.Contains(key, "'") {
		return "[" + quoted + "]"
	}
	return "['" + key + "']"
}
