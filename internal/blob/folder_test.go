package blob_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/maprun/maprun/internal/blob"
	"github.com/maprun/maprun/internal/blob/blobtest"
)

func noFileName(key string) bool {
	return filepath.ToSlash(filepath.Clean(key)) != key || runtime.GOOS == "windows" && strings.ContainsAny(key, "?<|\t\n\r\a ")
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t testing.TB, name, body string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(name), 0o777))
	must(t, os.WriteFile(name, []byte(body), 0o666))
}

func TestFolder(t *testing.T) {
	blobtest.Suite(t, blobtest.Subject{Cannot: noFileName, New: func(t *testing.T) (blob.Store, string) {
		dir := t.TempDir()
		store := blob.Folder(dir)
		must(t, os.Mkdir(filepath.Join(dir, "made-later"), 0o777))
		return store, "made-later"
	}})
}

func TestDir(t *testing.T) {
	blobtest.Suite(t, blobtest.Subject{Cannot: noFileName, MakesBuckets: true, New: func(t *testing.T) (blob.Store, string) {
		return blob.Dir(filepath.Join(t.TempDir(), "not", "yet")), "any/name"
	}})
}

func TestNothingReachesOutsideItsBucket(t *testing.T) {
	top := t.TempDir()
	secret, in := filepath.Join(top, "secret"), filepath.Join(top, "buckets", "in")
	writeFile(t, secret, "secret")
	writeFile(t, filepath.Join(top, "buckets", "other", "file"), "secret")
	writeFile(t, filepath.Join(in, "file"), "public")
	for name, target := range map[string]string{"abs": secret, "rel": "../../secret", "up": "../..", "next": "../other", "ok": "file", "../link": ".."} {
		must(t, os.Symlink(target, filepath.Join(in, name)))
	}
	store, ctx := blob.Folder(filepath.Join(top, "buckets")), t.Context()
	for _, ref := range []blob.Ref{
		{Bucket: "in", Key: "../../secret"}, {Bucket: "in", Key: "../other/file"}, {Bucket: "in", Key: secret},
		{Bucket: "in", Key: "up/secret"}, {Bucket: "in", Key: "next/file"}, {Bucket: "in", Key: "a/../../other/file"},
		{Bucket: "..", Key: "secret"}, {Bucket: ".", Key: "other/file"}, {Bucket: "", Key: "other/file"},
		{Bucket: "in/../..", Key: "secret"}, {Bucket: "link", Key: "secret"}, {Bucket: top, Key: "secret"},
	} {
		_, readErr := blob.ReadAll(ctx, store, ref)
		_, headErr := store.Head(ctx, ref)
		_, putErr := blob.Put(ctx, store, ref, "", nil)
		for _, err := range []error{readErr, headErr, putErr, store.Create(ctx, ref, nil), store.Delete(ctx, ref)} {
			if !errors.Is(err, blob.ErrDenied) && !errors.Is(err, blob.ErrNoBucket) {
				t.Errorf("%s: got %v, want a refusal", ref, err)
			}
		}
		if page, _ := store.List(ctx, blob.Listing{Bucket: ref.Bucket, Prefix: ref.Key}); len(page.Objects) > 0 {
			t.Errorf("%s lists %v", ref, page.Objects)
		}
	}
	page, err := store.List(ctx, blob.Listing{Bucket: "in"})
	must(t, err)
	if len(page.Objects) != 2 || page.Objects[1].Key != "ok" || page.Objects[1].Size != 6 ||
		!slices.Equal(page.Skipped, []string{"abs", "next", "rel", "up"}) {
		t.Errorf("listed %+v, want file and ok, with the other links skipped", page)
	}
	for _, key := range []string{"abs", "rel"} {
		if _, err := store.Open(ctx, blob.Ref{Bucket: "in", Key: key}); !errors.Is(err, blob.ErrDenied) {
			t.Errorf("opening %s gave %v", key, err)
		}
		blobtest.Put(t, store, "in", key, []byte("replaces the link"))
	}
	if got, _ := os.ReadFile(secret); string(got) != "secret" {
		t.Errorf("the file outside now holds %q", got)
	}
}

