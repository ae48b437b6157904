package blobtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/maprun/maprun/internal/blob"
)

// A Subject is a kind of store under test.
type Subject struct {
	// New returns a store and the name of an empty bucket in it.
	New func(t *testing.T) (blob.Store, string)
	// Cannot reports a key that is legal on AWS but not in this store.
	Cannot func(key string) bool
	// MakesBuckets says that writing to a missing bucket creates it.
	MakesBuckets bool
	// Unordered says that listings are not in key order.
	Unordered bool
	// RepeatsPrefixes says that a common prefix can come again on the next page.
	RepeatsPrefixes bool
}

// A bucket is one test's empty bucket.
type bucket struct {
	*testing.T
	store blob.Store
	name  string
}

func (b bucket) ref(key string) blob.Ref { return blob.Ref{Bucket: b.name, Key: key} }

func (b bucket) put(key string, body []byte) blob.Info {
	b.Helper()
	return Put(b, b.store, b.name, key, body)
}

func (b bucket) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b bucket) open(key string) blob.Object {
	b.Helper()
	obj, err := b.store.Open(b.Context(), b.ref(key))
	b.must(err)
	b.Cleanup(func() { obj.Close() })
	return obj
}

func (b bucket) upload(key string, body []byte) blob.Upload {
	b.Helper()
	up, err := b.store.Upload(b.Context(), b.ref(key), "")
	b.must(err)
	for piece := range slices.Chunk(body, 100_003) {
		_, err := up.Write(piece)
		b.must(err)
	}
	return up
}

func (b bucket) wantBody(key string, want []byte) {
	b.Helper()
	if got := Get(b, b.store, b.name, key); !bytes.Equal(got, want) {
		b.Errorf("%q holds %d bytes, %.40q; want %d, %.40q", key, len(got), got, len(want), want)
	}
}

func (b bucket) wantKeys(want ...string) {
	b.Helper()
	if got := Keys(b, b.store, b.name, ""); !slices.Equal(got, want) {
		b.Errorf("the bucket lists\n%q, want\n%q", got, want)
	}
}

func (b bucket) wantError(err, kind error, mention string) {
	b.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), mention) {
		b.Errorf("got the error %v; want %q, naming %q", err, kind, mention)
	}
}

// Noise returns n bytes with no pattern, the same each time.
func Noise(n int) []byte {
	body := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	return body
}

// multipartSize needs two parts, at the default size and at the smallest.
const multipartSize = 8<<20 + 12345

// Suite checks the promises of a blob.Store.
func Suite(t *testing.T, s Subject) {
	run := func(name string, test func(bucket)) {
		t.Run(name, func(t *testing.T) {
			store, name := s.New(t)
			test(bucket{t, store, name})
		})
	}
	run("an object reads back as written", readsBack)
	run("a large object reads back as written", largeReadsBack)
	run("an upload appears at Commit or never", appearsAtCommit)
	run("a replaced object is never mixed with the old one", neverMixed)
	run("one of many creators wins", oneCreatorWins)
	run("a deleted object is gone", deleted)
	run("a write check leaves nothing", checkLeavesNothing)
	run("listings are ordered, filtered and paged", func(b bucket) { listings(b, s) })
	run("a cancelled context stops the call", cancelled)
	run("any legal key comes through exactly", func(b bucket) { legalKeys(b, s.Cannot) })
	if !s.MakesBuckets {
		run("a missing bucket is named", missingBucket)
	}
}

func readsBack(b bucket) {
	for _, size := range []int{0, 1, 40} {
		key, body := fmt.Sprintf("dir/%d.bin", size), Noise(size)
		b.put(key, []byte("the last writer wins"))
		written := b.put(key, body)
		head, err := b.store.Head(b.Context(), b.ref(key))
		b.must(err)
		page, err := b.store.List(b.Context(), blob.Listing{Bucket: b.name, Prefix: key})
		b.must(err)
		obj := b.open(key)
		for _, got := range []blob.Info{written, head, obj.Info(), page.Objects[0]} {
			if got.Key != key || got.Size != int64(size) || got.ETag != written.ETag || !strings.HasPrefix(got.ETag, `"`) ||
				got.Modified.IsZero() || got.StorageClass != "STANDARD" {
				b.Errorf("described as %+v after writing %+v", got, written)
			}
		}
		b.must(iotest.TestReader(obj, body))
	}
}

