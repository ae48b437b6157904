package itemreader

import (
	"bytes"
	"errors"
	"fmt"
)

// A rowReader splits CSV text into rows of cells. encoding/csv will not do: it
// turns a quoted CRLF into LF, knows no CR endings or backslashes, and accepts
// a bare quote only by accepting an unclosed one too.
type rowReader struct {
	lines     *lineReader
	delimiter byte
	aws       bool // backslashes escape, and doubled quotes count outside quotes too
	spaces    int  // up to this many after the delimiter are part of the separator

	line int64  // where the row begins
	text []byte // its cells, end to end
	ends []int  // where each cell ends in text

	rest, ending []byte // what is left of the line being split
}

func (c *rowReader) cell(i int) []byte {
	if i == 0 {
		return c.text[:c.ends[0]]
	}
	return c.text[c.ends[i-1]:c.ends[i]]
}

// next reads a row, passing over lines with nothing on them. At the end it returns io.EOF itself.
func (c *rowReader) next() (err error) {
	for c.rest = nil; len(c.rest) == 0; {
		if c.rest, c.ending, err = c.lines.next(); err != nil {
			return err
		}
	}
	c.line, c.text, c.ends = c.lines.number, c.text[:0], c.ends[:0]
	for {
		switch {
		case c.aws:
			err = c.awsCell()
		case len(c.rest) > 0 && c.rest[0] == '"':
			err = c.quotedCell()
		default:
			c.plainCell()
		}
		if err != nil {
			return err
		}
		if c.ends = append(c.ends, len(c.text)); len(c.ends) > maxColumns {
			return atLine(c.line, fmt.Errorf("the row has more than %d cells; check %s", maxColumns, label("CSVDelimiter")))
		}
		if len(c.rest) == 0 {
			return nil
		}
		c.rest = c.rest[1:]
		for n := c.spaces; n > 0 && len(c.rest) > 0 && c.rest[0] == ' '; n-- {
			c.rest = c.rest[1:]
		}
	}
}

// nextFilled reads the next row that has any text.
func (c *rowReader) nextFilled() error {
	for {
		if err := c.next(); err != nil || !isBlank(c.text) {
			return err
		}
	}
}

func (c *rowReader) take(n int) {
	c.text, c.rest = append(c.text, c.rest[:n]...), c.rest[n:]
}

func (c *rowReader) atCellEnd() bool { return len(c.rest) == 0 || c.rest[0] == c.delimiter }

func (c *rowReader) plainCell() { c.take(seek(c.rest, 0, c.delimiter)) }

func (c *rowReader) quotedCell() error {
	opened, start, whole := c.lines.number, len(c.text), c.rest
	c.rest = c.rest[1:]
	for {
		if c.take(seek(c.rest, 0, '"')); len(c.rest) == 0 {
			if err := c.continueQuote(opened); err != nil {
				return err
			}
			continue
		}
		c.rest = c.rest[1:]
		switch {
		case c.atCellEnd():
			return nil
		case c.rest[0] == '"':
			c.take(1)
		case c.lines.number != opened:
			return unclosedQuote(opened, fmt.Sprintf("before the next quote, on line %d", c.lines.number))
		case c.delimiter == '\t' && bytes.IndexByte(c.text[start:], '\t') < 0:
			// Most programs write tab-separated text with no quoting at all.
			c.text, c.rest = c.text[:start], whole
			c.plainCell()
			return nil
		default:
			return atLine(opened, fmt.Errorf(`text follows the closing quote of the cell at %s; write a quote inside quotes as "", `+
				`or if the file escapes with backslashes, set CSVDialect to AWS`, excerpt(whole)))
		}
	}
}

func (c *rowReader) awsCell() error {
	opened, quoted := c.lines.number, false
	// A cell that begins ""x begins with a doubled quote; in "" and """x the first quote opens it.
	doubled := len(c.rest) > 2 && c.rest[1] == '"' && c.rest[2] != '"' && c.rest[2] != c.delimiter
	if len(c.rest) > 0 && c.rest[0] == '"' && !doubled {
		quoted, c.rest = true, c.rest[1:]
	}
	for quoted || !c.atCellEnd() {
		if len(c.rest) == 0 {
			if err := c.continueQuote(opened); err != nil {
				return err
			}
			continue
		}
		switch char := c.rest[0]; {
		case char == '\\', char == '"' && len(c.rest) > 1 && c.rest[1] == '"':
			c.rest = c.rest[1:]
			c.take(min(1, len(c.rest)))
		case char == '"' && quoted:
			quoted, c.rest = false, c.rest[1:]
		default:
			c.take(1)
		}
	}
	return nil
}

// continueQuote moves to the next line, keeping the line break as it is written.
func (c *rowReader) continueQuote(opened int64) (err error) {
	if c.text = append(c.text, c.ending...); len(c.text) > c.lines.limit {
		return unclosedQuote(opened, "within the item limit of "+size(int64(c.lines.limit)))
	}
	if c.rest, c.ending, err = c.lines.next(); atEnd(err) {
		return unclosedQuote(opened, "before the end of the file")
	}
	return err
}

func unclosedQuote(line int64, where string) error {
	return atLine(line, errors.New("a quote opens here and is not closed "+where+
		`; close it, and write a quote inside quotes as ""`))
}
