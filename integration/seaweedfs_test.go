//go:build integration

package integration

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/maprun/maprun/internal/blob/blobtest"
)

// startSeaweedFS runs a store on loopback until the test ends.
func startSeaweedFS(t *testing.T) *server {
	t.Helper()
	weed, err := exec.LookPath("weed")
	if err != nil {
		t.Fatal("SeaweedFS's weed is not on PATH; install it (conda-forge calls it seaweedfs), or run .ci/run")
	}
	dir := t.TempDir()
	identities := filepath.Join(dir, "s3.json")
	must(t, os.WriteFile(identities, fmt.Appendf(nil,
		`{"identities":[{"name":"test","credentials":[{"accessKey":%q,"secretKey":%q}],"actions":["Admin","Read","Write","List"]}]}`,
		blobtest.AccessKey, blobtest.SecretKey), 0o600))
	args := []string{
		"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=64", "-volume.max=1000", "-volume.minFreeSpace=64MiB",
		"-s3", "-s3.config=" + identities, "-s3.port.iceberg=0",
	}
	// The ports are all held at once, so that no two are the same.
	var held []net.Listener
	for _, service := range []string{"s3", "master", "volume", "filer"} {
		for _, flag := range []string{"port", "port.grpc"} {
			l, err := net.Listen("tcp", "127.0.0.1:0")
			must(t, err)
			held = append(held, l)
			args = append(args, fmt.Sprintf("-%s.%s=%d", service, flag, l.Addr().(*net.TCPAddr).Port))
		}
	}
	for _, l := range held {
		l.Close()
	}

	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	cmd := exec.CommandContext(t.Context(), weed, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.Env = []string{"HOME=" + dir, "TMPDIR=" + dir, "AWS_EC2_METADATA_DISABLED=true"}
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // the test's context has killed it
		log.Close()
	})
	s, err := connect(held[0].Addr().String())
	if err != nil {
		said, _ := os.ReadFile(log.Name())
		t.Fatalf("%v\n%s", err, said)
	}
	return s
}
