package itemreader_test

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/maprun/maprun/itemreader"
)

type order struct {
	ID    int64  `parquet:"id"`
	Name  string `parquet:"name"`
	URL   string `parquet:"url"`
	Cents int32  `parquet:"total,decimal(2:9)"`
	Note  string `parquet:"note"`
}

func newOrder(i int) order {
	hash := uint64(i+1) * 0x9e3779b97f4a7c15
	return order{int64(i), fmt.Sprint("customer ", hash%100_000), fmt.Sprintf("https://example.com/files/%016x%016x.jpg", hash, hash*hash),
		int32(hash % 99_999), []string{"", "leave at the door, please", "café", "second floor"}[hash>>62]}
}

// A generator writes orders for as long as more says so.
type generator func(w io.Writer, more func(i int) bool) error

func textGenerator(head, row, tail string) generator {
	return func(w io.Writer, more func(int) bool) error {
		b := bufio.NewWriter(w)
		fmt.Fprint(b, head)
		for i := 0; more(i); i++ {
			o := newOrder(i)
			fmt.Fprintf(b, row, o.ID, o.Name, o.URL, o.Cents/100, o.Cents%100, o.Note)
		}
		fmt.Fprint(b, tail)
		return b.Flush()
	}
}

func writeParquet(w io.Writer, more func(int) bool) error {
	p := parquet.NewGenericWriter[order](w, parquet.Compression(&parquet.Snappy), parquet.MaxRowsPerRowGroup(2_000_000))
	for i := 0; more(i); i++ {
		if _, err := p.Write([]order{newOrder(i)}); err != nil {
			return err
		}
	}
	return p.Close()
}

const jsonOrder = `{"id": %d, "name": "%s", "url": "%s", "total": %d.%02d, "note": "%s"}`

var (
	writeCSV   = textGenerator("id,name,url,total,note\n", "%d,%s,%s,%d.%02d,\"%s\"\n", "")
	writeJSONL = textGenerator("", jsonOrder+"\n", "")
	formats    = []struct {
		name   string
		config config
		write  generator
	}{
		{"csv", asCSV, writeCSV},
		{"jsonl", asJSONL, writeJSONL},
		{"json", asJSON, textGenerator("[\n", jsonOrder+",\n", "{}]")},
		{"text", asText, textGenerator("", "%d %s %s %d.%02d %s\n", "")},
		{"parquet", asParquet, writeParquet},
	}
)

// compare times maprun and a plain way of turning the same bytes into checked, compact JSON items.
func compare(b *testing.B, c config, write generator, plain func(data []byte, yield func([]byte)) error) {
	const rows = 100_000
	var data bytes.Buffer
	must(b, write(&data, func(i int) bool { return i < rows }))
	run := func(name string, read func(data []byte, yield func([]byte)) error) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(data.Len()))
			b.ReportAllocs()
			items := 0
			for b.Loop() {
				must(b, read(data.Bytes(), func([]byte) { items++ }))
			}
			if items != rows*b.N {
				b.Fatalf("read %d items", items)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(items), "ns/item")
		})
	}
	run("maprun", func(data []byte, yield func([]byte)) error {
		return itemreader.Read(b.Context(), oneObject{data: data}, object("f", c), func(item itemreader.Item) error {
			yield(item.Value)
			return nil
		})
	})
	run("plain", plain)
}

func BenchmarkCSV(b *testing.B) {
	compare(b, asCSV, writeCSV, func(data []byte, yield func([]byte)) error {
		r := csv.NewReader(bytes.NewReader(data))
		header, err := r.Read()
		if err != nil {
			return err
		}
		r.ReuseRecord = true
		object := map[string]string{}
		for {
			row, err := r.Read()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			for i, name := range header {
				object[name] = row[i]
			}
			item, err := json.Marshal(object)
			if err != nil {
				return err
			}
			yield(item)
		}
	})
}

func BenchmarkJSONL(b *testing.B) {
	compare(b, asJSONL, writeJSONL, func(data []byte, yield func([]byte)) error {
		var raw json.RawMessage
		var item bytes.Buffer
		for d := json.NewDecoder(bytes.NewReader(data)); d.More(); item.Reset() {
			if err := d.Decode(&raw); err != nil {
				return err
			}
			if err := json.Compact(&item, raw); err != nil {
				return err
			}
			yield(item.Bytes())
		}
		return nil
	})
}

// BenchmarkLargeFile reads a file of MAPRUN_BENCH_MB megabytes in each format and reports peak memory.
// A second process does the reading, so that writing the file does not count. It needs Linux.
//
//	MAPRUN_BENCH_MB=2000 go test ./itemreader -run '^$' -bench LargeFile -benchtime 1x
func BenchmarkLargeFile(b *testing.B) {
	megabytes, err := strconv.ParseInt(os.Getenv("MAPRUN_BENCH_MB"), 10, 64)
	if err != nil {
		b.Skip("set MAPRUN_BENCH_MB to the size of file to read")
	}
	for _, f := range formats {
		b.Run(f.name, func(b *testing.B) {
			if path := os.Getenv("MAPRUN_BENCH_FILE"); path != "" {
				readAndReport(b, local("", path, f.config))
				return
			}
			file, err := os.Create(filepath.Join(b.TempDir(), "large"))
			must(b, err)
			defer file.Close()
			written := &countingWriter{Writer: file}
			must(b, f.write(written, func(int) bool { return written.n < megabytes*1e6 }))
			b.SetBytes(written.n)
			for b.Loop() {
				cmd := exec.Command(os.Args[0], "-test.run=^$", "-test.benchtime=1x", "-test.bench=LargeFile/^"+f.name+"$")
				cmd.Env = append(os.Environ(), "MAPRUN_BENCH_FILE="+file.Name())
				out, err := cmd.CombinedOutput()
				var items, peakKiB float64
				if _, report, _ := bytes.Cut(out, []byte("report:")); err == nil {
					_, err = fmt.Sscan(string(report), &items, &peakKiB)
				}
				if err != nil {
					b.Fatalf("%v: %s", err, out)
				}
				b.ReportMetric(peakKiB/1024, "peak-MiB")
				b.ReportMetric(float64(cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())/items, "cpu-ns/item")
			}
		})
	}
}

func readAndReport(b *testing.B, r request) {
	items := 0
	must(b, itemreader.Read(b.Context(), nil, r, func(itemreader.Item) error { items++; return nil }))
	status, err := os.ReadFile("/proc/self/status")
	must(b, err)
	fmt.Printf("report: %d %s\n", items, regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1])
}

type countingWriter struct {
	io.Writer
	n int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	w.n += int64(len(p))
	return w.Writer.Write(p)
}
