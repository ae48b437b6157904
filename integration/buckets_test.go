//go:build integration

package integration

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/maprun/maprun/internal/blob"
	"github.com/maprun/maprun/internal/blob/blobtest"
	"github.com/maprun/maprun/resultwriter"
)

func (s *server) store() blob.Store { return blob.S3(blobtest.Options(s.endpoint)) }

func (s *server) suite(t *testing.T, subject blobtest.Subject) {
	subject.New = func(t *testing.T) (blob.Store, string) {
		store, name := s.store(), s.newBucket(t).name
		// SeaweedFS can take seconds over a bucket's first write, and a store is
		// waited for only once it has answered.
		blobtest.Keys(t, store, name, "")
		return store, name
	}
	blobtest.Suite(t, subject)
	blobtest.Faults(t, blobtest.Service{
		Endpoint:    s.endpoint,
		NewBucket:   func(t *testing.T) string { return s.newBucket(t).name },
		OpenUploads: func(t *testing.T, name, key string) int { return (&bucket{t, s, name}).openUploads(key) },
	})
	t.Run("checksums, when asked for", func(t *testing.T) {
		b, on, o := s.newBucket(t), true, blobtest.Options(s.endpoint)
		o.Checksums = &on
		store := blob.S3(o)
		must(t, blob.CheckWrite(t.Context(), store, blob.Ref{Bucket: b.name, Key: "check"}))
		// The larger needs more parts than there are buffers.
		for _, body := range [][]byte{blobtest.Noise(10), blobtest.Noise(50 << 20)} {
			blobtest.Put(t, store, b.name, "key", body)
			if !bytes.Equal(b.get("key"), body) || !bytes.Equal(blobtest.Get(t, store, b.name, "key"), body) {
				t.Errorf("%d bytes read back wrong", len(body))
			}
		}
	})
	t.Run("wrong credentials are named", func(t *testing.T) {
		o := blobtest.Options(s.endpoint)
		o.SecretKey = "wrong"
		ref := blob.Ref{Bucket: s.newBucket(t).name, Key: "key"}
		_, headErr := blob.S3(o).Head(t.Context(), ref)
		for _, err := range []error{headErr, blob.CheckWrite(t.Context(), blob.S3(o), ref)} {
			if !errors.Is(err, blob.ErrDenied) || !strings.Contains(err.Error(), "AWS_SECRET_ACCESS_KEY") {
				t.Errorf("got %v", err)
			}
		}
	})
}

// untidy reports a key with a doubled slash or a "." or ".." in its path.
func untidy(key string) bool { return path.Clean(key) != strings.TrimSuffix(key, "/") }

func TestBucketsOnMinIO(t *testing.T) {
	t.Parallel()
	minioServer.suite(t, blobtest.Subject{Cannot: untidy})
}

