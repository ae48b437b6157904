// Command restate runs a parent workflow that calls, per item, a child handler with one step.
package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"

	restate "github.com/restatedev/sdk-go"
	"github.com/restatedev/sdk-go/server"

	"github.com/maprun/maprun/bench/peers/internal/bench"
)

func child(ctx restate.Context, in bench.Item) (bench.Item, error) {
	return restate.Run(ctx, func(restate.RunContext) (bench.Item, error) { return in, nil })
}

// parent keeps the window full, starting the next child as the oldest returns.
func parent(ctx restate.WorkflowContext, n int) ([]bench.Item, error) {
	var window []restate.ResponseFuture[bench.Item]
	var results []bench.Item
	for started := 0; len(results) < n; window = window[1:] {
		for ; started < n && len(window) < bench.Concurrency; started++ {
			window = append(window, restate.Service[bench.Item](ctx, "Child", "run").RequestFuture(bench.Item{ID: started}))
		}
		out, err := window[0].Response()
		if err != nil {
			return nil, err
		}
		results = append(results, out)
	}
	return results, nil
}

func post(url string, in, out any) error {
	resp, err := http.Post(url, "application/json", bytes.NewReader(bench.Must(json.Marshal(in))))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= 300 {
		body, _ := io.ReadAll(resp.Body)
		return fmt.Errorf("%s: %s: %s", url, resp.Status, body)
	}
	return json.NewDecoder(resp.Body).Decode(out)
}

func main() {
	admin := flag.String("admin", "", "admin API address")
	job := bench.Parse()

	handler := bench.Must(server.NewRestate().
		WithLogger(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}), true).
		Bind(restate.NewService("Child").Handler("run", restate.NewServiceHandler(child))).
		Bind(restate.NewWorkflow("Parent").Handler("run", restate.NewWorkflowHandler(parent))).
		Handler())
	l := bench.Must(net.Listen("tcp", "127.0.0.1:0"))
	srv := http.Server{Handler: handler, Protocols: new(http.Protocols)}
	srv.Protocols.SetUnencryptedHTTP2(true)
	go func() { bench.Check(srv.Serve(l)) }()
	bench.Check(post("http://"+*admin+"/deployments", map[string]string{"uri": "http://" + l.Addr().String()}, new(any)))

	// A first small run waits out partition start-up, off the clock.
	var items []bench.Item
	bench.Check(post("http://"+job.Addr+"/Parent/ready/run", 100, &items))

	job.Run(func() error {
		return post("http://"+job.Addr+"/Parent/job/run", job.N, &items)
	}, func() ([]bench.Item, error) { return items, nil })
}
