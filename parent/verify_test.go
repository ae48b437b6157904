package parent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/maprun/maprun/internal/blob"
	"github.com/maprun/maprun/parent"
)

// hookedBuckets calls a function, once it is set, before the next object is opened.
type hookedBuckets struct {
	blob.Store
	beforeOpen atomic.Pointer[func()]
}

func (b *hookedBuckets) Open(ctx context.Context, ref blob.Ref) (blob.Object, error) {
	if hook := b.beforeOpen.Swap(nil); hook != nil {
		(*hook)()
	}
	return b.Store.Open(ctx, ref)
}

func TestARedriveDuringVerifyIsNotTakenForDamage(t *testing.T) {
	definition := fmt.Appendf(nil, `{"StartAt":"First","States":{
		"First":{"Type":"Map","Next":"Second","ResultPath":null,
			"ResultWriter":{"Resource":"arn:aws:states:::s3:putObject","Parameters":{"Bucket":"output","Prefix":"results"}},
			"ItemProcessor":{"ProcessorConfig":{"Mode":"DISTRIBUTED","ExecutionType":"STANDARD"},"StartAt":"Pass",
				"States":{"Pass":{"Type":"Pass","End":true}}}},
		"Second":{"Type":"Map","End":true,
			"ItemProcessor":{"ProcessorConfig":{"Mode":"DISTRIBUTED","ExecutionType":"STANDARD"},"StartAt":"Work",
				"States":{"Work":{"Type":"Task","Resource":%q,"End":true}}}}}}`, functionArn+"work")
	var fixed atomic.Bool
	work := func(_ context.Context, input json.RawMessage) (json.RawMessage, error) {
		if !fixed.Load() {
			return nil, errors.New("broken")
		}
		return input, nil
	}
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "output"), 0o700); err != nil {
		t.Fatal(err)
	}
	buckets := &hookedBuckets{Store: blob.Folder(dir)}
	e := open(t, parent.Options{BucketStore: buckets, Functions: map[string]parent.Func{"work": work}})
	x := run(t, e, definition, numbers(3))

	// Verify has read the counts of both runs by the time it opens the first one's manifest.
	buckets.beforeOpen.Store(new(func() {
		fixed.Store(true)
		_, err := e.Redrive(t.Context(), parent.RedriveRequest{Name: x.Name})
		if err == nil {
			x, err = e.Wait(t.Context(), x.Name)
		}
		if err != nil {
			t.Error(err)
		}
	}))
	report, err := e.Verify(t.Context(), x.Name)
	if x.Status != parent.Succeeded {
		t.Fatalf("the redrive left the execution %s", x.Status)
	}
	if err != nil || len(report.Problems) > 0 || report.MapRuns != 2 || report.Children != 6 {
		t.Errorf("verify: %+v, %v", report, err)
	}
}
