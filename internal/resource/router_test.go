package resource

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/maprun/maprun/internal/config"
	"github.com/maprun/maprun/internal/rawjson"
	"github.com/maprun/maprun/internal/task"
)

const (
	prefix    = "arn:aws:states:::"
	lambdaARN = "arn:aws:lambda:eu-west-1:123456789012:function:"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_ACCESS_KEY_ID": "SERVER", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_PROFILE": "",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		_ = os.Setenv(name, value)
	}
	os.Exit(m.Run())
}

var funcs = map[string]task.Func{
	"echo": func(_ context.Context, input json.RawMessage) (json.RawMessage, error) { return input, nil },
	"fail": func(context.Context, json.RawMessage) (json.RawMessage, error) {
		return nil, task.Error{Name: "Boom", Cause: "why"}
	},
}

func open(t testing.TB, o Options) *Router {
	r := New(o)
	t.Cleanup(r.Close)
	return r
}

func run(r *Router, resource, input string) task.Result {
	return r.Run(context.Background(), &task.Task{Resource: resource, Input: []byte(input), MaxOutput: 10_000})
}

// want checks that the output holds a text, or that "Error: Cause" does.
func want(t testing.TB, r task.Result, text string) {
	t.Helper()
	got := r.Error + ": " + r.Cause
	if r.Error == "" {
		got = string(r.Output)
		if compact, err := rawjson.Compact(r.Output); err != nil || string(compact) != got {
			t.Errorf("the output is not compact JSON: %s", got)
		}
	}
	if !strings.Contains(got, text) {
		t.Errorf("got %.600s\nwant %s", got, text)
	}
}

func serveHTTP(t testing.TB, h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func TestFunctionResources(t *testing.T) {
	var hints []string
	r := open(t, Options{Funcs: funcs, Notice: func(s string) { hints = append(hints, s) },
		Config: &config.Config{Resources: map[string]string{prefix + "sns:publish": "echo"}}})
	const invoke = prefix + "lambda:invoke"
	for _, tt := range []struct{ resource, input, want string }{
		{lambdaARN + "echo", `[1.0]`, `[1.0]`},
		{"arn:aws-cn:lambda:cn-north-1:123456789012:function:echo:live", `[2]`, `[2]`},
		{lambdaARN + "fail", `1`, `Boom: why`},
		{prefix + "sns:publish", `{"Message":"hi"}`, `{"Message":"hi"}`},
		{prefix + "sqs:sendMessage", `{}`, `States.Runtime: nothing serves the resource`},
		{invoke, `{"FunctionName":"echo","Payload":{"a":1.0}}`, `{"ExecutedVersion":"$LATEST","Payload":{"a":1.0},"SdkHttpMetadata":`},
		{invoke, `{"FunctionName":"echo","Payload":null}`, `"Payload":{},`},
		{invoke, `{"FunctionName":"echo","Payload":"[ 1 ]"}`, `"Payload":[1],`},
		{invoke, `{"FunctionName":"echo","Payload":"text"}`, `"Payload":"text",`},
		{invoke, `{"FunctionName":"123456789012:function:echo:7"}`, `"ExecutedVersion":"7"`},
		{invoke, `{"FunctionName":"echo","Qualifier":"live","LogType":"Tail"}`, `"$LATEST","LogResult":""`},
		{invoke, `{"FunctionName":"fail"}`, `Boom: why`},
		{invoke, `{"FunctionName":"fail","InvocationType":"Event"}`, `"StatusCode":202`},
		{invoke, `{"FunctionName":"fail","InvocationType":"Event"}`, `{"Payload":"",`},
		{invoke, `{"FunctionName":"fail","InvocationType":"DryRun"}`, `"StatusCode":204`},
		{invoke, `{"FunctionName":"gone","InvocationType":"DryRun"}`, `Lambda.ResourceNotFoundException`},
		{invoke, `{"FunctionName":"gone"}`, `Lambda.ResourceNotFoundException`},
		{invoke, `{"FunctionName":"echo","InvocationType":"Later"}`, `InvocationType is "Later"`},
		{invoke, `{"FunctionName":"echo","Paylod":1}`, `"Paylod" is not supported`},
		{invoke, `{}`, `FunctionName is required`},
		{invoke, `{"FunctionName":"echo","Payload":"` + strings.Repeat("x", 9900) + `"}`, task.ErrorTooLarge},
	} {
		want(t, run(r, tt.resource, tt.input), tt.want)
	}
	if len(hints) != 1 || !strings.Contains(hints[0], "Boom: why") {
		t.Errorf("hints: %q", hints)
	}
}

func TestCheck(t *testing.T) {
	r := open(t, Options{Funcs: funcs, Config: &config.Config{
		Functions: map[string]config.Function{"lost": {Command: []string{"no-such-program"}}, "far": {AWS: &config.Lambda{}}},
		Resources: map[string]string{prefix + "sns:publish": "typo"},
	}})
	for _, tt := range []struct{ resource, target, want string }{
		{lambdaARN + "echo:$LATEST", "", "<nil>"},
		{lambdaARN + "far", "", "<nil>"},
		{prefix + "lambda:invoke.waitForTaskToken", "", "<nil>"},
		{prefix + "lambda:invoke", lambdaARN + "ecco", `"ecco" (the known ones are echo, fail, far, lost)`},
		{lambdaARN + "lost", "", `"no-such-program" not found`},
		{prefix + "sns:publish", "", `function "typo"`},
		{prefix + "aws-sdk:s3:createBucket", "", "nothing serves the resource"},
		{prefix + "aws-sdk:s3:getObject", "", "needs buckets"},
		{prefix + "http:invoke", "", "add one under connections"},
	} {
		if got := fmt.Sprint(r.Check(tt.resource, tt.target)); !strings.Contains(got, tt.want) {
			t.Errorf("Check(%s, %s) = %s, want %s", tt.resource, tt.target, got, tt.want)
		}
	}
}

func TestViewAddsOneCommand(t *testing.T) {
	r := open(t, Options{Funcs: funcs})
	view := r.With("fail", config.Function{Command: []string{"echo", "hello {{.}}"}, Placeholders: true})
	want(t, run(view, lambdaARN+"fail", `"you"`), `"hello you"`)
	want(t, run(view, prefix+"lambda:invoke", `{"FunctionName":"fail","Payload":"me"}`), `"hello me"`)
	want(t, run(view, lambdaARN+"echo", `[1]`), `[1]`)
	view.Close()
	want(t, run(r, lambdaARN+"fail", `1`), `Boom`)
	want(t, run(r, lambdaARN+"echo", `[1]`), `[1]`)
}

func TestRateIsSharedByViewsAndHoldsForRemoteCalls(t *testing.T) {
	cfg := &config.Config{Functions: map[string]config.Function{"echo": {Rate: "60/m"}}}
	for _, remote := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			o := Options{Config: cfg, Funcs: funcs}
			if remote {
				o = Options{Config: cfg, Remote: task.NewFunctions(task.Options{Funcs: funcs})}
			}
			r := open(t, o)
			if err := r.Check(lambdaARN+"echo", ""); err != nil {
				t.Error(err)
			}
			start := time.Now()
			var wg sync.WaitGroup
			for range 11 {
				wg.Go(func() { want(t, run(r.With("other", config.Function{}), lambdaARN+"echo", `[1]`), `[1]`) })
			}
			wg.Wait()
			if took := time.Since(start); took != 10*time.Second {
				t.Errorf("remote %v: took %v, want 10s", remote, took)
			}
		})
	}
}

