package itemreader

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/snappy"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

// The Parquet library allocates whatever a file claims to need, and doubles its
// buffer without end for a damaged LZ4 page. Running out of memory cannot be
// recovered from, so the claims are checked here before the library sees them.

const (
	maxPageBytes   = 512 << 20
	maxPageValues  = 64 << 20
	maxThriftDepth = 32
)

// A window serves ranges of a file, from memory when they lie in the part last loaded.
type window struct {
	count func(n int) // is told of the bytes fetched
	src   io.ReaderAt
	size  int64
	start int64
	held  []byte
	err   error // from src, which the library does not always pass on
}

func (w *window) ReadAt(p []byte, off int64) (int, error) {
	if held := w.from(off); len(held) >= len(p) {
		return copy(p, held), nil
	}
	if off < 0 || off >= w.size {
		return 0, io.EOF
	}
	n, err := w.src.ReadAt(p, off)
	if err != nil && !atEnd(err) {
		w.err = err
	}
	w.count(n)
	return n, err
}

// from returns what is held from an offset on.
func (w *window) from(off int64) []byte {
	if off < w.start || off > w.start+int64(len(w.held)) {
		return nil
	}
	return w.held[off-w.start:]
}

// load holds at least the given range, fetching only what it lacks.
func (w *window) load(start, end int64) error {
	kept := w.from(start)
	if int64(len(kept)) >= end-start {
		return nil
	}
	buf := slices.Grow(w.held[:0], int(end-start))[:end-start]
	rest := buf[copy(buf, kept):]
	w.held = nil
	if n, err := w.ReadAt(rest, end-int64(len(rest))); n < len(rest) {
		return err
	}
	w.start, w.held = start, buf
	return nil
}

// A pageReader serves one column chunk from start to end, a checked page at a time.
type pageReader struct {
	window  // whose size is the end of the chunk
	meta    *format.ColumnMetaData
	step    int64 // the least to fetch at once
	checked int64 // the end of the last page checked
}

func (p *pageReader) ReadAt(b []byte, off int64) (n int, err error) {
	for n < len(b) {
		at := off + int64(n)
		if at >= p.size {
			return n, io.EOF
		}
		if at == p.checked {
			if err := p.checkPage(); err != nil {
				return n, err
			}
		}
		n += copy(b[n:], p.from(at)[:p.checked-at])
	}
	return n, nil
}

// ahead returns the next n bytes or more, or else the rest of the chunk.
func (p *pageReader) ahead(n int64) (_ []byte, err error) {
	if int64(len(p.from(p.checked))) < n {
		err = p.load(p.checked, min(p.checked+max(n, p.step), p.size))
	}
	return p.from(p.checked), err
}

func (p *pageReader) checkPage() error {
	var headerBytes int
	for n := int64(1 << 10); ; n *= 8 { // a header may hold statistics of any length
		text, err := p.ahead(n)
		if err != nil {
			return err
		}
		if headerBytes, err = thriftLength(text); err == nil {
			break
		} else if n > fetchBytes || p.checked+n >= p.size {
			return fmt.Errorf("a page header is damaged (%w)", err)
		}
	}
	var h format.PageHeader
	if err := thrift.Unmarshal(new(thrift.CompactProtocol), p.from(p.checked)[:headerBytes], &h); err != nil {
		return fmt.Errorf("a page header is damaged (%w)", err)
	}
	length := int64(headerBytes) + int64(h.CompressedPageSize)
	values := max(h.DataPageHeader.V.NumValues, h.DataPageHeaderV2.V.NumValues)
	switch {
	case h.CompressedPageSize < 0 || h.UncompressedPageSize < 0 || length > p.size-p.checked || int64(values) > p.meta.NumValues ||
		h.DictionaryPageHeader.V.NumValues/8 > h.UncompressedPageSize:
		return errors.New("a page claims more than its column holds")
	case max(h.CompressedPageSize, h.UncompressedPageSize) > maxPageBytes || max(values, h.DictionaryPageHeader.V.NumValues) > maxPageValues:
		return fmt.Errorf("a page is larger than the limit of %s or %d values", size(maxPageBytes), maxPageValues)
	}
	page, err := p.ahead(length)
	if err != nil {
		return err
	}
	if !unpacksAsClaimed(p.meta.Codec, &h, page[headerBytes:length]) {
		return fmt.Errorf("a page's %s data is damaged", p.meta.Codec)
	}
	p.checked += length
	return nil
}

func unpacksAsClaimed(codec format.CompressionCodec, h *format.PageHeader, data []byte) bool {
	if v2 := h.DataPageHeaderV2.V; h.Type == format.DataPageV2 {
		levels := int64(v2.RepetitionLevelsByteLength) + int64(v2.DefinitionLevelsByteLength)
		if v2.IsCompressed.Valid && !v2.IsCompressed.V {
			return true
		} else if levels < 0 || levels > int64(len(data)) {
			return false
		}
		data = data[levels:]
	}
	switch claimed := int(h.UncompressedPageSize); {
	case len(data) == 0:
	case codec == format.Snappy:
		n, err := snappy.DecodedLen(data)
		return err == nil && n <= claimed
	case codec == format.Lz4Raw:
		_, err := lz4.UncompressBlock(data, make([]byte, min(claimed, 255*len(data))))
		return err == nil
	}
	return true
}

// thriftLength returns the length of the struct that begins text. It fails
// unless every list and string in it is as long as it claims.
func thriftLength(text []byte) (int, error) {
	r := new(thrift.CompactProtocol).NewReaderFromBytes(text)
	err := skipThrift(r, thrift.STRUCT, 0)
	return r.BytesRead(), err
}

func skipThrift(r thrift.Reader, t thrift.Type, depth int) (err error) {
	if depth > maxThriftDepth {
		return errors.New("it is nested too deeply")
	}
	switch t {
	case thrift.TRUE, thrift.FALSE, thrift.I8:
		_, err = r.ReadInt8()
	case thrift.I16, thrift.I32, thrift.I64:
		_, err = r.ReadInt64()
	case thrift.DOUBLE:
		_, err = r.ReadFloat64()
	case thrift.BINARY:
		_, err = r.ReadBytes()
	case thrift.LIST:
		var list thrift.List
		for list, err = r.ReadList(); err == nil && list.Size > 0; list.Size-- {
			err = skipThrift(r, list.Type, depth+1)
		}
	case thrift.STRUCT:
		for err == nil {
			var field thrift.Field
			if field, err = r.ReadField(); err != nil || field.Type == thrift.STOP {
				break
			}
			if field.Type != thrift.TRUE && field.Type != thrift.FALSE { // the type is a boolean field's value
				err = skipThrift(r, field.Type, depth+1)
			}
		}
	default:
		err = fmt.Errorf("it holds the unexpected type %d", t)
	}
	return err
}
