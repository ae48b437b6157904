// Package blobtest holds what tests of buckets share: the suite that every Store
// must pass, an S3 server in memory, and a proxy that injects faults. Everything
// listens on loopback and stops when its test ends.
package blobtest

import (
	"bytes"
	"encoding/xml"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/maprun/maprun/internal/blob"
)

// The credentials of every test store.
const (
	AccessKey = "maprun-test"
	SecretKey = "maprun-test-secret"
	Region    = "us-east-1"
)

// Options returns the options for a test store at endpoint.
func Options(endpoint string) blob.S3Options {
	return blob.S3Options{Endpoint: endpoint, Region: Region, AccessKey: AccessKey, SecretKey: SecretKey}
}

// Env returns the variables that point an AWS client at a test store and keep
// it from every other.
func Env(endpoint string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + endpoint, "AWS_ENDPOINT_URL_S3=" + endpoint, "AWS_REGION=" + Region,
		"AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey, "AWS_SESSION_TOKEN=", "AWS_PROFILE=",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull, "AWS_EC2_METADATA_DISABLED=true",
	}
}

// Setenv sets Env(endpoint) for the rest of the test.
func Setenv(t testing.TB, endpoint string) {
	for _, pair := range Env(endpoint) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

// A Server is an S3 store in memory. It checks no credentials.
type Server struct {
	URL     string
	Handler http.Handler // for serving it another way, such as over TLS
	t       testing.TB
	backend *s3mem.Backend
}

// NewServer starts a Server that has the given buckets.
func NewServer(t testing.TB, buckets ...string) *Server {
	s := &Server{t: t, backend: s3mem.New()}
	s.Handler = gofakes3.New(s.backend).Server()
	server := httptest.NewUnstartedServer(s.Handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // it complains of clients that hang up
	server.Start()
	t.Cleanup(server.Close)
	s.URL = server.URL
	for _, name := range buckets {
		s.MakeBucket(name)
	}
	return s
}

// MakeBucket adds a bucket.
func (s *Server) MakeBucket(name string) {
	s.t.Helper()
	if err := s.backend.CreateBucket(name); err != nil {
		s.t.Fatal(err)
	}
}

// Store returns a new client of the server.
func (s *Server) Store() blob.Store { return blob.S3(Options(s.URL)) }

// OpenUploads counts a bucket's multipart uploads that are neither completed nor aborted.
func (s *Server) OpenUploads(bucket string) int {
	s.t.Helper()
	res := httptest.NewRecorder()
	s.Handler.ServeHTTP(res, httptest.NewRequest(http.MethodGet, "/"+bucket+"?uploads", nil))
	var list struct{ Upload []struct{} }
	if err := xml.Unmarshal(res.Body.Bytes(), &list); err != nil {
		s.t.Fatal(err)
	}
	return len(list.Upload)
}

// Put stores an object or fails the test.
func Put(t testing.TB, s blob.Store, bucket, key string, body []byte) blob.Info {
	t.Helper()
	info, err := blob.Put(t.Context(), s, blob.Ref{Bucket: bucket, Key: key}, "", body)
	if err != nil {
		t.Fatal(err)
	}
	return info
}

// Get returns an object or fails the test.
func Get(t testing.TB, s blob.Store, bucket, key string) []byte {
	t.Helper()
	body, err := blob.ReadAll(t.Context(), s, blob.Ref{Bucket: bucket, Key: key})
	if err != nil {
		t.Fatal(err)
	}
	return body
}

// Keys returns the keys under a prefix or fails the test.
func Keys(t testing.TB, s blob.Store, bucket, prefix string) []string {
	t.Helper()
	var keys []string
	for info, err := range blob.All(t.Context(), s, blob.Listing{Bucket: bucket, Prefix: prefix}) {
		if err != nil {
			t.Fatal(err)
		}
		keys = append(keys, info.Key)
	}
	return keys
}

// drain reads a request's body and puts it back. Until then a server does not
// notice that the client has gone.
func drain(r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
}
