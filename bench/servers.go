//go:build linux

package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"time"
)

func freeAddress() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer l.Close()
	return l.Addr().String(), nil
}

// background starts a program that runs until the trial ends, and waits until it is ready.
func (t *trial) background(ready func() bool, program string, args ...string) (pid int, err error) {
	output, err := os.CreateTemp(".", "log")
	if err != nil {
		return 0, err
	}
	defer output.Close()
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // it only ends by being killed, or with a log that says why
		close(exited)
	}()
	t.cleanup(func() {
		_ = cmd.Process.Kill()
		<-exited
	})
	for deadline := time.After(time.Minute); !ready(); {
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-t.ctx.Done():
		case <-deadline:
		case <-exited:
		}
		said, _ := os.ReadFile(output.Name())
		return 0, fmt.Errorf("%s did not come up:\n%s", program, said)
	}
	return cmd.Process.Pid, nil
}

func answers(url string) func() bool {
	return func() bool {
		response, err := http.Get(url)
		if err != nil {
			return false
		}
		response.Body.Close()
		return response.StatusCode == http.StatusOK
	}
}
