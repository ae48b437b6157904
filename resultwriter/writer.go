package resultwriter

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"slices"
	"strconv"
	"strings"

	"github.com/maprun/maprun/internal/blob"
)

const (
	defaultMaxFileBytes = 5_000_000_000
	flushBytes          = 256 << 10

	// The content types that AWS uses.
	fileType     = "binary/octet-stream"
	manifestType = "application/octet-stream"
)

var errEnded = errors.New("the export has already ended")

// An Export says where and how one attempt of a Map Run writes its results:
// under Prefix/RUN/, or Prefix/RUN/Redrive-N/, where RUN is what follows the
// last colon of MapRunArn.
type Export struct {
	Bucket, Prefix, MapRunArn string

	Redrive int // the Map Run's redrive count
	Format  Format
	// Earlier is Succeeded from the last finished export of this Map Run. The new
	// manifest lists those files first, so add only the successes they lack.
	Earlier []File
	// MaxFileBytes is the size that a file passes only if one record alone does.
	// Zero means 5 GB.
	MaxFileBytes int64
}

func (e *Export) runID() string { return e.MapRunArn[strings.LastIndexByte(e.MapRunArn, ':')+1:] }

// ref names a file in the export's folder.
func (e *Export) ref(name string) blob.Ref {
	key := e.Prefix
	if key != "" && !strings.HasSuffix(key, "/") {
		key += "/"
	}
	key += e.runID() + "/"
	if e.Redrive > 0 {
		key += "Redrive-" + strconv.Itoa(e.Redrive) + "/"
	}
	return blob.Ref{Bucket: e.Bucket, Key: key + name}
}

func (e *Export) encoder() (encoder, error) {
	if e.runID() == "" {
		return encoder{}, fmt.Errorf("the MapRunArn %q does not end in a run's id; give an ARN or any unique name", e.MapRunArn)
	}
	return newEncoder(e.Format, None)
}

// Check reports whether the export could be written, so that a wrong bucket or
// a missing right shows before the work is done. It needs only the right to
// write, and leaves no object behind.
func Check(ctx context.Context, store Store, e Export) error {
	if _, err := e.encoder(); err != nil {
		return err
	}
	return blob.CheckWrite(ctx, store, e.ref(".write-check"))
}

// A Writer streams records into result files. Call Finish or Abort at the end.
// After a failure it has no upload open, and every call gives the same error.
// An export that failed can be written again from its first record.
type Writer struct {
	ctx     context.Context
	store   Store
	export  Export
	encoder encoder
	err     error

	succeeded, failed, pending series
}

// A series is the files of one status.
type series struct {
	name  string
	files []File // complete
	next  int    // the number of the next file

	upload blob.Upload // nil between files
	file   File        // Size counts what has been flushed
	digest hash.Hash
	// buffer is the end of the file. In an array it is never left empty, so that
	// the last comma can still become a bracket.
	buffer []byte
}

// New starts an export. It writes nothing until there is a record.
func New(ctx context.Context, store Store, e Export) *Writer {
	e.MaxFileBytes = cmp.Or(e.MaxFileBytes, defaultMaxFileBytes)
	w := &Writer{
		ctx: ctx, store: store, export: e,
		succeeded: series{name: Succeeded, files: slices.Clone(e.Earlier)},
		failed:    series{name: Failed},
		pending:   series{name: Pending},
	}
	w.encoder, w.err = e.encoder()
	return w
}

// Add writes a record to the file for its status.
func (w *Writer) Add(r *Record) error {
	if w.err != nil {
		return w.err
	}
	s := &w.failed
	switch r.Status {
	case Succeeded:
		s = &w.succeeded
	case Pending:
		s = &w.pending
	}
	if err := w.add(s, r); err != nil {
		return w.end(err)
	}
	return nil
}

func (w *Writer) add(s *series, r *Record) (err error) {
	if s.upload == nil {
		if err := w.open(s); err != nil {
			return err
		}
	}
	before := len(s.buffer)
	if s.buffer, err = w.encoder.append(s.buffer, r); err != nil {
		return err
	}
	if s.file.Records > 0 && s.file.Size+int64(len(s.buffer)) > w.export.MaxFileBytes {
		s.buffer = s.buffer[:before]
		if err := w.commit(s); err != nil {
			return err
		}
		return w.add(s, r)
	}
	s.file.Records++
	if len(s.buffer) > flushBytes {
		return s.flush(len(s.buffer) - 1)
	}
	return nil
}

func (w *Writer) open(s *series) error {
	extension := ".json"
	s.buffer = append(s.buffer[:0], '[')
	if w.encoder.lines {
		extension, s.buffer = ".jsonl", s.buffer[:0]
	}
	// A second export of one attempt must not write over the files of the first.
	var ref blob.Ref
	for taken := true; taken; s.next++ {
		ref = w.export.ref(s.name + "_" + strconv.Itoa(s.next) + extension)
		taken = slices.ContainsFunc(w.export.Earlier, func(f File) bool { return f.Key == ref.Key })
	}
	upload, err := w.store.Upload(w.ctx, ref, fileType)
	if err != nil {
		return err
	}
	s.upload, s.file, s.digest = upload, File{Key: ref.Key}, sha256.New()
	return nil
}

// flush sends the first n bytes of the buffer.
func (s *series) flush(n int) error {
	s.digest.Write(s.buffer[:n])
	_, err := s.upload.Write(s.buffer[:n])
	s.file.Size += int64(n)
	s.buffer = append(s.buffer[:0], s.buffer[n:]...)
	return err
}

func (w *Writer) commit(s *series) error {
	if !w.encoder.lines {
		s.buffer = closeArray(s.buffer)
	}
	if err := s.flush(len(s.buffer)); err != nil {
		return err
	}
	if _, err := s.upload.Commit(); err != nil {
		return err
	}
	s.file.SHA256 = hex.EncodeToString(s.digest.Sum(nil))
	s.files, s.upload = append(s.files, s.file), nil
	return nil
}

// Finish completes the result files and then writes the manifest.
func (w *Writer) Finish() (Manifest, error) {
	if w.err != nil {
		return Manifest{}, w.err
	}
	m, err := w.finish()
	if err != nil {
		return Manifest{}, w.end(err)
	}
	w.Abort()
	return m, nil
}

func (w *Writer) finish() (Manifest, error) {
	// As on AWS, a redrive that adds no success to earlier ones writes an empty file.
	if w.succeeded.upload == nil && len(w.export.Earlier) > 0 {
		if err := w.open(&w.succeeded); err != nil {
			return Manifest{}, err
		}
	}
	for _, s := range w.series() {
		if s.upload != nil {
			if err := w.commit(s); err != nil {
				return Manifest{}, err
			}
		}
	}
	ref := w.export.ref("manifest.json")
	m := Manifest{Bucket: ref.Bucket, Key: ref.Key, Succeeded: w.succeeded.files, Failed: w.failed.files, Pending: w.pending.files}
	body, err := m.encode(w.export.MapRunArn)
	if err == nil {
		_, err = blob.Put(w.ctx, w.store, ref, manifestType, body)
	}
	return m, err
}

func (w *Writer) series() [3]*series { return [3]*series{&w.succeeded, &w.failed, &w.pending} }

// Abort discards the files that are not complete, and writes no manifest. After
// Finish it does nothing.
func (w *Writer) Abort() { _ = w.end(cmp.Or(w.err, errEnded)) }

func (w *Writer) end(err error) error {
	for _, s := range w.series() {
		if s.upload != nil {
			s.upload.Abort()
		}
		s.upload, s.buffer = nil, nil
	}
	w.err = err
	return err
}
