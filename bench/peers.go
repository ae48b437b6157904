//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
)

// installed finds a program where peers/setup puts its package, or else on PATH.
func installed(pkg, name string) (string, error) {
	for _, candidate := range []string{filepath.Join(os.Getenv("PEERS_DIR"), pkg, "bin", name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf(`%s is %w; "make bench-setup" installs it`, name, errSkipped)
}

func xargs(t *trial) error {
	program, err := installed("findutils", "xargs")
	if err != nil {
		return err
	}
	return overFile(t, itemsFile, theirID, program, "-P", processes, "-d", `\n`, "-n", "1", "/bin/echo")
}

func gnuParallel(t *trial) error {
	program, err := installed("parallel", "parallel")
	if err != nil {
		return err
	}
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	os.Setenv("PARALLEL_HOME", dir)
	os.Setenv("PARALLEL_SHELL", "/bin/sh")
	os.Setenv("PATH", filepath.Dir(program)+":"+os.Getenv("PATH")) // for the Perl beside it
	return overFile(t, itemsFile, theirID, program, "--plain", "-j", processes, "--joblog", "joblog", "/bin/echo")
}

// peer runs a peer that needs a server. Its driver checks its results.
func peer(name string) func(*trial) error {
	return func(t *trial) error {
		cmd := exec.CommandContext(t.ctx, filepath.Join(t.root, "bench", "peers", "run"), name, strconv.Itoa(t.n))
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		var stderr bytes.Buffer
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		if cmd.ProcessState.ExitCode() == exitSkipped {
			return fmt.Errorf(`%w; "make bench-setup" installs it`, errSkipped)
		} else if err != nil {
			return fmt.Errorf("%w\n%s", err, &stderr)
		}
		out = bytes.TrimSpace(out)
		t.phases[run] = new(timing)
		return json.Unmarshal(out[bytes.LastIndexByte(out, '\n')+1:], t.phases[run])
	}
}
