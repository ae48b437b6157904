package itemreader

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

const (
	awsMaxFooterBytes   = 5 << 20
	awsMaxRowGroupBytes = 256 << 20
	maxFooterBytes      = 128 << 20
	// fetchBytes is how much of a row group is held at once: all of a small one,
	// from one request, or else a share for each column.
	fetchBytes = 16 << 20
)

// A window serves ranges of a file, from memory when they lie in the part last loaded.
type window struct {
	count func(n int) // of bytes fetched
	src   io.ReaderAt
	size  int64
	start int64
	held  []byte
	err   error // from src, which the Parquet library does not always pass on
}

func (w *window) ReadAt(p []byte, off int64) (int, error) {
	if at := off - w.start; at >= 0 && at <= int64(len(w.held)-len(p)) {
		return copy(p, w.held[at:]), nil
	}
	if off < 0 || off >= w.size {
		return 0, io.EOF
	}
	n, err := w.src.ReadAt(p, off)
	if err != nil && err != io.EOF {
		w.err = err
	}
	w.count(n)
	return n, err
}

func (w *window) load(start, end int64) error {
	buf := w.held[:0]
	if int64(cap(buf)) < end-start {
		buf = make([]byte, end-start)
	}
	buf, w.held = buf[:end-start], nil
	if n, err := w.ReadAt(buf, start); n < len(buf) {
		return err
	}
	w.start, w.held = start, buf
	return nil
}

func damaged(cause error) error {
	return fmt.Errorf("the Parquet data cannot be read: %w; copy or create the file again", cause)
}

// recoverDamage turns the panics that a damaged file causes in the library into errors.
func recoverDamage(err *error) {
	if cause := recover(); cause != nil {
		*err = damaged(fmt.Errorf("%v", cause))
	}
}

func (r *reader) readParquet(f *file) error {
	w := &window{count: r.addProgress, src: f.ranges, size: f.size}
	if f.ranges == nil || compressionOf(f.name) != "" && !r.StrictAWS {
		// The index is at the end, so a stream has to land somewhere first.
		spool, err := os.CreateTemp("", "maprun-*.parquet")
		if err != nil {
			return err
		}
		defer os.Remove(spool.Name())
		defer spool.Close()
		plain, err := r.unpacker.unpack(f.name, meter{f, r}, false)
		if err != nil {
			return err
		}
		if w.size, err = io.Copy(spool, plain); err != nil {
			return err
		}
		w.src, w.count = spool, func(int) {}
	}
	err := r.readRowGroups(w)
	if w.err != nil {
		return w.err
	}
	return err
}

func (r *reader) openParquet(w *window) (_ *parquet.File, _ *table, err error) {
	defer recoverDamage(&err)
	if err := w.load(max(0, w.size-peekBytes), w.size); err != nil {
		return nil, nil, err
	}
	tail := w.held[max(0, len(w.held)-8):]
	switch {
	case len(tail) == 8 && string(tail[4:]) == "PARE":
		return nil, nil, errors.New("the Parquet file is encrypted; write a copy without Parquet encryption")
	case len(tail) < 8 || string(tail[4:]) != "PAR1":
		return nil, nil, fmt.Errorf("this is not a Parquet file, or its end is cut off; check %s, or copy the file again", label("InputType"))
	case r.StrictAWS && binary.LittleEndian.Uint32(tail) > awsMaxFooterBytes:
		return nil, nil, overAWSLimit("the Parquet footer", awsMaxFooterBytes)
	case binary.LittleEndian.Uint32(tail) > maxFooterBytes:
		return nil, nil, fmt.Errorf("the Parquet footer is larger than the limit of %s; write the file again with fewer row groups", size(maxFooterBytes))
	}
	f, err := parquet.OpenFile(w, w.size, parquet.SkipMagicBytes(true), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, nil, damaged(err)
	}
	t, err := newTable(f.Metadata().Schema, r.MaxItemBytes)
	if err != nil {
		return nil, nil, damaged(err)
	}
	return f, t, nil
}

func (r *reader) readRowGroups(w *window) error {
	f, t, err := r.openParquet(w)
	if err != nil {
		return err
	}
	defer t.close()
	var row int64
	for i, group := range f.RowGroups() {
		meta := &f.Metadata().RowGroups[i]
		if r.StrictAWS && meta.TotalByteSize > awsMaxRowGroupBytes {
			return overAWSLimit("a Parquet row group", awsMaxRowGroupBytes)
		}
		if group.NumRows() == 0 {
			continue
		}
		start, end := extent(meta.Columns...)
		if start < 0 || end < start || end > w.size || group.NumRows() < 0 {
			return damaged(errors.New("a row group lies outside the file"))
		}
		if end-start <= fetchBytes {
			if err := w.load(start, end); err != nil {
				return err
			}
		}
		if err := t.start(group, func(column int) io.ReaderAt {
			if end-start <= fetchBytes {
				return w
			}
			_, end := extent(meta.Columns[column])
			return &readAhead{window{count: func(int) {}, src: w, size: end}, max(fetchBytes/int64(len(meta.Columns)), 32<<10)}
		}); err != nil {
			return err
		}
		for range group.NumRows() {
			row++
			if r.value, err = t.appendRow(r.value[:0]); err == nil {
				err = r.emit(Item{Value: r.value})
			}
			if err != nil {
				return fmt.Errorf("row %d: %w", row, err)
			}
		}
		if err := t.finish(); err != nil {
			return err
		}
	}
	if row != f.NumRows() {
		return damaged(fmt.Errorf("it holds %d rows, but its footer says %d", row, f.NumRows()))
	}
	return nil
}

// extent returns the range of the file that holds some column chunks.
func extent(chunks ...format.ColumnChunk) (start, end int64) {
	for i := range chunks {
		meta := &chunks[i].MetaData
		from := meta.DataPageOffset
		if meta.DictionaryPageOffset != 0 {
			from = meta.DictionaryPageOffset
		}
		if i == 0 || from < start {
			start = from
		}
		end = max(end, from+meta.TotalCompressedSize)
	}
	return start, end
}

// A readAhead turns the small reads of one column into few large requests.
type readAhead struct {
	window
	step int64
}

func (a *readAhead) ReadAt(p []byte, off int64) (int, error) {
	if off >= a.size {
		return 0, io.EOF
	}
	if off < a.start || off >= a.start+int64(len(a.held)) {
		if int64(len(p)) >= a.step {
			return a.src.ReadAt(p, off)
		}
		if err := a.load(off, min(off+a.step, a.size)); err != nil {
			return 0, err
		}
	}
	n := copy(p, a.held[off-a.start:])
	if n == len(p) {
		return n, nil
	}
	more, err := a.ReadAt(p[n:], off+int64(n))
	return n + more, err
}
