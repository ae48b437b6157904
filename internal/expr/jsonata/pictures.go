package jsonata

import (
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/blues/jsonata-go/jlib"
	"github.com/blues/jsonata-go/jlib/jxpath"
	"github.com/blues/jsonata-go/jtypes"
)

func init() {
	defineFresh("millis", "", func(e *evaluator, _ []value) value { return num(e.clock().UnixMilli()) })
	defineFresh("now", "s?s?", func(e *evaluator, args []value) value { return e.formatTime(e.clock(), args[0], args[1]) })
	define("fromMillis", "n-s?s?", func(e *evaluator, args []value) value {
		const latest = 8.64e15 // as far as JavaScript's dates go
		if math.Abs(float(args[0], 0)) > latest {
			throw("D3110: The time given to $fromMillis is out of range")
		}
		return e.formatTime(time.UnixMilli(int64(float(args[0], 0))), args[1], args[2])
	})
	define("toMillis", "s-s?", toMillis)
	define("formatNumber", "n-so?", formatNumber)
	define("formatInteger", "n-s", func(e *evaluator, args []value) value {
		return formatNumber(e, []value{num(math.Floor(float(args[0], 0))), digitPicture(args[1]), nil})
	})
	define("parseInteger", "s-s", func(_ *evaluator, args []value) value {
		digitPicture(args[1])
		n, err := strconv.ParseInt(strings.ReplaceAll(str(args[0]), ",", ""), 10, 64)
		if err != nil {
			throw("D3030: Unable to cast value to a number: %.200q", args[0])
		}
		return num(n)
	})
}

// Now reads env's clock if it has one, and the machine's if not.
func Now(env Env) time.Time {
	if clock, ok := env.(interface{ Now() time.Time }); ok {
		return clock.Now()
	}
	return time.Now()
}

// clock gives one time for the whole of an evaluation.
func (e *evaluator) clock() time.Time {
	if e.now.IsZero() {
		e.now = Now(e.data.Env)
	}
	return e.now
}

var hugeWidth = regexp.MustCompile(`\[[^\]]*,[^\]]*[0-9]\s*[0-9]\s*[0-9]`)

// picture bounds what the formatting library is given, since it cannot be stopped.
func (e *evaluator) picture(v value) string {
	const longest = 500
	if len(str(v)) > longest || hugeWidth.MatchString(str(v)) {
		throw("D3130: A picture may have at most %d characters, and widths up to 99", longest)
	}
	e.reserve(32 * len(str(v)))
	return str(v)
}

func digitPicture(v value) value {
	if str(v) == "" || strings.Trim(str(v), "#0,") != "" {
		throw("D3130: Only integer pictures made of 0, # and commas are supported, not %.200q", str(v))
	}
	return v
}

func (e *evaluator) formatTime(t time.Time, picture, zone value) value {
	t = t.UTC()
	if zone != nil {
		offset, err := strconv.Atoi(str(zone))
		if err != nil || offset < -2400 || offset > 2400 {
			throw("D3110: A time zone is written like +0530, not %.200q", zone)
		}
		t = t.In(time.FixedZone("", offset/100*3600+offset%100*60))
	}
	if picture == nil {
		return t.Format("2006-01-02T15:04:05.000Z07:00")
	}
	text, err := jxpath.FormatTime(t, e.picture(picture))
	if err != nil {
		throw("D3132: The picture is not valid or not supported: %v", err)
	}
	return text
}

var isoLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", time.DateOnly, "2006-01", "2006",
}

func toMillis(e *evaluator, args []value) value {
	if args[1] != nil {
		millis, err := jlib.ToMillis(str(args[0]), jtypes.NewOptionalString(e.picture(args[1])), jtypes.OptionalString{})
		if err != nil {
			return nil
		}
		return num(millis)
	}
	for _, layout := range isoLayouts {
		if t, err := time.Parse(layout, str(args[0])); err == nil {
			return num(t.UnixMilli())
		}
	}
	throw("D3110: The argument of the toMillis function must be an ISO 8601 formatted timestamp. Given %.200q", args[0])
	return nil
}

func formatNumber(e *evaluator, args []value) value {
	var options jtypes.OptionalValue
	if o, ok := args[2].(*object); ok {
		symbols := map[string]string{}
		for i, name := range e.open(o).names {
			symbols[name] = e.picture(o.values[i])
		}
		options = jtypes.NewOptionalValue(reflect.ValueOf(symbols))
	}
	text, err := jlib.FormatNumber(finite(float(args[0], 0)).(number).f, e.picture(args[1]), options)
	if err != nil {
		throw("D3080: The picture is not valid: %v", err)
	}
	return text
}
