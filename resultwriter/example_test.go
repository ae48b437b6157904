package resultwriter_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/maprun/maprun/resultwriter"
)

var outcomes = []resultwriter.Record{
	{Index: 0, Status: resultwriter.Succeeded, Input: []byte(`{"photo":"a.jpg"}`), Output: []byte(`{"width":640}`)},
	{Index: 1, Status: resultwriter.Failed, Input: []byte(`{"photo":"b.jpg"}`), Error: "Corrupt", Cause: "no header"},
}

func Example() {
	dir, err := os.MkdirTemp("", "results")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	// For a real bucket, use resultwriter.S3(resultwriter.S3Options{}).
	w := resultwriter.New(context.Background(), resultwriter.Dir(dir), resultwriter.Export{
		Bucket: "results", Prefix: "thumbs", MapRunArn: "run-1",
		Format: resultwriter.Format{Transformation: resultwriter.Items, OutputType: resultwriter.JSONL},
	})
	defer w.Abort()
	for _, r := range outcomes {
		if err := w.Add(&r); err != nil {
			log.Fatal(err)
		}
	}
	manifest, err := w.Finish()
	if err != nil {
		log.Fatal(err)
	}

	lines, _ := os.ReadFile(filepath.Join(dir, manifest.Failed[0].Key))
	fmt.Printf("%s\n%s", manifest.Key, lines)
	// Output:
	// thumbs/run-1/manifest.json
	// {"index":1,"status":"FAILED","input":{"photo":"b.jpg"},"error":"Corrupt","cause":"no header"}
}

func ExampleCSV() {
	table := resultwriter.NewCSV(os.Stdout)
	defer table.Abort()
	for _, r := range outcomes {
		if err := table.Add(&r); err != nil {
			log.Fatal(err)
		}
	}
	if err := table.Finish(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// index,status,input.photo,output.width,error,cause
	// 0,SUCCEEDED,a.jpg,640,,
	// 1,FAILED,b.jpg,,Corrupt,no header
}