func TestBucketsOnSeaweedFS(t *testing.T) {
	t.Parallel()
	startSeaweedFS(t).suite(t, blobtest.Subject{
		MakesBuckets: true, Unordered: true,
		// It stores a backslash as a slash.
		Cannot: func(key string) bool { return untidy(key) || strings.Contains(key, `\`) },
	})
}

func TestOldVersionIsRead(t *testing.T) {
	b, store := newBucket(t), minioServer.store()
	must(t, minioServer.client.EnableVersioning(t.Context(), b.name))
	old := blobtest.Put(t, store, b.name, "key", []byte("old"))
	b.put("key", []byte("new"))
	b.remove("key")
	got, err := blob.ReadAll(t.Context(), store, blob.Ref{Bucket: b.name, Key: "key", VersionID: old.VersionID})
	if string(got) != "old" {
		t.Errorf("read %q, %v", got, err)
	}
}

// export writes n successes of about a kilobyte each.
func export(t *testing.T, store blob.Store, e resultwriter.Export, n int) resultwriter.Manifest {
	t.Helper()
	w := resultwriter.New(t.Context(), store, e)
	for i := range n {
		must(t, w.Add(&resultwriter.Record{Status: resultwriter.Succeeded, Output: fmt.Appendf(nil, `"%01000d"`, i)}))
	}
	m, err := w.Finish()
	must(t, err)
	return m
}

func linesExport(b *bucket) resultwriter.Export {
	return resultwriter.Export{Bucket: b.name, MapRunArn: "run", Format: resultwriter.Format{Transformation: "COMPACT", OutputType: "JSONL"}}
}

func TestExportNeedsOnlyTheRightToPut(t *testing.T) {
	b, o := newBucket(t), blobtest.Options(minioServer.endpoint)
	o.Anonymous = true
	if err := resultwriter.Check(t.Context(), blob.S3(o), linesExport(b)); !errors.Is(err, blob.ErrDenied) {
		t.Errorf("with no rights, Check gave %v", err)
	}
	must(t, minioServer.client.SetBucketPolicy(t.Context(), b.name, `{"Version":"2012-10-17","Statement":[
		{"Effect":"Allow","Principal":"*","Action":"s3:PutObject","Resource":"arn:aws:s3:::`+b.name+`/*"}]}`))
	must(t, resultwriter.Check(t.Context(), blob.S3(o), linesExport(b)))
	if keys := b.keys(""); len(keys) > 0 {
		t.Errorf("Check left %q", keys)
	}
	m := export(t, blob.S3(o), linesExport(b), 10_000)
	must(t, resultwriter.Verify(t.Context(), minioServer.store(), m))
	if st, err := minioServer.client.StatObject(t.Context(), b.name, m.Succeeded[0].Key, minio.StatObjectOptions{}); st.ContentType != "binary/octet-stream" {
		t.Errorf("the content type is %q, %v", st.ContentType, err)
	}
}

func TestExportOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		lasts time.Duration
		fault blobtest.Fault
	}{
		"20 seconds of 503":         {20 * time.Second, blobtest.SlowDown},
		"a minute of no connection": {61 * time.Second, blobtest.Drop},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const n = 50_000
			b, proxy := newBucket(t), blobtest.NewProxy(t, minioServer.endpoint)
			second := func(r *http.Request) bool { return r.URL.Query().Get("partNumber") > "1" }
			proxy.Inject(blobtest.When(second, blobtest.For(tt.lasts, tt.fault)))
			start := time.Now()
			m := export(t, blob.S3(blobtest.Options(proxy.URL)), linesExport(b), n)
			if took := time.Since(start); took < tt.lasts {
				t.Errorf("the export took %v, so it never met the outage", took)
			}
			var want []byte
			for i := range n {
				want = fmt.Appendf(want, "\"%01000d\"\n", i)
			}
			if !bytes.Equal(b.get(m.Succeeded[0].Key), want) {
				t.Error("the file does not hold each record once, in order")
			}
			if keys := b.keys(""); !slices.Equal(keys, []string{"run/SUCCEEDED_0.jsonl", "run/manifest.json"}) {
				t.Errorf("the bucket holds %q", keys)
			}
		})
	}
}

// BenchmarkTransfer sets the S3 store beside minio-go, on the same server.
func BenchmarkTransfer(b *testing.B) {
	bucket, store := newBucket(b), minioServer.store()
	for _, size := range []int{1 << 10, 128 << 20} {
		body := blobtest.Noise(size)
		run := func(name string, transfer func()) {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				b.SetBytes(int64(size))
				b.ReportAllocs()
				for b.Loop() {
					transfer()
				}
			})
		}
		drain := func(obj io.ReadCloser, err error) {
			must(b, err)
			defer obj.Close()
			_, err = io.Copy(io.Discard, obj)
			must(b, err)
		}
		bucket.put("key", body)
		run("write/maprun", func() { blobtest.Put(b, store, bucket.name, "key", body) })
		run("write/minio-go", func() { bucket.put("key", body) })
		run("read/maprun", func() { drain(store.Open(b.Context(), blob.Ref{Bucket: bucket.name, Key: "key"})) })
		run("read/minio-go", func() { drain(minioServer.client.GetObject(b.Context(), bucket.name, "key", minio.GetObjectOptions{})) })
	}
}