func largeReadsBack(b bucket) {
	body := Noise(multipartSize)
	info, err := b.upload("large", body).Commit()
	b.must(err)
	if info.Size != multipartSize {
		b.Errorf("Commit gave the size %d, want %d", info.Size, multipartSize)
	}
	b.wantBody("large", body)
	obj := b.open("large")
	var readers sync.WaitGroup
	for _, off := range []int{0, 5<<20 - 10, 8<<20 - 10, multipartSize - 1000} {
		readers.Go(func() {
			got := make([]byte, 1000)
			if n, err := obj.ReadAt(got, int64(off)); !bytes.Equal(got[:n], body[off:off+1000]) {
				b.Errorf("wrong bytes at %d: read %d, %v", off, n, err)
			}
		})
	}
	readers.Wait()
}

func appearsAtCommit(b bucket) {
	b.put("old", []byte("old"))
	for _, size := range []int{10, multipartSize} {
		fresh, over := b.upload("new", Noise(10)), b.upload("old", Noise(size))
		b.wantKeys("old")
		fresh.Abort()
		over.Abort()
		if _, err := over.Commit(); err == nil {
			b.Error("Commit succeeded after Abort")
		}
		b.wantKeys("old")
		b.wantBody("old", []byte("old"))
	}
	up := b.upload("new", []byte("new"))
	_, err := up.Commit()
	b.must(err)
	up.Abort()
	b.wantBody("new", []byte("new"))
}

func neverMixed(b bucket) {
	b.put("key", []byte("first version"))
	obj := b.open("key")
	b.put("key", []byte("other content"))
	got := make([]byte, 7)
	if _, err := obj.ReadAt(got, 6); !errors.Is(err, blob.ErrChanged) && string(got) != "version" {
		b.Errorf("read %q, %v; want the old bytes or ErrChanged", got, err)
	}
	if all, err := io.ReadAll(obj); !errors.Is(err, blob.ErrChanged) && string(all) != "first version" {
		b.Errorf("read %q, %v; want the old bytes or ErrChanged", all, err)
	}
}

func oneCreatorWins(b bucket) {
	errs := make([]error, 8)
	var creators sync.WaitGroup
	for i := range errs {
		creators.Go(func() { errs[i] = b.store.Create(b.Context(), b.ref("dir/once"), []byte{byte(i)}) })
	}
	creators.Wait()
	winner := slices.Index(errs, nil)
	for i, err := range errs {
		if i != winner {
			b.wantError(err, blob.ErrExists, "once")
		}
	}
	b.wantBody("dir/once", []byte{byte(winner)})
	b.wantKeys("dir/once")
}

func deleted(b bucket) {
	b.put("dir/kept", nil)
	b.put("dir/gone", []byte("x"))
	for _, key := range []string{"dir/gone", "dir/gone", "never/was"} {
		b.must(b.store.Delete(b.Context(), b.ref(key)))
		_, err := b.store.Head(b.Context(), b.ref(key))
		b.wantError(err, blob.ErrNoKey, key[6:])
		_, err = b.store.Open(b.Context(), b.ref(key))
		b.wantError(err, blob.ErrNoKey, key[6:])
	}
	b.wantKeys("dir/kept")
}

func checkLeavesNothing(b bucket) {
	b.must(blob.CheckWrite(b.Context(), b.store, b.ref("out/check")))
	b.wantKeys()
}

