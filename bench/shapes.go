//go:build linux

package main

import (
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-lambda-go/lambda"

	"github.com/maprun/maprun/parent"
)

// The jobs in this file each differ from the plain one in a single way.

var fiveStates = mapJob{
	states: `"Do":{"Type":"Pass","Parameters":{"item.$":"$"},"Next":"First"},
		"First":{"Type":"Task","Resource":"` + function + `echo","InputPath":"$.item","ResultPath":"$.first","Next":"Check"},
		"Check":{"Type":"Choice","Choices":[{"Variable":"$.first.id","NumericGreaterThanEquals":0,"Next":"Second"}]},
		"Second":{"Type":"Task","Resource":"arn:aws:states:::lambda:invoke",
			"Parameters":{"FunctionName":"echo","Payload.$":"$.first"},"OutputPath":"$.Payload","Next":"Done"},
		"Done":{"Type":"Succeed"}`,
}

// payloads carry random text, which neither repeats nor compresses much.
func payloads(size int) mapJob {
	return mapJob{item: func(i int) string {
		noise := make([]byte, size*3/4)
		_, _ = rand.NewChaCha8([32]byte{byte(i), byte(i >> 8), byte(i >> 16)}).Read(noise)
		return fmt.Sprintf(`{"id":%d,"text":"%s"}`, i, base64.StdEncoding.EncodeToString(noise))
	}}
}

func selected(i int) string { return fmt.Sprintf(`{"id":%d,"at":%[1]d,"key":"photos/%[1]d.jpg"}`, i) }

var selector = mapJob{
	fields: `"ItemSelector":{"id.$":"$$.Map.Item.Value.id","at.$":"$$.Map.Item.Index",
		"key.$":"States.Format('photos/{}.jpg', $$.Map.Item.Value.id)"},`,
	want: selected,
}

var jsonata = mapJob{
	jsonata: true,
	states: `"Do":{"Type":"Task","Resource":"` + function + `echo","End":true,
		"Arguments":{"id":"{% $states.input.id %}","twice":"{% $states.input.id * 2 %}"},
		"Output":"{% {'id': $states.result.id, 'at': $states.result.twice / 2, 'key': 'photos/' & $states.input.id & '.jpg'} %}"}`,
	want: selected,
}

var batches = mapJob{batch: 100, want: func(child int) string {
	return `{"Items":` + array(100, func(i int) string { return plainItem(100*child + i) }) + `}`
}}

var allFail = failing(1, new(atomic.Bool))

func array(n int, element func(int) string) string {
	elements := make([]string, n)
	for i := range elements {
		elements[i] = element(i)
	}
	return "[" + strings.Join(elements, ",") + "]"
}

// single times one execution that has no Map Run.
func single(t *trial, states, input, want string) error {
	e, err := mapJob{}.open(t)
	if err != nil {
		return err
	}
	return t.time(run, t.n, func() error {
		x, err := e.Run(t.ctx, parent.StartRequest{Definition: []byte(`{"StartAt":"Top","States":{` + states + `}}`), Input: []byte(input)})
		if err == nil && string(x.Output) != want {
			return fmt.Errorf("it ended %s with %.200q %s %s; want %.200q", x.Status, x.Output, x.Error, x.Cause, want)
		}
		return err
	})
}

func inlineMap(t *trial) error {
	items := array(t.n, plainItem)
	return single(t, `"Top":{"Type":"Map","End":true,"ItemProcessor":{"StartAt":"Do","States":{`+oneTask(function+"echo")+`}}}`, items, items)
}

// inlineLookups has each iteration read from the execution's input, which holds every item.
func inlineLookups(t *trial) error {
	items := array(t.n, plainItem)
	return single(t, `"Top":{"Type":"Map","ItemsPath":"$.items","End":true,"ItemProcessor":{"StartAt":"Do","States":{"Do":{"Type":"Pass","End":true,
		"Parameters":{"item.$":"States.ArrayGetItem($$.Execution.Input.items, $.id)"},"OutputPath":"$.item"}}}}`, `{"items":`+items+`}`, items)
}

// choiceLoop makes four history events a lap, and an execution may have 25,000.
func choiceLoop(t *trial) error {
	return single(t, fmt.Sprintf(`"Top":{"Type":"Pass","Parameters":{"id.$":"States.MathAdd($.id, 1)"},"Next":"More"},
		"More":{"Type":"Choice","Choices":[{"Variable":"$.id","NumericLessThan":%d,"Next":"Top"}],"Default":"Done"},
		"Done":{"Type":"Succeed"}`, t.n), plainItem(0), plainItem(t.n))
}

func serveLambda() { lambda.Start(echo) }

func lambdaMode(t *trial) error {
	return mapJob{
		config: fmt.Sprintf(`functions: {handler: {command: [%q, lambda], mode: lambda, processes: 8}}`, t.self),
		states: oneTask(function + "handler"),
	}.measure(t)
}

func httpInvoke(t *trial) error {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body)
	}))
	defer server.Close()
	return mapJob{
		config: fmt.Sprintf(`connections: {site: {allow: [%q]}}`, server.URL),
		fields: `"MaxConcurrency":256,`,
		states: fmt.Sprintf(`"Do":{"Type":"Task","Resource":"arn:aws:states:::http:invoke","OutputPath":"$.ResponseBody","End":true,
			"Parameters":{"ApiEndpoint":%q,"Method":"POST","RequestBody.$":"$","InvocationConfig":{"ConnectionArn":"site"}}}`, server.URL),
	}.measure(t)
}
