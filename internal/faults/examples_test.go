//go:build unix

package faults

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func newExample(t *testing.T, name string) *job {
	j := newJob(t)
	j.must(os.CopyFS(j.dir, os.DirFS(filepath.Join("../../examples", name))))
	for _, left := range []string{".maprun", "bootstrap"} { // by someone who tried it in place
		j.remove(left)
	}
	return j
}

// followReadme runs the README's maprun commands, and returns the last one.
func (j *job) followReadme() (last *process) {
	j.Helper()
	for line := range strings.Lines(j.read("README.md")) {
		if variable, ok := strings.CutPrefix(line, "export "); ok {
			j.env = append(j.env, strings.TrimSpace(variable))
		} else if strings.HasPrefix(line, "maprun ") {
			last = j.run(0, line)
		}
	}
	return last
}

func TestLogsExample(t *testing.T) {
	j := newExample(t, "logs")
	j.followReadme().says("output.requests,output.visitors,output.serverErrors,output.bytes", ",10,6,3,42501,", ",14,5,4,72256,")
	j.run(0, "maprun verify march").says("3 children")
}

func TestThrottledExample(t *testing.T) {
	j := newExample(t, "throttled")
	server := j.prepare("throttled -port 0")
	server.Stdout = nil
	pipe, err := server.StdoutPipe()
	j.must(err)
	server.start()
	t.Cleanup(func() { _ = server.Wait() }) // the end of the test kills it
	log := bufio.NewReader(pipe)
	greeting, err := log.ReadString('\n')
	j.must(err)
	address := strings.TrimSpace(strings.TrimPrefix(greeting, "Listening on "))
	for _, name := range []string{"maprun.yaml", "quotes.yaml"} {
		j.write(name, strings.ReplaceAll(j.read(name), "127.0.0.1:8090", address))
	}

	table := j.followReadme().says("P001,DE,4202,2250,", "P040,FR,2830,1860,").stdout.String()
	if got := strings.Count(table, ",SUCCEEDED,"); got != 40 {
		t.Errorf("%d parcels have a price, want 40", got)
	}
	j.run(0, "maprun verify quotes")
	j.must(server.Process.Kill())
	refusals, _ := io.ReadAll(log)
	// A slow machine may never be too fast. Without the pause there would be dozens.
	if n := strings.Count(string(refusals), "Too fast"); n > 12 {
		t.Errorf("the server refused %d calls", n)
	}
}

func TestLambdaExample(t *testing.T) {
	j := newExample(t, "lambda")
	j.must(os.Symlink(filepath.Join(programs, "lambda"), j.path("bootstrap")))
	j.followReadme().says(`,10,"[""E007""]"`, `,10,"[""E019""]"`, `,5,[]`)
	j.run(0, "maprun verify payroll").says("3 children and 1 result file")
}