func TestFileRewrittenInPlaceIsNoticed(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "rows"), "first version")
	obj, err := blob.Dir(dir).Open(t.Context(), blob.Ref{Key: "rows"})
	must(t, err)
	defer obj.Close()
	writeFile(t, filepath.Join(dir, "rows"), "second")
	if got, err := io.ReadAll(obj); !errors.Is(err, blob.ErrChanged) || len(got) > 0 {
		t.Errorf("read %q, %v; want ErrChanged", got, err)
	}
}

func TestFileAndFolderCannotShareAName(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "folder", "file"), "")
	for key, want := range map[string]string{"folder/file/below": "is a file", "folder": "is a folder"} {
		err := blob.Dir(dir).Create(t.Context(), blob.Ref{Key: key}, nil)
		if err == nil || errors.Is(err, blob.ErrExists) || !strings.Contains(err.Error(), want) {
			t.Errorf("creating %s gave %v, want %q", key, err, want)
		}
	}
}

func TestWritesLeaveNoTemporaryFile(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	store, ref := blob.Dir(dir), blob.Ref{Key: "key"}
	must(t, store.Create(ctx, ref, nil))
	if err := store.Create(ctx, ref, nil); !errors.Is(err, blob.ErrExists) {
		t.Fatal(err)
	}
	blobtest.Put(t, store, "", "key", nil)
	must(t, blob.CheckWrite(ctx, store, blob.Ref{Key: "check"}))
	if names, _ := os.ReadDir(dir); len(names) != 1 {
		t.Errorf("the folder holds %v", names)
	}
}

// Any listing of a folder is what S3's rules make of its sorted keys, whether or
// not the store still remembers the page before.
func TestFolderListsLikeS3(t *testing.T) {
	dir := t.TempDir()
	var keys []string
	for _, a := range []string{"", "a/", "a-/", "a/a/", "a/b/", "b-a/", "b/b/a/"} {
		for _, b := range []string{"-", "a-b", "aa", "b.", "ba-a"} {
			keys = append(keys, a+b+"x")
			writeFile(t, filepath.Join(dir, a+b+"x"), "")
		}
	}
	must(t, os.MkdirAll(filepath.Join(dir, "a", "empty", "too"), 0o777))
	slices.Sort(keys)
	rapid.Check(t, func(t *rapid.T) {
		l := blob.Listing{
			Prefix: rapid.StringMatching(`(a/|b/)?[ab/-]{0,2}`).Draw(t, "prefix"), MaxKeys: rapid.IntRange(1, 6).Draw(t, "page"),
			StartAfter: rapid.StringMatching(`[ab/-]{0,4}`).Draw(t, "after"),
			Delimiter:  rapid.SampledFrom([]string{"", "/", "-", "/a"}).Draw(t, "delimiter"),
		}
		var got, want []string
		for _, key := range keys {
			rest, ok := strings.CutPrefix(key, l.Prefix)
			if !ok || key <= l.StartAfter {
				continue
			}
			if head, _, ok := strings.Cut(rest, l.Delimiter); ok && l.Delimiter != "" {
				key = l.Prefix + head + l.Delimiter
			}
			if key != l.StartAfter {
				want = append(want, key)
			}
		}
		for store := blob.Dir(dir); ; {
			page, err := store.List(t.Context(), l)
			if err != nil {
				t.Fatal(err)
			}
			for _, info := range page.Objects {
				page.Prefixes = append(page.Prefixes, info.Key)
			}
			got = append(got, slices.Sorted(slices.Values(page.Prefixes))...)
			if l.Token = page.Next; l.Token == "" {
				break
			}
			if rapid.Bool().Draw(t, "forget") {
				store = blob.Dir(dir)
			}
		}
		if want = slices.Compact(want); !slices.Equal(got, want) {
			t.Fatalf("listed\n%q, want\n%q", got, want)
		}
	})
}

func BenchmarkFolderListing(b *testing.B) {
	for _, files := range []int{10_000, 200_000} {
		b.Run(fmt.Sprint(files), func(b *testing.B) {
			dir := b.TempDir()
			for i := range files {
				must(b, os.WriteFile(filepath.Join(dir, fmt.Sprintf("photo-%d.jpg", i)), nil, 0o666))
			}
			for b.Loop() {
				if n := len(blobtest.Keys(b, blob.Dir(dir), "", "")); n != files {
					b.Fatalf("listed %d", n)
				}
			}
			b.ReportMetric(float64(b.N*files)/b.Elapsed().Seconds(), "keys/s")
		})
	}
}
