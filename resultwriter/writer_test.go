package resultwriter_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/maprun/maprun/internal/blob"
	"github.com/maprun/maprun/internal/blob/blobtest"
	rw "github.com/maprun/maprun/resultwriter"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still change it
	m.Run()
}

const arn = "arn:aws:states:us-east-1:111122223333:mapRun:etl/Rows:id"

func write(ctx context.Context, store rw.Store, e rw.Export, records ...rw.Record) (rw.Manifest, error) {
	e.Bucket, e.MapRunArn = "out", arn
	w := rw.New(ctx, store, e)
	for _, r := range records {
		if err := w.Add(&r); err != nil {
			return rw.Manifest{}, err
		}
	}
	m, err := w.Finish()
	if err != nil {
		return m, err
	}
	return m, rw.Verify(ctx, store, m)
}

func keys(files ...[]rw.File) (keys []string) {
	for _, f := range slices.Concat(files...) {
		keys = append(keys, fmt.Sprintf("%s:%d", f.Key, f.Records))
	}
	return keys
}

func TestManifestIsAWSs(t *testing.T) {
	for prefix, dir := range map[string]string{"res": "res/id/", "a&b/": "a&b/id/", "": "id/"} {
		store := rw.Dir(t.TempDir())
		m, err := write(t.Context(), store, rw.Export{Prefix: prefix, Format: format(rw.Compact, "")},
			success(`1`), rw.Record{Status: rw.Aborted}, success(`2`))
		must(t, err)
		want := fmt.Sprintf(`{"DestinationBucket":"out","MapRunArn":%q,"ResultFiles":{"FAILED":[{"Key":"%sFAILED_0.json","Size":%d}],`+
			`"PENDING":[],"SUCCEEDED":[{"Key":"%[2]sSUCCEEDED_0.json","Size":5}]}}`, arn, dir, len(blobtest.Get(t, store, "", dir+"FAILED_0.json")))
		if got := blobtest.Get(t, store, "", dir+"manifest.json"); string(got) != want || m.Key != dir+"manifest.json" {
			t.Errorf("%s holds\n%s, want\n%s", m.Key, got, want)
		}
	}
}

func TestRedriveListsEarlierSuccessesAndNewFailures(t *testing.T) {
	store, failure := rw.Dir(t.TempDir()), rw.Record{Status: rw.Failed}
	var m rw.Manifest
	want := []string{}
	for _, step := range []struct {
		redrive      int
		records      []rw.Record
		added, other []string
	}{
		{0, []rw.Record{success(`1`), failure, {Status: rw.Pending}}, []string{"id/SUCCEEDED_0.json:1"}, []string{"id/FAILED_0.json:1", "id/PENDING_0.json:1"}},
		{1, []rw.Record{failure, failure}, []string{"id/Redrive-1/SUCCEEDED_0.json:0"}, []string{"id/Redrive-1/FAILED_0.json:2"}},
		{2, []rw.Record{success(`2`)}, []string{"id/Redrive-2/SUCCEEDED_0.json:1"}, nil},
		{2, []rw.Record{success(`3`)}, []string{"id/Redrive-2/SUCCEEDED_1.json:1"}, nil},
	} {
		var err error
		m, err = write(t.Context(), store, rw.Export{Redrive: step.redrive, Earlier: m.Succeeded}, step.records...)
		must(t, err)
		want = append(want, step.added...)
		if got := keys(m.Succeeded, m.Failed, m.Pending); !slices.Equal(got, slices.Concat(want, step.other)) {
			t.Errorf("redrive %d lists %q, want %q and %q", step.redrive, got, want, step.other)
		}
	}
	if got := blobtest.Get(t, store, "", m.Succeeded[1].Key); string(got) != "[]" {
		t.Errorf("the file with no successes holds %q", got)
	}
}

func TestSplitFilesHoldEveryValueOnceInOrder(t *testing.T) {
	store := blobtest.NewServer(t, "out").Store()
	rapid.Check(t, func(r *rapid.T) {
		e := rw.Export{
			Format:       format(rw.Flatten, rapid.SampledFrom([]string{rw.JSON, rw.JSONL}).Draw(r, "type")),
			MaxFileBytes: rapid.Int64Range(2, 40).Draw(r, "limit"), // no array is shorter than []
		}
		var records []rw.Record
		var got, want []int
		for _, values := range rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, 999), 0, 3), 0, 8).Draw(r, "outputs") {
			output, _ := json.Marshal(append([]int{}, values...))
			records, want = append(records, success(string(output))), append(want, values...)
		}
		m, err := write(t.Context(), store, e, records...)
		if err != nil {
			r.Fatal(err)
		}
		var count int64
		for i, f := range m.Succeeded {
			body := blobtest.Get(t, store, "out", f.Key)
			if e.Format.OutputType == rw.JSONL {
				body = []byte("[" + strings.Join(strings.Fields(string(body)), ",") + "]")
			}
			var values []int
			if err := json.Unmarshal(body, &values); err != nil || f.Size > e.MaxFileBytes && f.Records > 1 ||
				f.Key != fmt.Sprintf("id/SUCCEEDED_%d.%s", i, strings.ToLower(e.Format.OutputType)) {
				r.Fatalf("%+v holds %s: %v", f, body, err)
			}
			got, count = append(got, values...), count+f.Records
		}
		if !slices.Equal(got, want) || count != int64(len(records)) {
			r.Fatalf("%d records gave %v in %d, want %v", len(records), got, count, want)
		}
	})
}