func listings(b bucket, s Subject) {
	// The slash sorts between "." and "0".
	all := []string{"a-1", "a.txt", "a/1", "a/b/1", "a/b/2", "a/c", "a0", "b/x-1", "b/x-2", "b/x/1", "b/x/2", "b/x2/1", "b/x2/2", "c"}
	for _, key := range all {
		b.put(key, nil)
	}
	for _, tt := range []struct {
		blob.Listing
		want []string
	}{
		{blob.Listing{}, all},
		{blob.Listing{Prefix: "a"}, all[:7]},
		{blob.Listing{Prefix: "a/"}, all[2:6]},
		{blob.Listing{Prefix: "a/b"}, all[3:5]},
		{blob.Listing{Prefix: "b/x"}, all[7:13]},
		{blob.Listing{Prefix: "b/x-2"}, all[8:9]},
		{blob.Listing{Prefix: "nothing/"}, nil},
		{blob.Listing{Prefix: "c/"}, nil},
		{blob.Listing{StartAfter: "a/b/1"}, all[4:]},
		{blob.Listing{Prefix: "a/", StartAfter: "a/b/15"}, all[4:6]},
		{blob.Listing{Delimiter: "/"}, []string{"a-1", "a.txt", "a/", "a0", "b/", "c"}},
		{blob.Listing{Prefix: "a/", Delimiter: "/"}, []string{"a/1", "a/b/", "a/c"}},
	} {
		if s.Unordered && tt.StartAfter != "" && tt.Prefix == "" {
			continue // what comes after depends on the order
		}
		for _, tt.MaxKeys = range []int{0, 1, 3} {
			tt.Bucket = b.name
			var got []string
			for page, err := range blob.Pages(b.Context(), b.store, tt.Listing) {
				b.must(err)
				names := slices.Clone(page.Prefixes)
				for _, info := range page.Objects {
					names = append(names, info.Key)
				}
				if tt.MaxKeys > 0 && len(names) > tt.MaxKeys {
					b.Errorf("%+v gave the page %q", tt.Listing, names)
				}
				if tt.Delimiter != "" {
					slices.Sort(names)
				}
				got = append(got, names...)
			}
			if s.Unordered {
				slices.Sort(got)
			}
			if s.RepeatsPrefixes && tt.Delimiter != "" {
				got = slices.Compact(got)
			}
			if !slices.Equal(got, tt.want) {
				b.Errorf("%+v lists\n%q, want\n%q", tt.Listing, got, tt.want)
			}
		}
	}
}

func cancelled(b bucket) {
	ctx, cancel := context.WithCancel(b.Context())
	up, err := b.store.Upload(ctx, b.ref("late"), "")
	b.must(err)
	cancel()
	_, err = up.Commit()
	b.wantError(err, context.Canceled, "")
	_, err = b.store.List(ctx, blob.Listing{Bucket: b.name})
	b.wantError(err, context.Canceled, "")
	b.wantKeys()
}

func legalKeys(b bucket, cannot func(string) bool) {
	keys := []string{
		"a space", "a+plus", "100%", "%41 is not A", "%2F", "q?x=1&y#z", `<xml> & "quotes'`, "日本語/ü é.csv", "😀",
		"tab\there", "line\nbreak", "return\rhere", "bell\x07", `back\slash`, " padded ", "-rf", ".hidden", "two..dots",
		"$(x);`y`|*", "Upper", "marker/", "doubled//slash", "dot/./segment", "up/../down", strings.Repeat("long-name/", 60) + "end",
	}
	if cannot != nil {
		keys = slices.DeleteFunc(keys, cannot)
	}
	slices.Sort(keys)
	body := func(key string) []byte {
		if strings.HasSuffix(key, "/") {
			return nil
		}
		return []byte(key)
	}
	for _, key := range keys {
		b.put(key, body(key))
	}
	for _, key := range keys {
		b.wantBody(key, body(key))
	}
	b.wantKeys(keys...)
	// With one key a page, every key is a place to continue from.
	var paged []string
	for info, err := range blob.All(b.Context(), b.store, blob.Listing{Bucket: b.name, MaxKeys: 1}) {
		b.must(err)
		paged = append(paged, info.Key)
	}
	if !slices.Equal(paged, keys) {
		b.Errorf("page by page, the bucket lists\n%q, want\n%q", paged, keys)
	}
}

func missingBucket(b bucket) {
	ctx, ref := b.Context(), blob.Ref{Bucket: "not-there", Key: "key"}
	_, headErr := b.store.Head(ctx, ref)
	_, openErr := b.store.Open(ctx, ref)
	_, listErr := b.store.List(ctx, blob.Listing{Bucket: ref.Bucket})
	_, putErr := blob.Put(ctx, b.store, ref, "", nil)
	for _, err := range []error{headErr, openErr, listErr, putErr, b.store.Create(ctx, ref, nil), blob.CheckWrite(ctx, b.store, ref)} {
		b.wantError(err, blob.ErrNoBucket, "not-there")
	}
}
