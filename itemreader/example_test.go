package itemreader_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/maprun/maprun/itemreader"
)

func Example() {
	// A folder stands in for S3 here; itemreader.S3 gives the real thing.
	dir, err := os.MkdirTemp("", "buckets")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	if err := os.Mkdir(filepath.Join(dir, "shop"), 0o700); err != nil {
		log.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "shop", "orders.csv"), []byte("id;total\n007;1,50\n008;12\n"), 0o600); err != nil {
		log.Fatal(err)
	}

	err = itemreader.Read(context.Background(), itemreader.Folder(dir), itemreader.Request{
		Resource:  itemreader.GetObject,
		Arguments: []byte(`{"Bucket": "shop", "Key": "orders.csv"}`),
		Config:    itemreader.Config{InputType: "CSV"},
	}, func(item itemreader.Item) error {
		fmt.Printf("%s from %s\n", item.Value, item.Source)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// {"id":"007","total":"1,50"} from s3://shop/orders.csv
	// {"id":"008","total":"12"} from s3://shop/orders.csv
}
