//go:build unix

package transfer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/maprun/maprun/internal/blob"
	"github.com/maprun/maprun/internal/blob/blobtest"
	"github.com/maprun/maprun/internal/config"
	"github.com/maprun/maprun/internal/task"
)

// A rig runs one function on the bucket "data", through a proxy that can break.
// A process has one scratch folder, so tests with a rig do not run in parallel.
type rig struct {
	*Runner
	t      *testing.T
	server *blobtest.Server
	proxy  *blobtest.Proxy
}

func newRig(t *testing.T, f config.Function) rig {
	server := blobtest.NewServer(t, "data")
	proxy := blobtest.NewProxy(t, server.URL)
	f.Placeholders, f.Source, f.Save = true, "s3://data/in/", "s3://data/out/"
	cfg := &config.Config{Dir: t.TempDir(), Functions: map[string]config.Function{"f": f}}
	functions := task.NewFunctions(task.Options{Config: cfg})
	store := blob.S3(blobtest.Options(proxy.URL))
	runner := Wrap(functions, Options{Config: cfg, Buckets: func(string) blob.Store { return store }})
	t.Cleanup(runner.Close)
	t.Cleanup(functions.Close)
	return rig{runner, t, server, proxy}
}

func (r rig) put(name string, body []byte) {
	blobtest.Put(r.t, r.server.Store(), "data", "in/"+name, body)
}

func (r rig) run(name string) task.Result {
	return r.Run(r.t.Context(), &task.Task{Function: "f", Input: fmt.Appendf(nil, `{"Key":"in/%s"}`, name)})
}

func (r rig) wantNothingLeft() {
	r.t.Helper()
	if n := r.server.OpenUploads("data"); n > 0 {
		r.t.Errorf("%d uploads are open", n)
	}
	if r.space != nil {
		if left, _ := os.ReadDir(r.space.Dir()); len(left) > 0 {
			r.t.Errorf("left in scratch: %v", left)
		}
	}
}

var (
	piped   = config.Function{Command: []string{"cat"}, Pipe: true}
	asFiles = config.Function{Command: []string{"cp", "{{@in}}", "{{@out}}"}}
	noise   = sync.OnceValue(func() []byte { return blobtest.Noise(streamAbove + 1) })
)

func TestObjectsOfEverySizeComeThroughWhole(t *testing.T) {
	for _, f := range []config.Function{piped, asFiles} {
		r := newRig(t, f)
		for _, size := range []int{0, 100_000, task.InMemory + 1, streamAbove + 1} {
			r.put("a", noise()[:size])
			r.proxy.Inject(blobtest.On("GetObject", blobtest.Times(2, blobtest.CutAfter(50_000))))
			got := r.run("a")
			if want := fmt.Sprintf(`{"Bucket":"data","Key":"out/a","Size":%d}`, size); string(got.Output) != want {
				t.Fatalf("%v: output %s, cause %q; want %s", f.Command, got.Output, got.Cause, want)
			}
			if !bytes.Equal(blobtest.Get(t, r.server.Store(), "data", "out/a"), noise()[:size]) {
				t.Errorf("%v: %d bytes were not saved as they were", f.Command, size)
			}
			r.wantNothingLeft()
		}
	}
}