func TestFunctionOnAWS(t *testing.T) {
	endpoint := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		switch body, _ := io.ReadAll(r.Body); string(body) {
		case `"throw"`:
			w.Header().Set("X-Amz-Function-Error", "Unhandled")
			fmt.Fprint(w, `{"errorType":"Boom","errorMessage":"why"}`)
		case `"throttle"`:
			w.Header().Set("X-Amzn-Errortype", "TooManyRequestsException")
			http.Error(w, `{"message":"slow down"}`, http.StatusTooManyRequests)
		default:
			_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
			scope := strings.Split(credential, "/")
			w.Header().Set("X-Amz-Executed-Version", "3")
			fmt.Fprintf(w, `"%s %s %s %s"`, scope[0], scope[2], strings.Split(r.URL.Path, "/")[3], r.URL.RawQuery)
		}
	})
	cfg := &config.Config{Functions: map[string]config.Function{"far": {AWS: &config.Lambda{ARN: lambdaARN + "real", Endpoint: endpoint}}}}
	r := open(t, Options{Config: cfg})
	want(t, run(r, lambdaARN+"far", `1`), `"SERVER eu-west-1 `+lambdaARN+`real "`)
	want(t, run(r, prefix+"lambda:invoke", `{"FunctionName":"far:live"}`), `{"ExecutedVersion":"3","Payload":"SERVER eu-west-1 `+lambdaARN+`real Qualifier=live"`)
	want(t, run(r, lambdaARN+"far", `"throw"`), `Boom: {"errorType":"Boom","errorMessage":"why"}`)
	want(t, run(r, lambdaARN+"far", `"throttle"`), `Lambda.TooManyRequestsException: `)
	want(t, run(r, lambdaARN+"real", `1`), task.ErrorNotFound)

	r = open(t, Options{Config: &config.Config{Functions: cfg.Functions,
		Users: map[string]config.User{"ann": {Buckets: &config.Credentials{AccessKey: "ANN", SecretKey: "dummy"}}, "bob": {}}}})
	for user, text := range map[string]string{"ann": `"ANN `, "bob": `"bob" has no bucket credentials`} {
		want(t, r.Run(context.Background(), &task.Task{Resource: lambdaARN + "far", Input: []byte("1"), User: user}), text)
	}
}

func BenchmarkFunc(b *testing.B) {
	r := open(b, Options{Funcs: funcs})
	for name, t := range map[string]*task.Task{
		"arn":    {Resource: lambdaARN + "echo", Input: []byte(`{"id":1}`)},
		"invoke": {Resource: prefix + "lambda:invoke", Input: []byte(`{"FunctionName":"echo","Payload":{"id":1}}`)},
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if got := r.Run(b.Context(), t); got.Error != "" {
					b.Fatal(got.Cause)
				}
			}
		})
	}
}
