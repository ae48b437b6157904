package itemreader_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/maprun/maprun/internal/rawjson"
	"github.com/maprun/maprun/itemreader"
)

func listing(prefix string, c config) request {
	return request{Resource: itemreader.ListObjects, Arguments: fmt.Appendf(nil, `{"Bucket":"in","Prefix":%q}`, prefix), Config: c}
}

func localListing(dir, path string, c config) request {
	r := local(dir, path, c)
	r.Resource = itemreader.ListFiles
	return r
}

func flattened(c config) config {
	c.Transformation = "LOAD_AND_FLATTEN"
	return c
}

func keys(items []string) []string {
	for i, item := range items {
		items[i], _ = rawjson.String(rawjson.Member([]byte(item), "Key"))
	}
	return items
}

// pages is a store that lists as S3 may: with folder markers and empty pages.
type pages struct{ itemreader.Store }

func (pages) List(_ context.Context, l itemreader.Listing) (itemreader.Page, error) {
	return map[string]itemreader.Page{
		"":  {Objects: []itemreader.Info{{Key: "d/", ETag: `"0"`, Modified: time.Unix(5, 9e8)}}, Next: "2"},
		"2": {Next: "3"},
		"3": {Objects: []itemreader.Info{{Key: "d/a\n", ETag: `"1"`, Modified: time.Unix(6, 0), Size: 7, StorageClass: "GLACIER"}}},
	}[l.Token], nil
}

func TestListedObjects(t *testing.T) {
	const file = `"Etag":"\"1\"","Key":"d/a\n","LastModified":6,"Size":7,"StorageClass":"GLACIER"}`
	items, err := collect(pages{}, listing("", config{}))
	expect(t, items, err, `{"Etag":"\"0\"","Key":"d/","LastModified":5,"Size":0,"StorageClass":"STANDARD"} {`+file)
	items, err = collect(pages{}, listing("", config{FilesOnly: true}))
	expect(t, items, err, `{"Bucket":"in",`+file)
}

func TestBucketsAndFoldersListAlike(t *testing.T) {
	dir := folder(t, map[string]string{"in/p/a.jpg": "", "in/p/a/b.jpg": "", "in/p/a0.txt": "", "in/p/out/r": "", "in/q": ""})
	for _, tt := range []struct{ glob, exclude, want string }{
		{"", "", "a.jpg a/b.jpg a0.txt out/r"},
		{"*.jpg", "", "a.jpg"},
		{"**/*.{jpg,txt}", "", "a.jpg a/b.jpg a0.txt"},
		{"", "p/out/", "a.jpg a/b.jpg a0.txt"},
	} {
		c := config{Glob: tt.glob, Exclude: strings.Fields(tt.exclude)}
		items, err := collect(itemreader.Folder(dir), listing("p/", c))
		expect(t, keys(items), err, "p/"+strings.ReplaceAll(tt.want, " ", " p/"))
		items, err = collect(nil, localListing(filepath.Join(dir, "in"), "p", c))
		expect(t, keys(items), err, tt.want)
	}
}

func TestListedFiles(t *testing.T) {
	dir := folder(t, map[string]string{"d/a": "12", "elsewhere/b": ""})
	must(t, os.Chtimes(filepath.Join(dir, "d/a"), time.Time{}, time.Unix(86400, 0)))
	items, err := collect(nil, localListing(dir, "d", config{}))
	expect(t, items, err, fmt.Sprintf(`{"Key":"a","LastModified":86400,"Path":%q,"Size":2}`, filepath.Join("d", "a")))

	if err := os.Symlink("../elsewhere", filepath.Join(dir, "d/link")); err != nil {
		t.Skip("no symbolic links here:", err)
	}
	must(t, os.Symlink(".", filepath.Join(dir, "d/loop")))
	items, err = collect(nil, localListing(dir, "d", config{}))
	expect(t, keys(items), err, "a link/b")
	must(t, os.Symlink("gone", filepath.Join(dir, "d/broken")))
	items, err = collect(nil, localListing(dir, "d", config{}))
	expect(t, items, err, "!broken link")
}