func TestArrayEndsWellRightAfterAFlush(t *testing.T) {
	store, large := rw.Dir(t.TempDir()), `"`+strings.Repeat("x", 300_000)+`"`
	m, err := write(t.Context(), store, rw.Export{Format: format(rw.Compact, "")}, success(large), success(large))
	must(t, err)
	if got := blobtest.Get(t, store, "", m.Succeeded[0].Key); string(got) != "["+large+","+large+"]" {
		t.Errorf("the file has %d bytes and ends in %q", len(got), got[len(got)-5:])
	}
}

func TestFailedExportLeavesNoManifestAndNoUpload(t *testing.T) {
	server := blobtest.NewServer(t, "out")
	proxy := blobtest.NewProxy(t, server.URL)
	o := blobtest.Options(proxy.URL)
	o.PartSize = 5 << 20
	records := []rw.Record{{Status: rw.Failed, Cause: strings.Repeat("x", 6<<20)}, success(`1`)}
	for _, name := range []string{"SUCCEEDED_0.json", "manifest.json"} {
		proxy.Inject(blobtest.When(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, name) }, blobtest.Refuse(403, "AccessDenied")))
		_, err := write(t.Context(), rw.S3(o), rw.Export{}, records...)
		left := blobtest.Keys(t, server.Store(), "out", "id/manifest")
		if !errors.Is(err, rw.ErrDenied) || len(left) > 0 || server.OpenUploads("out") > 0 {
			t.Errorf("refusing %s gave %v, and left %q and %d uploads", name, err, left, server.OpenUploads("out"))
		}
	}
	proxy.Inject(nil)
	_, err := write(t.Context(), rw.S3(o), rw.Export{}, records...)
	must(t, err)
}

func TestAbortedExportCannotFinish(t *testing.T) {
	store, r := rw.Dir(t.TempDir()), success(`1`)
	w := rw.New(t.Context(), store, rw.Export{MapRunArn: arn})
	must(t, w.Add(&r))
	w.Abort()
	if _, err := w.Finish(); err == nil || w.Add(&r) == nil || len(blobtest.Keys(t, store, "", "")) > 0 {
		t.Error("the export went on after Abort")
	}
}

func TestCheck(t *testing.T) {
	store := blobtest.NewServer(t, "out").Store()
	must(t, rw.Check(t.Context(), store, rw.Export{Bucket: "out", MapRunArn: arn}))
	if left := blobtest.Keys(t, store, "out", ""); len(left) > 0 {
		t.Errorf("Check left %q", left)
	}
	for want, e := range map[string]rw.Export{
		`no bucket "typo"`: {Bucket: "typo", MapRunArn: arn},
		"MapRunArn":        {Bucket: "out"},
		"OutputType":       {Bucket: "out", MapRunArn: arn, Format: format("", "XML")},
	} {
		if err := rw.Check(t.Context(), store, e); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestVerifyFindsDamage(t *testing.T) {
	for _, tt := range []struct{ key, from, to, want string }{
		{"id/SUCCEEDED_0.json", "1", "2", "SHA-256"},
		{"id/SUCCEEDED_0.json", "1", "11", "4 bytes, not 3"},
		{"id/manifest.json", "_0", "_1", "other files"},
		{"id/manifest.json", "}}", "", "no manifest"},
	} {
		store := rw.Dir(t.TempDir())
		m, err := write(t.Context(), store, rw.Export{Format: format(rw.Compact, "")}, success(`1`))
		must(t, err)
		blobtest.Put(t, store, "", tt.key, bytes.ReplaceAll(blobtest.Get(t, store, "", tt.key), []byte(tt.from), []byte(tt.to)))
		if err := rw.Verify(t.Context(), store, m); !errors.Is(err, rw.ErrMismatch) || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("got %v, want %s", err, tt.want)
		}
		must(t, store.Delete(t.Context(), blob.Ref{Key: tt.key}))
		if err := rw.Verify(t.Context(), store, m); !errors.Is(err, rw.ErrNoKey) {
			t.Errorf("without %s, got %v", tt.key, err)
		}
	}
}

var typical = rw.Record{
	Index: 123456, Status: rw.Succeeded, Name: "0b5e7c1e-6f0a-3c55-9d1b-5a7f2f4b8c11",
	ExecutionArn:    "arn:aws:states:us-east-1:111122223333:execution:etl/Rows:0b5e7c1e-6f0a-3c55-9d1b-5a7f2f4b8c11",
	StateMachineArn: "arn:aws:states:us-east-1:111122223333:stateMachine:etl/Rows",
	Input:           []byte(`{"id":"123456","photo":"2026/03/IMG_123456.jpg","owner":"someone@example.com"}`),
	Output:          []byte(`{"width":640,"height":480,"tags":["tree","sky"]}`),
	StartDate:       time.Unix(1772352000, 0), StopDate: time.Unix(1772352001, 0),
	RedriveStatus: "NOT_REDRIVABLE", RedriveStatusReason: "Execution is SUCCEEDED and cannot be redriven",
}

// adders returns the Add of each kind of writer.
func adders(t testing.TB) map[string]func(*rw.Record) error {
	table := rw.NewCSV(io.Discard)
	t.Cleanup(table.Abort)
	adds := map[string]func(*rw.Record) error{"CSV": table.Add}
	for _, name := range []string{rw.None, rw.Compact, rw.Flatten, rw.Items} {
		w := rw.New(t.Context(), rw.Dir(t.TempDir()), rw.Export{MapRunArn: arn, Format: format(name, "")})
		t.Cleanup(w.Abort)
		adds[name] = w.Add
	}
	return adds
}

func TestAddDoesNotAllocate(t *testing.T) {
	for name, add := range adders(t) {
		if n := testing.AllocsPerRun(2000, func() { must(t, add(&typical)) }); n > 0 {
			t.Errorf("%s: %v allocations a record", name, n)
		}
	}
}

func BenchmarkAdd(b *testing.B) {
	for name, add := range adders(b) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := add(&typical); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
