//go:build integration

package integration

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/maprun/maprun/internal/blob/blobtest"
)

// keyFor has MinIO issue a key that may do these things to the bucket's objects, and nothing else.
func keyFor(b *bucket, actions ...string) credentials.Value {
	b.t.Helper()
	policy := fmt.Sprintf(`{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":["%s"],"Resource":["arn:aws:s3:::%s/*"]}]}`,
		strings.Join(actions, `","`), b.name)
	role, err := credentials.NewSTSAssumeRole(b.server.endpoint, credentials.STSAssumeRoleOptions{
		AccessKey: blobtest.AccessKey, SecretKey: blobtest.SecretKey, Location: blobtest.Region, Policy: policy})
	must(b.t, err)
	key, err := role.GetWithContext(nil)
	must(b.t, err)
	return key
}

// signedAs returns the same folder, with other keys in its environment.
func (w *workdir) signedAs(key credentials.Value) *workdir {
	other := *w
	other.env = append(slices.Clip(w.env), "AWS_ACCESS_KEY_ID="+key.AccessKeyID, "AWS_SECRET_ACCESS_KEY="+key.SecretAccessKey, "AWS_SESSION_TOKEN="+key.SessionToken)
	return &other
}

func (w *workdir) wantWorkerGot(want string) {
	w.t.Helper()
	if got, _ := os.ReadFile(filepath.Join(w.dir, "runs")); string(got) != want {
		w.t.Errorf("the worker got %q, want %q", got, want)
	}
}

func TestNoChildStartsWithoutAccessToTheReaderAndTheWriter(t *testing.T) {
	for want, lone := range map[string]string{"States.ItemReaderFailed": "s3:PutObject", "States.ResultWriterFailed": "s3:GetObject"} {
		t.Run(want, func(t *testing.T) {
			w, b := newWorkdir(t), newBucket(t)
			b.put("items.jsonl", []byte("1\n2\n"))
			restricted := w.signedAs(keyFor(b, lone))
			for _, args := range [][]string{
				{"map", b.url("items.jsonl"), "--name", "job", "--out", b.url("out"), "-j", "1", "--", "tee", "-a", "runs"},
				{"redrive", "job"},
			} {
				_, said := restricted.run(1, args...)
				wantSaid(t, said, want)
				wantSaid(t, strings.ToLower(said), "denied")
				w.wantWorkerGot("")
			}
			b.put("items.jsonl", []byte("3\n4\n"))
			w.signedAs(keyFor(b, "s3:GetObject", "s3:PutObject")).run(0, "redrive", "job")
			w.wantWorkerGot("3\n4\n")
			w.run(0, "verify", "job")
		})
	}
}

// serveUsers starts a server, with MinIO's root key as its own. The function that it
// returns runs a command there as a user, and gives all that the command printed.
func (w *workdir) serveUsers() func(user string, wantStatus int, args ...string) string {
	cmd := w.command("serve", "--listen", "127.0.0.1:0")
	log, err := cmd.StderrPipe()
	must(w.t, err)
	must(w.t, cmd.Start())
	w.t.Cleanup(func() { _ = cmd.Wait() })
	var url, said string
	for lines := bufio.NewScanner(log); url == ""; said += lines.Text() {
		if !lines.Scan() {
			w.t.Fatal("the server did not start: " + said)
		}
		url = regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(lines.Text())
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()
	return func(user string, wantStatus int, args ...string) string {
		w.t.Helper()
		key := credentials.Value{AccessKeyID: user, SecretAccessKey: user + "-secret"}
		stdout, stderr := w.signedAs(key).run(wantStatus, append([]string{"--server", url}, args...)...)
		return stdout + stderr
	}
}

func TestARunReachesBucketsAsItsRunUserWhoeverAsks(t *testing.T) {
	w, b := newWorkdir(t), newBucket(t)
	b.put("items.json", []byte("[1,2]"))
	config := "functions: {work: {command: [sh, -c, 'test -e fixed && tee -a runs']}}\n" +
		"machines: {job: {definition: job.yaml, owner: ann, delegates: [bob, eve]}}\n" +
		"users:\n  eve: {accessKey: eve, secretKey: eve-secret}\n"
	for user, key := range map[string]credentials.Value{"ann": keyFor(b, "s3:GetObject", "s3:PutObject"), "bob": keyFor(b, "s3:GetObject")} {
		config += fmt.Sprintf("  %s: {accessKey: %[1]s, secretKey: %[1]s-secret, buckets: {accessKey: %q, secretKey: %q, sessionToken: %q}}\n",
			user, key.AccessKeyID, key.SecretAccessKey, key.SessionToken)
	}
	w.write("maprun.yaml", config)
	w.write("job.yaml", fmt.Sprintf(`
StartAt: Each
States:
  Each:
    Type: Map
    MaxConcurrency: 1
    ItemReader: {Resource: "arn:aws:states:::s3:getObject", ReaderConfig: {InputType: JSON}, Parameters: {Bucket: %s, Key: items.json}}
    ResultWriter: {Resource: "arn:aws:states:::s3:putObject", Parameters: {Bucket: %[1]s, Prefix: out}}
    ItemProcessor:
      ProcessorConfig: {Mode: DISTRIBUTED, ExecutionType: STANDARD}
      StartAt: Work
      States:
        Work: {Type: Task, Resource: "arn:aws:lambda:us-east-1:123456789012:function:work", End: true}
    End: true
`, b.name))
	as := w.serveUsers()

	// bob cannot write, and eve has no key. Neither's run borrows ann's or the server's.
	for user, want := range map[string]string{"bob": "States.ResultWriterFailed", "eve": "add users.eve.buckets to the config"} {
		wantSaid(t, as(user, 1, "run", "job", "--name", user), want)
		wantSaid(t, as("ann", 1, "redrive", user), want)
		wantSaid(t, as("ann", 1, "resume", user), want)
	}
	if keys := b.keys("out/"); len(keys) > 0 {
		t.Errorf("they wrote %q", keys)
	}

	// ann's run has her key, whoever takes it up.
	wantSaid(t, as("ann", 1, "run", "job", "--name", "ann"), "States.ExceedToleratedFailureThreshold")
	wantSaid(t, as("bob", 1, "redrive", "ann"), "States.ExceedToleratedFailureThreshold")
	w.write("fixed", "")
	wantSaid(t, as("eve", 0, "resume", "ann"), "/Redrive-2/manifest.json")
	w.wantWorkerGot("1\n2\n")
	as("eve", 0, "verify", "ann")
}