// outOfOrder holds back the first file until a later one is open, and counts open files.
type outOfOrder struct {
	itemreader.Store
	laterOpened chan struct{}
	open        atomic.Int64
}

type countedObject struct {
	itemreader.Object
	open *atomic.Int64
}

func (o countedObject) Close() error {
	o.open.Add(-1)
	return o.Object.Close()
}

func (s *outOfOrder) Open(ctx context.Context, ref itemreader.Ref) (itemreader.Object, error) {
	switch ref.Key {
	case "000":
		<-s.laterOpened
	case "009":
		defer close(s.laterOpened)
	}
	o, err := s.Store.Open(ctx, ref)
	if err != nil {
		return nil, err
	}
	s.open.Add(1)
	return countedObject{o, &s.open}, nil
}

func TestFlatteningFetchesInParallelAndKeepsOrder(t *testing.T) {
	files := map[string]string{"in/_SUCCESS": ""}
	var want []string
	for i := range 100 {
		files[fmt.Sprintf("in/%03d", i)] = fmt.Sprintf("h%d\nx\ny\n", i)
		want = append(want, fmt.Sprintf(`{"h%d":"x"}s3://in/%03[1]d`, i), fmt.Sprintf(`{"h%d":"y"}s3://in/%03[1]d`, i))
	}
	dir := folder(t, files)
	for _, n := range []int{200, 3} {
		store := &outOfOrder{Store: itemreader.Folder(dir), laterOpened: make(chan struct{})}
		r := listing("", flattened(asCSV))
		r.MaxItems = int64(n)
		var items []string
		err := itemreader.Read(t.Context(), store, r, func(item itemreader.Item) error {
			items = append(items, string(item.Value)+item.Source)
			return nil
		})
		expect(t, items, err, strings.Join(want[:n], " "))
		if store.open.Load() != 0 {
			t.Errorf("%d files were left open", store.open.Load())
		}
	}
}

func TestFlatteningMixedFiles(t *testing.T) {
	long := strings.Repeat("\n", 1<<20)
	dir := folder(t, map[string]string{"a.gz": gzipped("1"), "b.zst": zstded("2"), "c.zst": zstded("3"), "d": "4" + long + "5", "e": "6\nx"})
	items, err := collect(nil, localListing(dir, ".", flattened(asJSONL)))
	expect(t, items, err, "!e: line 2")
	expect(t, items, nil, "1 2 3 4 5 6")
	items, err = collect(itemreader.Folder(dir), listing("", flattened(asJSONL)))
	expect(t, items, err, "!no such bucket")
}

func TestManifests(t *testing.T) {
	const inventory = `{"destinationBucket": "arn:aws:s3:::data", "fileFormat": "CSV", "fileSchema": "a, b", "files": [{"key": "1.csv.gz"}, {"key": "2.csv.gz"}]}`
	store := itemreader.Folder(folder(t, map[string]string{
		"data/1.csv.gz": gzipped(`"1","2"`), "data/2.csv.gz": gzipped(`"3","4"`),
		"in/inventory": inventory,
		"in/orc":       strings.Replace(inventory, "CSV", "ORC", 1),
		"in/other":     "{}",
		"in/athena":    "s3://data/1.csv.gz\r\ns3://data/2.csv.gz\n",
		"in/missing":   "s3://data/1.csv.gz\ns3://data/3.csv.gz\n",
	}))
	athena := given("a", "b")
	athena.ManifestType = "ATHENA_DATA"
	for _, tt := range []struct {
		key    string
		config config
		want   string
	}{
		{"inventory", config{InputType: "MANIFEST"}, twoRows},
		{"inventory", config{ManifestType: "S3_INVENTORY"}, twoRows},
		{"orc", config{InputType: "MANIFEST"}, `!s3://in/orc..."ORC"`},
		{"other", config{InputType: "MANIFEST"}, "!destinationBucket"},
		{"athena", athena, twoRows},
		{"missing", athena, "!no such key...3.csv.gz"},
		{"other", athena, "!s3://in/other: line 1...s3://bucket/key"},
	} {
		items, err := collect(store, object(tt.key, tt.config))
		expect(t, items, err, tt.want)
	}
}
