package task

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/maprun/maprun/internal/config"
	"github.com/maprun/maprun/internal/rawjson"
)

// An argument is text[0], fields[0], text[1], fields[1] and so on, ending in text.
type argument struct {
	text   []string
	fields []string
}

const (
	escapedBraces = "{{{{"
	bracesAdvice  = "for a literal {{, write " + escapedBraces
)

var placeholder = regexp.MustCompile(`\{\{\{\{|\{\{[^{}]+\}\}`)

func parseArguments(command []string) []argument {
	args := make([]argument, len(command))
	for i, s := range command {
		var text string
		var at int
		for _, span := range placeholder.FindAllStringIndex(s, -1) {
			text += s[at:span[0]]
			at = span[1]
			if match := s[span[0]:at]; match == escapedBraces {
				text += "{{"
			} else {
				args[i].text, text = append(args[i].text, text), ""
				args[i].fields = append(args[i].fields, match[2:len(match)-2])
			}
		}
		args[i].text = append(args[i].text, text+s[at:])
	}
	return args
}

// CheckCommand refuses a function that cannot work, or whose placeholders would
// let an item choose what runs. batch says that items come in batches.
func CheckCommand(f config.Function, batch bool) error {
	if err := f.Validate(); err != nil || !f.Placeholders {
		return err
	}
	args := parseArguments(f.Command)
	first := slices.IndexFunc(args, func(a argument) bool { return len(a.fields) > 0 })
	if first < 0 {
		return nil
	}
	found := "{{" + args[first].fields[0] + "}}"
	switch {
	case first == 0:
		return fmt.Errorf("%s is in the program's name, so an item could run anything; "+
			"name a program and pass the field to it, as in: ./run.sh %s", found, found)
	case batch:
		return fmt.Errorf("%s cannot be used with --batch, since a batch holds many items; "+
			`read {"Items": [...]} from standard input, or drop --batch`, found)
	case f.Mode != "" && f.Mode != config.ModeOnce:
		return fmt.Errorf("%s needs --mode once: in mode %s one process serves many items, and is sent each in turn (%s)",
			found, f.Mode, bracesAdvice)
	}
	return checkScripts(f.Command, args)
}

// CheckItem refuses a placeholder that the first item has no field for, taking
// it for a typo.
func CheckItem(f config.Function, firstItem []byte) error {
	if !f.Placeholders {
		return nil
	}
	item, err := rawjson.Compact(firstItem)
	if err != nil {
		return fmt.Errorf("the first item: %w", err)
	}
	for _, arg := range parseArguments(f.Command) {
		for _, field := range arg.fields {
			if lookUp(item, field) == nil {
				return fmt.Errorf("the first item has no field for {{%s}}: %s (%s)", field, describe(item), bracesAdvice)
			}
		}
	}
	return nil
}

func describe(item []byte) string {
	var names []string
	for name := range rawjson.Members(item) {
		names = append(names, name)
	}
	if len(names) == 0 {
		return "it has no fields; {{.}} stands for the whole item"
	}
	return "its fields are " + clip(strings.Join(names, ", "), 300)
}

// lookUp finds a field by its exact name, since a CSV header may hold dots and
// spaces, or else as a path of names with dots between.
func lookUp(item []byte, field string) []byte {
	path := strings.TrimSpace(field)
	if path == "." {
		return item
	}
	for _, name := range []string{field, path} {
		if value := rawjson.Member(item, name); value != nil {
			return value
		}
	}
	for name := range strings.SplitSeq(strings.TrimPrefix(path, "."), ".") {
		if item = rawjson.Member(item, name); item == nil {
			break
		}
	}
	return item
}

// fill returns the command line for an item.
func fill(args []argument, item []byte) ([]string, error) {
	filled := make([]string, len(args))
	optionsEnded := false
	for i, arg := range args {
		s := arg.text[0]
		for j, field := range arg.fields {
			value := lookUp(item, field)
			if value == nil {
				return nil, fmt.Errorf("the item has no field for {{%s}}: %s", field, describe(item))
			}
			text, isString := rawjson.String(value)
			if !isString {
				text = string(value)
			}
			s += text + arg.text[j+1]
		}
		switch {
		case len(arg.fields) == 0:
			optionsEnded = optionsEnded || s == "--"
		case strings.Contains(s, "\x00"):
			return nil, errors.New("the item's text holds a NUL character, which an argument cannot; read it from standard input")
		case arg.text[0] == "" && strings.HasPrefix(s, "-") && !optionsEnded:
			return nil, fmt.Errorf("{{%[1]s}} makes the argument %[2]q, which would be read as an option; "+
				"put -- before it, or write ./{{%[1]s}} or --name={{%[1]s}}", arg.fields[0], clip(s, 100))
		}
		filled[i] = s
	}
	return filled, nil
}
