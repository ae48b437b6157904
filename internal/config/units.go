package config

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var quantity = regexp.MustCompile(`^\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*$`)

// scale reads a number followed by one of the units, in any letter case.
func scale(s string, units map[string]float64) (float64, bool) {
	match := quantity.FindStringSubmatch(strings.ToLower(s))
	if match == nil {
		return 0, false
	}
	n, err := strconv.ParseFloat(match[1], 64)
	unit, known := units[match[2]]
	return n * unit, known && err == nil && n*unit < math.MaxInt64
}

var timeUnits = map[string]float64{
	"ms": 1e6,
	"":   1e9, "s": 1e9, "sec": 1e9, "second": 1e9, "seconds": 1e9,
	"m": 60e9, "min": 60e9, "minute": 60e9, "minutes": 60e9,
	"h": 3600e9, "hour": 3600e9, "hours": 3600e9,
	"d": 86400e9, "day": 86400e9, "days": 86400e9,
}

// ParseDuration reads a length of time such as 30s, 1h30m or 14d. A bare number
// counts seconds.
func ParseDuration(s string) (time.Duration, error) {
	if n, ok := scale(s, timeUnits); ok {
		return time.Duration(n), nil
	}
	if d, err := time.ParseDuration(s); err == nil && d >= 0 {
		return d, nil
	}
	return 0, fmt.Errorf("%q is not a length of time; write it like 30s, 5m, 2h or 14d", s)
}

// ParseRate reads a rate such as 50/s, 100/m or 20/10s, and returns it per
// second. The empty string, no limit, gives zero.
func ParseRate(s string) (float64, error) {
	if s == "" {
		return 0, nil
	}
	count, period, _ := strings.Cut(s, "/")
	period = strings.TrimSpace(period)
	if period != "" && (period[0] < '0' || period[0] > '9') {
		period = "1" + period
	}
	n, ok := scale(count, map[string]float64{"": 1})
	d, err := ParseDuration(period)
	if !ok || err != nil || n == 0 || d == 0 {
		return 0, fmt.Errorf("%q is not a rate; write it like 50/s, 100/m or 1000/h", s)
	}
	return n / d.Seconds(), nil
}

var sizeUnits = map[string]float64{
	"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30,
}

func parseSize(s string) (int, error) {
	const most = 1 << 30
	n, ok := scale(s, sizeUnits)
	if !ok || n < 1 || n > most {
		return 0, fmt.Errorf("%q is not a size from 1 byte to 1GiB; write it like 256KiB or 16MiB", s)
	}
	return int(n), nil
}
