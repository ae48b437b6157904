package parent_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/maprun/maprun/parent"
)

func TestANestedRunIsListedUnderTheChildThatStartedIt(t *testing.T) {
	const distributed = `"Type":"Map","End":true,"ItemProcessor":{"ProcessorConfig":{"Mode":"DISTRIBUTED","ExecutionType":"STANDARD"},`
	const definition = `{"StartAt":"Outer","States":{"Outer":{` + distributed + `"StartAt":"Inner","States":{"Inner":{` +
		distributed + `"StartAt":"P","States":{"P":{"Type":"Pass","End":true}}}}}}}}}`
	buckets := t.TempDir()
	if err := os.Mkdir(filepath.Join(buckets, "jobs"), 0o700); err != nil {
		t.Fatal(err)
	}
	var e *parent.Engine
	for i := range 2 { // the second has only the bucket to go by
		t.Setenv("XDG_CACHE_HOME", t.TempDir())
		var err error
		if e, err = parent.Open(t.Context(), parent.Options{State: "s3://jobs/state", Buckets: buckets}); err != nil {
			t.Fatal(err)
		}
		defer e.Close()
		if i == 0 {
			if _, err := e.Run(t.Context(), parent.StartRequest{Name: "job", Definition: []byte(definition), Input: []byte(`[[1],[1,2]]`)}); err != nil {
				t.Fatal(err)
			}
		}
	}
	page, err := e.Items(t.Context(), parent.ItemsRequest{Name: "job"})
	if err != nil || len(page.Items) != 2 {
		t.Fatalf("got %+v, %v", page, err)
	}
	for name, want := range map[string]int64{"job": 2, page.Items[0].ExecutionArn: 1, page.Items[1].ExecutionArn: 2} {
		if x, err := e.Describe(t.Context(), name); err != nil || len(x.MapRuns) != 1 || x.MapRuns[0].ItemCounts.Total != want {
			t.Errorf("%s has the runs %+v, %v; want one of %d items", name, x.MapRuns, err, want)
		}
	}
}
