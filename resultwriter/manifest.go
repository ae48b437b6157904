package resultwriter

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/maprun/maprun/internal/blob"
)

// ErrMismatch means that a stored manifest or result file is not what was written.
var ErrMismatch = errors.New("it is not what was written")

// A File is one result file. The stored manifest holds only its Key and Size.
type File struct {
	Key     string
	Size    int64
	Records int64  // how many children it covers, which FLATTEN makes differ from its values
	SHA256  string // in hexadecimal
}

// A Manifest describes a finished export. Bucket and Key name manifest.json.
type Manifest struct {
	Bucket, Key                string
	Succeeded, Failed, Pending []File
}

// storedManifest is AWS's manifest.json.
type storedManifest struct {
	DestinationBucket string
	MapRunArn         string
	ResultFiles       struct{ FAILED, PENDING, SUCCEEDED []storedFile }
}

type storedFile struct {
	Key  string
	Size int64
}

func stored(files []File) []storedFile {
	list := make([]storedFile, len(files))
	for i, f := range files {
		list[i] = storedFile{f.Key, f.Size}
	}
	return list
}

func (m Manifest) encode(mapRunArn string) ([]byte, error) {
	s := storedManifest{DestinationBucket: m.Bucket, MapRunArn: mapRunArn}
	s.ResultFiles.FAILED, s.ResultFiles.PENDING, s.ResultFiles.SUCCEEDED = stored(m.Failed), stored(m.Pending), stored(m.Succeeded)
	var body bytes.Buffer
	enc := json.NewEncoder(&body)
	enc.SetEscapeHTML(false)
	err := enc.Encode(s)
	return bytes.TrimSpace(body.Bytes()), err
}

// Verify checks that the stored manifest names exactly m's files, and reads each
// file to check its size and digest. It reports every file that is missing or
// changed.
func Verify(ctx context.Context, store Store, m Manifest) error {
	ref := blob.Ref{Bucket: m.Bucket, Key: m.Key}
	body, err := blob.ReadAll(ctx, store, ref)
	if err != nil {
		return err
	}
	var s storedManifest
	if err := json.Unmarshal(body, &s); err != nil {
		return fmt.Errorf("%s: %w: it is no manifest: %w", ref, ErrMismatch, err)
	}
	var problems []error
	if got := s.ResultFiles; s.DestinationBucket != m.Bucket || !slices.Equal(got.SUCCEEDED, stored(m.Succeeded)) ||
		!slices.Equal(got.FAILED, stored(m.Failed)) || !slices.Equal(got.PENDING, stored(m.Pending)) {
		problems = append(problems, fmt.Errorf("%s: %w: it lists other files or sizes", ref, ErrMismatch))
	}
	for _, f := range slices.Concat(m.Succeeded, m.Failed, m.Pending) {
		err := verifyFile(ctx, store, blob.Ref{Bucket: m.Bucket, Key: f.Key}, f)
		problems = append(problems, err)
		if err != nil && !errors.Is(err, ErrMismatch) && !errors.Is(err, ErrNoKey) {
			break // the store is at fault, and would fail for each of the rest
		}
	}
	return errors.Join(problems...)
}

func verifyFile(ctx context.Context, store Store, ref blob.Ref, f File) error {
	obj, err := store.Open(ctx, ref)
	if err != nil {
		return err
	}
	defer obj.Close()
	if size := obj.Info().Size; size != f.Size {
		return fmt.Errorf("%s: %w: it has %d bytes, not %d", ref, ErrMismatch, size, f.Size)
	}
	digest := sha256.New()
	if _, err := io.CopyBuffer(digest, obj, make([]byte, flushBytes)); err != nil {
		return err
	}
	if sum := hex.EncodeToString(digest.Sum(nil)); sum != f.SHA256 {
		return fmt.Errorf("%s: %w: its SHA-256 is %s, not %s", ref, ErrMismatch, sum, f.SHA256)
	}
	return nil
}
