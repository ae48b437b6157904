package acceptance

import (
	"context"
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/maprun/maprun/internal/blob"
	"github.com/maprun/maprun/parent"
)

const itemsFile = "buckets/data/items.json"

func TestTheBucketIsReadAgainIfNoChildHadStarted(t *testing.T) {
	s := newSite(t, "")
	x := s.failed(mapOver(standard, fromBucket), "{}")
	same(t, "the error", *s.describe(x).Error, "States.ItemReaderFailed")
	s.write(itemsFile, "[0,1,oops]")
	same(t, "the error for a bad item", s.redrive(x, parent.Failed).Error, "States.ItemReaderFailed")
	s.ran()
	s.write(itemsFile, "[5,6]")
	same(t, "the plan", s.dryRun(parent.RedriveRequest{Name: x}), parent.RunPlan{ReadAgain: true})
	s.redrive(x, parent.Succeeded)
	s.ran("a(5) a(6)")
	s.counted(x, "SUCCEEDED succeeded=2 written=2")
}

func TestNoChildStartsWithoutTheWritersLocation(t *testing.T) {
	s := newSite(t, "")
	s.write(itemsFile, "[0]")
	x := s.failed(mapOver(standard, fromBucket+strings.Replace(toBucket, "data", "later", 1)), "{}")
	same(t, "the error", s.redrive(x, parent.Failed).Error, "States.ResultWriterFailed")
	same(t, "the number of calls", len(s.allTasks()), 0)
	s.write("buckets/later/readme", "")
	s.write(itemsFile, "[5]")
	s.redrive(x, parent.Succeeded)
	s.ran("a(5)")
}

func TestTheItemsFirstReadAreUsedOnceAChildHasStarted(t *testing.T) {
	s := newSite(t, "")
	s.write(itemsFile, "[0,1,2]")
	s.fail("a(0)")
	x := s.failed(mapOver(standard, fromBucket), "{}")
	s.write(itemsFile, "[7]")
	s.fail("a(1)")
	s.redrive(x, parent.Failed)
	must(t, os.Remove(filepath.Join(s.dir, itemsFile)))
	s.repair()
	s.redrive(x, parent.Succeeded)
	s.ran("a(0) a(1) a(1) a(2)")
}

func TestAnInterpolationErrorStartsANewMapRun(t *testing.T) {
	s := newSite(t, "")
	x := s.failed(mapOver(standard, `, OutputPath: "$[0].name"`), "[0,1]")
	same(t, "the error", *s.describe(x).Error, "States.Runtime")
	same(t, "the plan", s.dryRun(parent.RedriveRequest{Name: x}), parent.RunPlan{NewRun: true, Unstarted: 2})
	s.define("a", func(context.Context, json.RawMessage) (json.RawMessage, error) { return []byte(`{"name":1}`), nil })
	runs := s.redrive(x, parent.Succeeded).MapRuns
	s.ran("a(0) a(1)")
	if len(runs) != 2 || runs[0].MapRunArn == runs[1].MapRunArn || runs[1].RedriveCount != 0 {
		t.Errorf("the Map Runs are %+v", runs)
	}
}

func TestAMapsRetryStartsANewRunAndARedriveTakesTheLatest(t *testing.T) {
	s := newSite(t, "")
	s.fail("a(1)")
	x := s.begin(mapOver(standard, ", Retry: [{ErrorEquals: [States.ALL], MaxAttempts: 1, IntervalSeconds: 0.001}]"), "[0,1]")
	s.ends(x, parent.Failed)
	s.ran("a(0) a(1) a(0) a(1)")
	s.repair()
	runs := s.redrive(x, parent.Succeeded).MapRuns
	s.ran("a(1)")
	if len(runs) != 2 || runs[0].RedriveCount != 0 || runs[1].RedriveCount != 1 {
		t.Errorf("the Map Runs are %+v", runs)
	}
}

// manifest gives each file that a manifest names, with the inputs of its records.
// folder is "" or such as "Redrive-1".
func (s *site) manifest(x, folder string) string {
	s.t.Helper()
	run := *s.mapRun(x).MapRunArn
	base := "out/" + run[strings.LastIndex(run, ":")+1:] + "/"
	read := func(key string) []byte {
		data, err := os.ReadFile(filepath.Join(s.dir, "buckets", "data", key))
		must(s.t, err)
		return data
	}
	var m struct {
		ResultFiles map[string][]struct{ Key string }
	}
	must(s.t, json.Unmarshal(read(path.Join(base, folder, "manifest.json")), &m))
	var files []string
	for _, status := range []string{"SUCCEEDED", "FAILED", "PENDING"} {
		for _, file := range m.ResultFiles[status] {
			var records []struct{ Input string }
			must(s.t, json.Unmarshal(read(file.Key), &records))
			text := strings.TrimPrefix(file.Key, base) + ":"
			for _, r := range records {
				text += r.Input
			}
			files = append(files, text)
		}
	}
	return strings.Join(files, " ")
}