func TestNothingIsSavedAfterAFault(t *testing.T) {
	ranged := func(r *http.Request) bool { return r.Header.Get("Range") != "" }
	denied := blobtest.Refuse(http.StatusForbidden, "AccessDenied")
	breaksOff := func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		switch {
		case ranged(r):
			denied(w, r, store)
		case r.Method == http.MethodGet:
			blobtest.CutAfter(task.InMemory)(w, r, store)
		default:
			store.ServeHTTP(w, r)
		}
	}
	for _, tt := range []struct {
		name, key   string
		f           config.Function
		fault       blobtest.Fault
		error, text string
		final       bool
	}{
		{"gone", "missing", piped, nil, ErrorFetch, "no such key", true},
		{"archived", "a", asFiles, blobtest.Refuse(http.StatusForbidden, "InvalidObjectState"), ErrorFetch, "restore it", true},
		{"a download breaks off", "a", asFiles, breaksOff, ErrorFetch, "denied", true},
		{"a stream breaks off", "a", piped, breaksOff, task.ErrorFailed, "denied", false},
		{"an upload is refused", "a", piped, blobtest.On("UploadPart", denied), ErrorSave, "denied", true},
		{"the command fails late", "a", config.Function{Command: []string{"sh", "-c", "cat; exit 3"}, Pipe: true}, nil, task.ErrorFailed, "status 3", false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := newRig(t, tt.f)
			r.put("a", noise())
			r.proxy.Inject(tt.fault)
			if got := r.run(tt.key); got.Error != tt.error || !strings.Contains(got.Cause, tt.text) || got.Final != tt.final {
				t.Errorf("error %q, cause %.300q, final %v", got.Error, got.Cause, got.Final)
			}
			if saved := blobtest.Keys(t, r.server.Store(), "data", "out/"); len(saved) > 0 {
				t.Errorf("saved %v", saved)
			}
			r.wantNothingLeft()
		})
	}
}

// lateFunctions succeed just after their task has been given up.
type lateFunctions struct {
	giveUp func()
	prints bool
}

func (lateFunctions) Capacity(string) int { return 1 }

func (f lateFunctions) Run(_ context.Context, t *task.Task) task.Result {
	if f.prints {
		_, _ = t.Object.Sink().Write([]byte("late"))
	}
	f.giveUp()
	return task.Result{Output: []byte(`"late"`)}
}

func TestALateResultIsNotSaved(t *testing.T) {
	server, dir := blobtest.NewServer(t, "data"), t.TempDir()
	for _, save := range []string{"s3://data/{{.}}", "out/{{.}}"} {
		for _, prints := range []bool{false, true} {
			ctx, giveUp := context.WithCancel(t.Context())
			f := config.Function{Command: []string{"work"}, Save: save}
			runner := Wrap(lateFunctions{giveUp, prints}, Options{
				Config:  &config.Config{Dir: dir, Functions: map[string]config.Function{"f": f}},
				Buckets: func(string) blob.Store { return server.Store() },
			})
			got := runner.Run(ctx, &task.Task{Function: "f", Input: []byte(`"a"`)})
			runner.Close()
			if want := task.Cancelled(); got.Error != want.Error || got.Cause != want.Cause {
				t.Errorf("%s: error %q, cause %q", save, got.Error, got.Cause)
			}
		}
	}
	if saved := blobtest.Keys(t, server.Store(), "data", ""); len(saved) > 0 {
		t.Errorf("the bucket has %v", saved)
	}
	if saved, err := os.ReadDir(filepath.Join(dir, "out")); err != nil || len(saved) > 0 {
		t.Errorf("the folder has %v: %v", saved, err)
	}
}

func TestTransfersOverlapTheWork(t *testing.T) {
	const items = 4
	f := piped
	f.Processes = 1
	r := newRig(t, f)
	// No upload is let through until the one process has done every item.
	var uploads, tasks sync.WaitGroup
	uploads.Add(items)
	r.proxy.Inject(blobtest.On("PutObject", func(w http.ResponseWriter, request *http.Request, store http.Handler) {
		uploads.Done()
		uploads.Wait()
		store.ServeHTTP(w, request)
	}))
	for i := range items {
		r.put(fmt.Sprint(i), []byte("text"))
		tasks.Go(func() {
			if got := r.run(fmt.Sprint(i)); got.Error != "" {
				t.Error(got.Cause)
			}
		})
	}
	tasks.Wait()
}

