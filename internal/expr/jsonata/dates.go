package jsonata

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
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
	define("toMillis", "s-s?", func(e *evaluator, args []value) value {
		if args[1] == nil {
			return parseISO(str(args[0]))
		}
		return e.parseTime(str(args[0]), e.markers(args[1]))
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

func parseISO(text string) value {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", time.DateOnly, "2006-01", "2006"} {
		if t, err := time.Parse(layout, text); err == nil {
			return num(t.UnixMilli())
		}
	}
	throw("D3110: The argument of the toMillis function must be an ISO 8601 formatted timestamp. Given %.200q", text)
	return nil
}

// A marker is one [...] of a date picture, or with no component the text between two.
type marker struct {
	component   byte
	text        string // the presentation, such as 01 or Nn
	modifier    string // o for an ordinal, t for Z in place of +00:00
	least, most int    // widths, or 0
}

var (
	picturePart   = regexp.MustCompile(`\[\[|\]\]|\[[^\]]*\]?|[^\[\]]+|\]`)
	markerSyntax  = regexp.MustCompile(`^\[([YMDdFWHhPmsfZz])(N|n|Nn|[#0-9]*[0-9]|[0-9]+:[0-9]+)?([ot]?)(?:,(\*|[0-9]{1,2})(?:-(\*|[0-9]{1,2}))?)?\]$`)
	presentations = map[byte]string{'F': "n", 'P': "n", 'm': "01", 's': "01", 'Z': "01:01", 'z': "01:01"}
)

func (e *evaluator) markers(picture value) []marker {
	var markers []marker
	for _, part := range picturePart.FindAllString(e.picture(picture), -1) {
		if part == "[[" || part == "]]" {
			markers = append(markers, marker{text: part[:1]})
			continue
		} else if part[0] != '[' {
			markers = append(markers, marker{text: part})
			continue
		}
		parts := markerSyntax.FindStringSubmatch(strings.Join(strings.Fields(part), ""))
		if parts == nil {
			throw("D3132: The date marker %s is not valid or not supported", part)
		}
		m := marker{component: part[strings.Index(part, parts[1])], modifier: parts[3]}
		m.text = cmp.Or(parts[2], presentations[m.component], "1")
		m.least, _ = strconv.Atoi(parts[4])
		m.most, _ = strconv.Atoi(parts[5])
		if m.named() && !strings.Contains("MFP", parts[1]) || m.component == 'P' && !m.named() {
			throw("D3133: The date marker %s is not valid or not supported", part)
		}
		markers = append(markers, m)
	}
	return markers
}

func (m marker) named() bool { return m.text[0] == 'N' || m.text[0] == 'n' }

func (m marker) digits() int { return max(m.least, len(strings.ReplaceAll(m.text, "#", ""))) }

func (m marker) name(name string) string {
	if m.most > 0 {
		name = name[:min(len(name), m.most)]
	}
	switch m.text {
	case "N":
		return strings.ToUpper(name)
	case "n":
		return strings.ToLower(name)
	}
	return name
}

// parseZone reads an offset such as +0530, -05:30 or +9.
func parseZone(text string) (*time.Location, bool) {
	hours, minutes, colon := strings.Cut(text, ":")
	n, err := strconv.Atoi(hours + minutes)
	if !colon && len(strings.TrimLeft(text, "+-")) <= 2 {
		n *= 100
	}
	return time.FixedZone("", n/100*3600+n%100*60), err == nil && -2400 <= n && n <= 2400
}

func (e *evaluator) formatTime(t time.Time, picture, zone value) value {
	location, ok := parseZone(cmp.Or(str(zone), "0"))
	if !ok {
		throw("D3110: A time zone is written like +0530, not %.200q", zone)
	}
	if t = t.In(location); picture == nil {
		return t.Format("2006-01-02T15:04:05.000Z07:00")
	}
	var out strings.Builder
	for _, m := range e.markers(picture) {
		e.write(&out, m.format(t))
	}
	return out.String()
}

func (m marker) format(t time.Time) string {
	switch {
	case m.component == 0:
		return m.text
	case m.component == 'P':
		return m.name(t.Format("pm"))
	case m.component == 'Z' || m.component == 'z':
		return m.formatZone(t)
	case m.named() && m.component == 'M':
		return m.name(t.Month().String())
	case m.named():
		return m.name(t.Weekday().String())
	}
	_, week := t.ISOWeek()
	n := map[byte]int{
		'Y': t.Year(), 'M': int(t.Month()), 'D': t.Day(), 'd': t.YearDay(), 'F': (int(t.Weekday())+6)%7 + 1, 'W': week,
		'H': t.Hour(), 'h': (t.Hour()+11)%12 + 1, 'm': t.Minute(), 's': t.Second(), 'f': t.Nanosecond() / 1e6,
	}[m.component]
	// A year is cut to its width, so [Y01] is its last two digits.
	if width := cmp.Or(m.most, m.least, len(m.text)); m.component == 'Y' && width > 1 && width < 9 {
		n %= int(math.Pow10(width))
	}
	text := fmt.Sprintf("%0*d", m.digits(), n)
	switch {
	case m.modifier != "o":
		return text
	case n%100/10 != 1 && n%10 >= 1 && n%10 <= 3:
		return text + []string{"st", "nd", "rd"}[n%10-1]
	}
	return text + "th"
}

func (m marker) formatZone(t time.Time) string {
	text := t.Format("-07:00")
	if text == "+00:00" && m.modifier == "t" {
		return "Z"
	}
	hours, _, colon := strings.Cut(m.text, ":")
	if len(hours) == 1 || len(hours) == 3 {
		text = text[:1] + strings.TrimPrefix(text[1:], "0")
	}
	if !colon && len(hours) <= 2 {
		text = strings.TrimSuffix(text, ":00")
	} else if !colon {
		text = strings.Replace(text, ":", "", 1)
	}
	if m.component == 'z' {
		return "GMT" + text
	}
	return text
}

// pattern matches what m formats. A number that another follows at once has a fixed width.
func (m marker) pattern(crowded bool) string {
	switch {
	case m.component == 0:
		return "(" + regexp.QuoteMeta(m.text) + ")"
	case m.component == 'W':
		throw("D3136: $toMillis does not support week numbers")
	case m.component == 'Z' || m.component == 'z':
		return `(?:GMT)?(Z|[-+][0-9]{1,4}(?::[0-9]{2})?)`
	case m.named():
		return "([a-z]+)"
	case m.modifier == "o":
		return "([0-9]{1,9})(?:st|nd|rd|th)"
	case crowded:
		return fmt.Sprintf("([0-9]{%d})", m.digits())
	}
	return "([0-9]{1,9})"
}

// parseTime returns undefined if text does not fit the picture.
func (e *evaluator) parseTime(text string, markers []marker) value {
	pattern := "(?i)^"
	for i, m := range markers {
		pattern += m.pattern(i+1 < len(markers) && markers[i+1].component != 0 && !markers[i+1].named() && markers[i+1].component|0x20 != 'z')
	}
	e.spend(len(pattern) * (8 + min(len(text), 1<<20)/8))
	re, err := regexp.Compile(pattern + "$")
	if err != nil || len(text) > 4*maxPicture {
		return nil
	}
	found := re.FindStringSubmatch(text)
	if found == nil {
		return nil
	}
	fields, zone := map[byte]int{}, time.UTC
	for i, m := range markers {
		part, ok := found[i+1], true
		switch {
		case m.component == 0 || m.component == 'F':
		case m.component|0x20 == 'z':
			zone, ok = parseZone(strings.Replace(strings.ToUpper(part), "Z", "0", 1))
		case m.component == 'f':
			fields['f'], _ = strconv.Atoi((part + "00")[:3])
		case m.named():
			fields[m.component], ok = m.lookup(part)
		default:
			fields[m.component], _ = strconv.Atoi(part)
		}
		if !ok {
			return nil
		}
	}
	return e.assemble(fields, zone)
}

// lookup returns the number of a named month, or the hours that am or pm adds.
func (m marker) lookup(name string) (int, bool) {
	if m.component == 'P' {
		n, ok := map[string]int{"am": 0, "pm": 12}[strings.ToLower(name)]
		return n, ok
	}
	for month := time.January; month <= time.December; month++ {
		if strings.EqualFold(name, m.name(month.String())) {
			return int(month), true
		}
	}
	return 0, false
}

// assemble takes the fields before those given from the clock, and starts those after them.
func (e *evaluator) assemble(fields map[byte]int, zone *time.Location) value {
	if hour, ok := fields['h']; ok {
		fields['H'] = hour%12 + fields['P']
	}
	if day, ok := fields['d']; ok {
		fields['M'], fields['D'] = 1, day
	}
	now := e.clock().UTC()
	parts := []int{now.Year(), int(now.Month()), now.Day(), now.Hour(), now.Minute(), now.Second(), 0}
	started, ended := false, false
	for i, component := range []byte("YMDHmsf") {
		n, given := fields[component]
		switch {
		case given && ended:
			throw("D3136: The picture given to $toMillis skips a part of the date or time")
		case given:
			parts[i], started = n, true
		case started && i < 3:
			parts[i], ended = 1, true
		case started:
			parts[i], ended = 0, true
		}
	}
	if !started {
		return nil
	}
	return num(time.Date(parts[0], time.Month(parts[1]), parts[2], parts[3], parts[4], parts[5], parts[6]*1e6, zone).UnixMilli())
}