func TestEachRedriveWritesUnderRedriveN(t *testing.T) {
	eachChildType(t, func(t *testing.T, childType string) {
		s := newSite(t, "")
		s.fail("a(1)")
		x := s.failed(mapOver(childType, toBucket), numbers(4))
		s.redrive(x, parent.Failed)
		s.fail("a(3)")
		s.redrive(x, parent.Failed)
		s.repair()
		mentions(t, string(s.redrive(x, parent.Succeeded).Output), "/Redrive-3/manifest.json")
		const kept = "SUCCEEDED_0.json:0 Redrive-1/SUCCEEDED_0.json: "
		for folder, want := range map[string]string{
			"":          "SUCCEEDED_0.json:0 FAILED_0.json:1 PENDING_0.json:23",
			"Redrive-1": kept + "Redrive-1/FAILED_0.json:1 Redrive-1/PENDING_0.json:23",
			"Redrive-2": kept + "Redrive-2/SUCCEEDED_0.json:12 Redrive-2/FAILED_0.json:3",
			"Redrive-3": kept + "Redrive-2/SUCCEEDED_0.json:12 Redrive-3/SUCCEEDED_0.json:3",
		} {
			same(t, "the manifest in "+folder, s.manifest(x, folder), want)
		}
	})
}

func TestAMapRunThatWaitsForExpressChildrenClosesBeforeItIsRedriven(t *testing.T) {
	s := newSite(t, "")
	s.hold("a(0)")
	x := s.begin(mapOver(express, toBucket), "[0,1]")
	s.untilHeld(1)
	s.stop(x)
	must(t, s.tryRedrive(x))
	same(t, "the Map Run's count meanwhile", *s.mapRun(x).RedriveCount, 0)
	s.counted(x, "RUNNING pending=1 running=1")
	s.release()
	s.ends(x, parent.Succeeded)
	s.ran("a(0) a(1)")
	same(t, "the first manifest", s.manifest(x, ""), "SUCCEEDED_0.json:0 PENDING_0.json:1")
	same(t, "the second", s.manifest(x, "Redrive-1"), "SUCCEEDED_0.json:0 Redrive-1/SUCCEEDED_0.json:1")
}

// slowToStop makes the first call of a ignore its cancellation, until finish is called.
func (s *site) slowToStop() (started <-chan struct{}, finish func()) {
	began, gate := make(chan struct{}), make(chan struct{})
	s.define("a", func(_ context.Context, input json.RawMessage) (json.RawMessage, error) {
		s.define("a", nil)
		close(began)
		<-gate
		return input, nil
	})
	finish = sync.OnceFunc(func() { close(gate) })
	s.t.Cleanup(finish)
	return began, finish
}

func TestAMapRunThatIsStoppingStandardChildrenClosesBeforeItIsRedriven(t *testing.T) {
	s := newSite(t, "")
	started, finish := s.slowToStop()
	x := s.begin(mapOver(standard, toBucket), "[0,1]")
	<-started
	s.stop(x)
	must(t, s.tryRedrive(x))
	same(t, "the Map Run's count meanwhile", *s.mapRun(x).RedriveCount, 0)
	s.ran("a(0)")
	finish()
	s.ends(x, parent.Succeeded)
	s.ran("a(0) a(1)")
	same(t, "the first manifest", s.manifest(x, ""), "FAILED_0.json:0 PENDING_0.json:1")
}

// slowBuckets holds back the reading and writing of objects of one name, until its gate is closed.
type slowBuckets struct {
	blob.Store
	name string
	gate chan struct{}
}

func (b slowBuckets) wait(ctx context.Context, ref blob.Ref) error {
	if path.Base(ref.Key) == b.name {
		select {
		case <-b.gate:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (b slowBuckets) Open(ctx context.Context, ref blob.Ref) (blob.Object, error) {
	if err := b.wait(ctx, ref); err != nil {
		return nil, err
	}
	return b.Store.Open(ctx, ref)
}

func (b slowBuckets) Upload(ctx context.Context, ref blob.Ref, contentType string) (blob.Upload, error) {
	if err := b.wait(ctx, ref); err != nil {
		return nil, err
	}
	return b.Store.Upload(ctx, ref, contentType)
}

func TestTheBucketIsReadAgainAfterAStopDuringTheReading(t *testing.T) {
	gate := make(chan struct{})
	s := newSite(t, "", func(o *parent.Options) { o.BucketStore = slowBuckets{blob.Folder(o.Buckets), "items.json", gate} })
	s.write(itemsFile, "[0]")
	x := s.begin(mapOver(standard, fromBucket), "{}")
	s.stop(x)
	s.ends(x, parent.Aborted)
	s.write(itemsFile, "[5]")
	close(gate)
	s.redrive(x, parent.Succeeded)
	s.ran("a(5)")
}

func TestAMapRunThatIsWritingResultsClosesBeforeItIsRedriven(t *testing.T) {
	gate := make(chan struct{})
	s := newSite(t, "", func(o *parent.Options) { o.BucketStore = slowBuckets{blob.Folder(o.Buckets), "manifest.json", gate} })
	s.fail("a(1)")
	x := s.begin(mapOver(standard, toBucket), "[0,1]")
	s.until("the export", func() bool {
		run, err := s.extra.DescribeMapRun(s.ctx, x)
		return err == nil && run.Phase == "writing results"
	})
	s.stop(x)
	s.repair()
	must(t, s.tryRedrive(x))
	s.counted(x, "RUNNING succeeded=1 failed=1")
	s.ran("a(0) a(1)")
	close(gate)
	s.ends(x, parent.Succeeded)
	s.ran("a(1)")
	same(t, "the first manifest", s.manifest(x, ""), "SUCCEEDED_0.json:0 FAILED_0.json:1")
	same(t, "the second", s.manifest(x, "Redrive-1"), "SUCCEEDED_0.json:0 Redrive-1/SUCCEEDED_0.json:1")
}
