package jsonata

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/maprun/maprun/internal/expr/primitive"
)

func init() {
	define("number", "(nsb)-", toNumber)
	for name, f := range map[string]func(float64) float64{"abs": math.Abs, "floor": math.Floor, "ceil": math.Ceil, "sqrt": math.Sqrt} {
		define(name, "n-", func(_ *evaluator, args []value) value { return finite(f(float(args[0], 0))) })
	}
	define("round", "n-n?", func(_ *evaluator, args []value) value {
		places := int(max(-400, min(400, float(args[1], 0))))
		f := float(args[0], 0)
		if scaled := shift(f, places); !math.IsInf(scaled, 0) {
			f = shift(math.RoundToEven(scaled), -places)
		}
		return finite(f)
	})
	define("power", "n-n", func(_ *evaluator, args []value) value {
		return finite(math.Pow(float(args[0], 0), float(args[1], math.NaN())))
	})
	define("formatBase", "n-n?", func(_ *evaluator, args []value) value {
		n, radix := math.RoundToEven(float(args[0], 0)), math.RoundToEven(float(args[1], 10))
		if radix < 2 || radix > 36 || math.Abs(n) >= 1<<63 {
			throw("D3100: $formatBase needs a 64-bit number and a radix from 2 to 36")
		}
		return strconv.FormatInt(int64(n), int(radix))
	})
	define("sum", "a<n>", func(e *evaluator, args []value) value { return finite(sum(e.items(args[0]))) })
	define("average", "a<n>", func(e *evaluator, args []value) value {
		if items := e.items(args[0]); len(items) > 0 {
			return finite(sum(items) / float64(len(items)))
		}
		return nil
	})
	for name, sign := range map[string]float64{"max": 1, "min": -1} {
		define(name, "a<n>", func(e *evaluator, args []value) (best value) {
			for _, item := range e.items(args[0]) {
				if best == nil || sign*float(item, 0) > sign*float(best, 0) {
					best = item
				}
			}
			return best
		})
	}
	define("range", "nnn?", func(e *evaluator, args []value) value {
		step := math.Floor(float(args[2], 1))
		if args[1] == nil || step == 0 {
			return nil
		}
		return e.count(math.Floor(float(args[0], 0)), math.Floor(float(args[1], 0)), step)
	})
	defineFresh("random", "n?", func(e *evaluator, args []value) value {
		if seed, ok := args[0].(number); ok {
			return num(primitive.Seeded(math.Float64bits(math.Floor(seed.f))).Float64())
		}
		return num(primitive.Seeded(e.data.Env.Random()).Float64())
	})
}

var (
	decimalText = regexp.MustCompile(`^-?[0-9]+(\.[0-9]+)?([Ee][-+]?[0-9]+)?$`)
	radixText   = regexp.MustCompile(`^0([xX][0-9a-fA-F]+|[oO][0-7]+|[bB][01]+)$`)
)

func toNumber(_ *evaluator, args []value) value {
	switch v := args[0].(type) {
	case bool:
		if v {
			return num(1)
		}
		return num(0)
	case string:
		if f, err := strconv.ParseFloat(v, 64); err == nil && decimalText.MatchString(v) {
			if n := (number{f, v}); n.long() && strings.TrimPrefix(v, "-")[0] != '0' {
				return n
			}
			return num(f)
		}
		if n, err := strconv.ParseInt(v, 0, 64); err == nil && radixText.MatchString(v) {
			return num(n)
		}
		throw("D3030: Unable to cast value to a number: %.200q", v)
	}
	return args[0]
}

// shift moves the decimal point, which multiplying by ten would not do exactly.
func shift(f float64, places int) float64 {
	mantissa, exponent, _ := strings.Cut(strconv.FormatFloat(f, 'e', -1, 64), "e")
	n, _ := strconv.Atoi(exponent)
	f, _ = strconv.ParseFloat(mantissa+"e"+strconv.Itoa(n+places), 64)
	return f
}

func sum(numbers []value) float64 {
	total := 0.0
	for _, n := range numbers {
		total += float(n, 0)
	}
	return total
}
