// Package itemlist writes a Map Run's items as a file, so that the command line
// prints and the console downloads the same bytes. Memory does not grow with their number.
package itemlist

import (
	"errors"
	"io"
	"iter"

	"github.com/maprun/maprun/internal/rawjson"
	"github.com/maprun/maprun/parent"
	"github.com/maprun/maprun/resultwriter"
)

// Items is what Engine.Results returns.
type Items = iter.Seq2[*parent.Item, error]

// ErrMore says that a limit has left items out.
var ErrMore = errors.New("there are more items")

// WriteResults writes a JSON line for each item or, with a limit above zero, for so many.
func WriteResults(w io.Writer, items Items, limit int64) error {
	return writeLines(w, items, limit, appendResult)
}

// WriteInputs writes the inputs alone, for another run to read. It takes batches apart.
func WriteInputs(w io.Writer, items Items, batched bool) error {
	if batched {
		return writeLines(w, items, 0, appendBatchItems)
	}
	return writeLines(w, items, 0, appendInput)
}

// WriteCSV writes a table for a spreadsheet or, with exactText, for a program.
func WriteCSV(w io.Writer, items Items, exactText bool) error {
	table := resultwriter.NewCSV(w)
	defer table.Abort()
	table.ExactText = exactText
	for item, err := range items {
		if err != nil {
			return err
		}
		r := item.Record()
		if err := table.Add(&r); err != nil {
			return err
		}
	}
	return table.Finish()
}

func appendResult(dst []byte, item *parent.Item) []byte {
	r := item.Record()
	return append(resultwriter.AppendItem(dst, &r), '\n')
}

func appendInput(dst []byte, item *parent.Item) []byte {
	return append(append(dst, item.Input...), '\n')
}

func appendBatchItems(dst []byte, batch *parent.Item) []byte {
	for item := range rawjson.Elements(rawjson.Member(batch.Input, "Items")) {
		dst = append(append(dst, item...), '\n')
	}
	return dst
}

// writeLines writes the items a buffer at a time, never parting a line. With a
// limit above zero, it returns ErrMore if that leaves any out.
func writeLines(w io.Writer, items Items, limit int64, appendLine func([]byte, *parent.Item) []byte) error {
	const bufferSize = 256 << 10
	var buffer, spare []byte
	written := make(chan error, 1) // of the spare buffer, which is written while the other fills
	written <- nil
	var count int64
	var end error
	for item, err := range items {
		if count++; err == nil && limit > 0 && count > limit {
			err = ErrMore
		}
		if end = err; end != nil {
			break
		}
		if buffer = appendLine(buffer, item); len(buffer) < bufferSize {
			continue
		}
		if err := <-written; err != nil {
			return err
		}
		buffer, spare = spare[:0], buffer
		go func(full []byte) {
			_, err := w.Write(full)
			written <- err
		}(spare)
	}
	if err := <-written; err != nil {
		return err
	}
	if _, err := w.Write(buffer); err != nil {
		return err
	}
	return end
}
