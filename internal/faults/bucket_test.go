//go:build unix

package faults

import (
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/maprun/maprun/internal/blob/blobtest"
)

// withBucket gives the job a bucket named "jobs", behind a proxy.
func (j *job) withBucket() (*blobtest.Server, *blobtest.Proxy) {
	server := blobtest.NewServer(j, "jobs")
	proxy := blobtest.NewProxy(j, server.URL)
	j.env = append(j.env, blobtest.Env(proxy.URL)...)
	return server, proxy
}

// onceWorking applies f from when the first worker has started.
func (j *job) onceWorking(f blobtest.Fault) blobtest.Fault {
	return blobtest.When(func(*http.Request) bool {
		_, err := os.Stat(j.path("runs"))
		return err == nil
	}, f)
}

// The integration tests take the bucket away for a whole minute.
func TestShortOutageIsRiddenOut(t *testing.T) {
	for name, state := range map[string]string{"results": ".maprun", "state and results": "s3://jobs/state"} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t)
			j.env = append(j.env, "MAPRUN_STATE="+state)
			_, proxy := j.withBucket()
			var dropped atomic.Int64
			proxy.Inject(j.onceWorking(blobtest.For(time.Second, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
				dropped.Add(1)
				blobtest.Drop(w, r, store)
			})))
			j.run(0, j.withWorker(6, "", "-j 2 --out s3://jobs/out"))
			if dropped.Load() == 0 {
				t.Error("no request met the outage")
			}
			j.wantFinished(6, 0)
		})
	}
}

func TestBucketThatGoesMissing(t *testing.T) {
	j := newJob(t)
	server, proxy := j.withBucket()
	blobtest.Put(t, server.Store(), "jobs", "items.txt", []byte(numbers(6)))
	start := strings.Replace(j.withWorker(6, "", "-j 2 --out s3://jobs/out"), "items.txt", "s3://jobs/items.txt", 1)
	proxy.Inject(j.onceWorking(blobtest.Refuse(http.StatusNotFound, "NoSuchBucket")))
	j.run(1, start).says("States.ResultWriterFailed", "jobs", "maprun redrive job")
	proxy.Inject(nil)
	j.run(0, "maprun redrive job")
	j.wantFinished(6, 0)
}
