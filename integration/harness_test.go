//go:build integration

package integration

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/testcontainers/testcontainers-go"
	miniocontainer "github.com/testcontainers/testcontainers-go/modules/minio"

	"github.com/maprun/maprun/internal/blob/blobtest"
)

const defaultMinioImage = "quay.io/minio/minio:RELEASE.2025-09-07T16-13-09Z"

var (
	minioServer *server // shared by every test
	scratch     string  // holds built programs until the tests end
)

func TestMain(m *testing.M) {
	if err := withMinio(m); err != nil {
		fmt.Fprintln(os.Stderr, "integration:", err)
		os.Exit(1)
	}
}

func withMinio(m *testing.M) (err error) {
	ctx := context.Background()
	if err := findDocker(ctx); err != nil {
		return fmt.Errorf("no Docker engine answers (%w); start one, or run: .ci/with-docker make integration", err)
	}
	image := cmp.Or(os.Getenv("MINIO_IMAGE"), defaultMinioImage)
	container, err := miniocontainer.Run(ctx, image,
		miniocontainer.WithUsername(blobtest.AccessKey), miniocontainer.WithPassword(blobtest.SecretKey),
		testcontainers.WithEnv(map[string]string{"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}))
	defer func() { err = errors.Join(err, testcontainers.TerminateContainer(container)) }()
	if err != nil {
		return fmt.Errorf("cannot start MinIO from %s: %w; set MINIO_IMAGE to an image that this engine has", image, err)
	}
	address, err := container.ConnectionString(ctx)
	if err != nil {
		return err
	}
	if minioServer, err = connect(address); err != nil {
		return err
	}
	if scratch, err = os.MkdirTemp("", "maprun-integration-"); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	m.Run()
	return nil
}

func findDocker(ctx context.Context) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // how testcontainers says that it found no socket
			err = fmt.Errorf("%v", cause)
		}
	}()
	provider, err := testcontainers.NewDockerProvider()
	if err != nil {
		return err
	}
	return provider.Health(ctx)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A server is a running S3 store. Its client shares no code with maprun's.
type server struct {
	endpoint string
	client   *minio.Client
	buckets  atomic.Int64
}

// connect waits for the store at address to serve requests.
func connect(address string) (*server, error) {
	client, err := minio.New(address, &minio.Options{
		Creds: credentials.NewStaticV4(blobtest.AccessKey, blobtest.SecretKey, ""), Region: blobtest.Region,
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	for {
		if _, err = client.ListBuckets(ctx); err == nil {
			return &server{endpoint: "http://" + address, client: client}, nil
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("the store at %s never became ready: %w", address, err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// A bucket belongs to one test. Its methods fail that test on any error.
type bucket struct {
	t      testing.TB
	server *server
	name   string
}

// newBucket makes an empty bucket in MinIO.
func newBucket(t testing.TB) *bucket { return minioServer.newBucket(t) }

func (s *server) newBucket(t testing.TB) *bucket {
	t.Helper()
	b := &bucket{t, s, fmt.Sprint("test-", s.buckets.Add(1))}
	must(t, s.client.MakeBucket(t.Context(), b.name, minio.MakeBucketOptions{}))
	return b
}

func (b *bucket) url(key string) string { return "s3://" + b.name + "/" + key }

func (b *bucket) put(key string, body []byte) {
	b.t.Helper()
	_, err := b.server.client.PutObject(b.t.Context(), b.name, key, bytes.NewReader(body), int64(len(body)), minio.PutObjectOptions{})
	must(b.t, err)
}

func (b *bucket) get(key string) []byte {
	b.t.Helper()
	obj, err := b.server.client.GetObject(b.t.Context(), b.name, key, minio.GetObjectOptions{})
	must(b.t, err)
	defer obj.Close()
	body, err := io.ReadAll(obj)
	must(b.t, err)
	return body
}

func (b *bucket) remove(key string) {
	b.t.Helper()
	must(b.t, b.server.client.RemoveObject(b.t.Context(), b.name, key, minio.RemoveObjectOptions{}))
}

func (b *bucket) keys(prefix string) (keys []string) {
	b.t.Helper()
	for obj := range b.server.client.ListObjectsIter(b.t.Context(), b.name, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		must(b.t, obj.Err)
		keys = append(keys, obj.Key)
	}
	return keys
}

// openUploads counts a key's multipart uploads that are neither completed nor
// aborted. Given no key, MinIO would count those of every bucket.
func (b *bucket) openUploads(key string) (n int) {
	b.t.Helper()
	for upload := range b.server.client.ListIncompleteUploads(b.t.Context(), b.name, key, true) {
		must(b.t, upload.Err)
		n++
	}
	return n
}

var builds sync.Map // package path to func() (string, error)

// build compiles a main package, such as "./cmd/maprun", the first time that a
// test asks for it, and returns the program's path.
func build(t testing.TB, pkg string) string {
	t.Helper()
	once, _ := builds.LoadOrStore(pkg, sync.OnceValues(func() (string, error) {
		program := filepath.Join(scratch, pkg, filepath.Base(pkg))
		if runtime.GOOS == "windows" {
			program += ".exe"
		}
		cmd := exec.Command("go", "build", "-trimpath", "-o", program, pkg)
		cmd.Dir, cmd.Env = "..", append(os.Environ(), "CGO_ENABLED=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("go build %s: %w\n%s", pkg, err, out)
		}
		return program, nil
	}))
	program, err := once.(func() (string, error))()
	must(t, err)
	return program
}

// A workdir is an empty folder in which a test runs maprun against MinIO.
type workdir struct {
	t   testing.TB
	dir string
	// env is added to the environment, and a later entry wins. Append
	// blobtest.Env(proxy.URL) to go through a proxy.
	env []string
}

func newWorkdir(t testing.TB) *workdir {
	return &workdir{t, t.TempDir(), append(blobtest.Env(minioServer.endpoint), "MAPRUN_STATE=")}
}

// write makes a file in the folder and returns its path.
func (w *workdir) write(name, body string) string {
	w.t.Helper()
	path := filepath.Join(w.dir, name)
	must(w.t, os.MkdirAll(filepath.Dir(path), 0o777))
	must(w.t, os.WriteFile(path, []byte(body), 0o777))
	return path
}

// command prepares maprun for a test that starts, signals or kills it itself.
// The end of the test kills it too.
func (w *workdir) command(args ...string) *exec.Cmd {
	w.t.Helper()
	cmd := exec.CommandContext(w.t.Context(), build(w.t, "./cmd/maprun"), args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = w.dir, append(os.Environ(), w.env...), 10*time.Second
	return cmd
}

// run runs maprun to its end, and fails the test on any other exit status.
func (w *workdir) run(wantStatus int, args ...string) (stdout, stderr string) {
	w.t.Helper()
	var out, log strings.Builder
	cmd := w.command(args...)
	cmd.Stdout, cmd.Stderr = &out, &log
	err := cmd.Run()
	if got := cmd.ProcessState.ExitCode(); got != wantStatus {
		w.t.Fatalf("maprun %s: exit status %d (%v), want %d\n%s", strings.Join(args, " "), got, err, wantStatus, &log)
	}
	return out.String(), log.String()
}