func TestRoutes(t *testing.T) {
	const object, file = `{"Bucket":"b","Key":"in/x/a.tar.gz"}`, `{"Path":"in/x/a.txt"}`
	for _, tt := range []struct {
		source, fetch, save, item string
		inConfig                  bool
		want                      string // from, to and the local name; or a part of the error
	}{
		{source: "s3://b/in/", save: "s3://c/{{@stem}}.zip", item: object, want: "s3://b/in/x/a.tar.gz s3://c/x/a.tar.zip in.tar.gz"},
		{source: "s3://b/in/", save: "s3://b/{{Key}}.n", item: object, want: "s3://b/in/x/a.tar.gz s3://b/in/x/a.tar.gz.n in.tar.gz"},
		{save: "out/", item: object, want: "s3://b/in/x/a.tar.gz out/in/x/a.tar.gz in.tar.gz"},
		{source: "in", save: "out/", item: file, want: "in/x/a.txt out/x/a.txt a.txt"},
		{fetch: "{{.}}", save: "out/", item: `"/data/a.txt"`, want: "/data/a.txt out/data/a.txt a.txt"},
		{fetch: "{{.}}", save: "out/", item: `"../a.txt"`, want: "../a.txt out/a.txt a.txt"},
		{fetch: "{{.}}", save: "out/", item: `"s3://b/a.jpg[0]"`, want: "s3://b/a.jpg[0] out/a.jpg[0] in"},
		{fetch: "s3://{{b}}/{{k}}", save: "out/", item: `{"b":"b","k":"a"}`, want: "s3://b/a out/a in"},
		{fetch: "{{.}}", save: "out/", item: `"https://example.com/a"`, want: "not an S3 address"},
		{fetch: "in/{{.}}", save: "out/", item: `"../secret"`, want: "outside in/"},
		{fetch: "in/a", save: "{{.}}", item: `"/etc/x"`, want: "outside the working folder"},
		{fetch: "in/a", save: "{{.}}", item: `"s3://b/x"`, want: "outside the working folder"},
		{fetch: "in/a", save: "s3://b/out/{{.}}", item: `"x/../../y"`, want: "outside s3://b/out/"},
		{fetch: "in/a", save: "out/{{.}}", item: `""`, want: "names no file"},
		{inConfig: true, save: "out/", item: file, want: "with source"},
		{inConfig: true, source: "in", save: "out/", item: `{"Path":"/etc/passwd"}`, want: "not below in"},
		{inConfig: true, source: "s3://b/other", save: "out/", item: object, want: "not below s3://b/other"},
		{inConfig: true, fetch: "{{.}}", item: `"a"`, want: "must begin with a fixed"},
	} {
		f := config.Function{Command: []string{"cat", "{{@in}}"}, Placeholders: !tt.inConfig, Source: tt.source, Fetch: tt.fetch, Save: tt.save}
		plan, err := NewPlan(f, "/work")
		var route Route
		if err == nil {
			route, err = plan.Route([]byte(tt.item))
		}
		if err != nil {
			if !strings.Contains(err.Error(), tt.want) {
				t.Errorf("%+v: %v", tt, err)
			}
		} else if got := fmt.Sprint(route.From, route.To, " ", filepath.Base(plan.Object(route, "").In)); got != tt.want {
			t.Errorf("%+v: %s", tt, got)
		}
	}
}

// guard puts items through a Guard. The last has the destination of the second.
func guard(tb testing.TB, items, memory int) error {
	f := config.Function{Command: []string{"cat"}, Pipe: true, Source: "s3://b/in/", Save: "s3://b/out/{{@stem}}"}
	cfg := &config.Config{Functions: map[string]config.Function{"f": f}}
	g := Wrap(task.NewFunctions(task.Options{Config: cfg}), Options{Config: cfg}).NewGuard("f", "", false)
	defer g.Close()
	g.records.Memory = memory
	var err error
	for i := range items {
		err = errors.Join(err, g.Add(int64(i), fmt.Appendf(nil, `{"Bucket":"b","Key":"in/%d.jpg"}`, i), ""))
	}
	return errors.Join(err, g.Add(int64(items), []byte(`{"Key":"in/1.png"}`), ""), g.Finish(tb.Context()))
}

func TestAClashIsFoundBeyondWhatMemoryHolds(t *testing.T) {
	if err := guard(t, 5000, 8<<10); err == nil || !strings.Contains(err.Error(), "items 1 and 5000 have the same destination, s3://b/out/1,") {
		t.Error(err)
	}
}

func BenchmarkGuardOfAMillion(b *testing.B) {
	for b.Loop() {
		_ = guard(b, 1_000_000, guardMemory)
	}
}
