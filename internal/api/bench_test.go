package api

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"testing"
)

// BenchmarkExecutions runs small executions from start to finish, 32 clients to a core.
// The clients share the process, so their work counts too.
func BenchmarkExecutions(b *testing.B) {
	for _, kind := range []string{standard, express} {
		b.Run(kind, func(b *testing.B) {
			s := newSite(b, "", nil)
			client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}
			post := func(action, body string) (out struct{ ExecutionArn, Status string }) {
				response, err := client.Do(s.request(awsPrefix+action, body))
				if err != nil {
					b.Error(err)
					return out
				}
				defer response.Body.Close()
				text, _ := io.ReadAll(response.Body)
				if json.Unmarshal(text, &out) != nil || bytes.Contains(text, []byte("__type")) {
					b.Errorf("%s gave %s", action, text)
				}
				return out
			}
			machine, action := s.create("m", passOnly, ""), "StartExecution"
			if kind == express {
				machine, action = s.create("x", passOnly, express), "StartSyncExecution"
			}
			start := `{"stateMachineArn":"` + *machine + `","input":"{\"n\":1}"}`
			b.SetParallelism(32)
			b.ReportAllocs()
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					for x := post(action, start); x.Status != "SUCCEEDED" && !b.Failed(); {
						x = post("DescribeExecution", `{"executionArn":"`+x.ExecutionArn+`"}`)
					}
				}
			})
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "executions/s")
		})
	}
}
