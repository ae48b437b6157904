package resource

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"
	"github.com/aws/smithy-go"

	"github.com/maprun/maprun/internal/config"
	"github.com/maprun/maprun/internal/task"
)

const errorLambdaClient = "Lambda.SdkClientException"

// An awsFunction is a function that the config places on AWS Lambda.
type awsFunction struct {
	name     string // or ARN
	settings config.Function
	cfg      *config.Config
	gate     *task.Gate

	mu         sync.Mutex
	clients    map[string]*lambda.Client // by run-user
	transports []*http.Transport
}

func newAWSFunction(name string, cfg *config.Config) *awsFunction {
	settings := cfg.Functions[name]
	return &awsFunction{
		name:     cmp.Or(settings.AWS.ARN, name),
		settings: settings,
		cfg:      cfg,
		gate:     newGate(settings.Processes, settings.Rate),
		clients:  map[string]*lambda.Client{},
	}
}

// client signs in as the run-user if there are users, and never as the server then.
func (f *awsFunction) client(ctx context.Context, user string) (*lambda.Client, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if c := f.clients[user]; c != nil {
		return c, nil
	}
	parsed, _ := arn.Parse(f.name) // a bare name has no region
	options := []func(*awsconfig.LoadOptions) error{awsconfig.WithRegion(cmp.Or(f.settings.AWS.Region, parsed.Region))}
	if user != "" || len(f.cfg.Users) > 0 {
		creds, err := f.cfg.UserCredentials(user)
		if err != nil {
			return nil, err
		}
		if creds.Profile != "" {
			options = append(options, awsconfig.WithSharedConfigProfile(creds.Profile))
		} else {
			options = append(options, awsconfig.WithCredentialsProvider(
				credentials.NewStaticCredentialsProvider(creds.AccessKey, creds.SecretKey, creds.SessionToken)))
		}
	}
	loaded, err := awsconfig.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return nil, err
	}
	if loaded.Region == "" {
		return nil, errors.New("no region is set; give aws.region in the function's config")
	}
	transport := newTransport()
	if sdk, ok := loaded.HTTPClient.(interface{ GetTransport() *http.Transport }); ok {
		transport.TLSClientConfig = sdk.GetTransport().TLSClientConfig // for AWS_CA_BUNDLE
	}
	f.transports = append(f.transports, transport)
	f.clients[user] = lambda.NewFromConfig(loaded, func(o *lambda.Options) {
		o.HTTPClient = &http.Client{Transport: transport, CheckRedirect: noRedirect}
		o.Retryer = aws.NopRetryer{} // retries are the definition's to make, and count towards the rate
		if endpoint := f.settings.AWS.Endpoint; endpoint != "" {
			o.BaseEndpoint = &endpoint
		}
	})
	return f.clients[user], nil
}

func (f *awsFunction) invoke(ctx context.Context, t *task.Task, in invocation) (r task.Result, version string) {
	if !f.gate.Enter(ctx) {
		return task.Result{Unstarted: true}, ""
	}
	defer f.gate.Leave()
	request := &lambda.InvokeInput{FunctionName: &f.name, Payload: in.payload, InvocationType: types.InvocationType(in.kind)}
	if _, pinned := splitFunction(f.name); pinned == "" && in.qualifier != "" {
		request.Qualifier = &in.qualifier
	}
	if in.clientContext != "" {
		request.ClientContext = &in.clientContext
	}
	if in.kind == "" || in.kind == synchronous {
		request.LogType = types.LogTypeTail
	}
	r = within(ctx, t.TimeLimit(f.settings.Timeout), func(ctx context.Context) task.Result {
		client, err := f.client(ctx, t.User)
		if err != nil {
			return task.Failure(errorLambdaClient, "call %s: %v", f.name, err)
		}
		reply, err := client.Invoke(ctx, request)
		if err != nil {
			return lambdaFailure(err)
		}
		version = cmp.Or(aws.ToString(reply.ExecutedVersion), "$LATEST")
		var r task.Result
		if reply.FunctionError != nil {
			r = task.Reported(reply.Payload)
		} else {
			r = t.Printed(reply.Payload)
		}
		log, _ := base64.StdEncoding.DecodeString(aws.ToString(reply.LogResult))
		r.Log = strings.ToValidUTF8(string(log), "\uFFFD")
		return r
	})
	return r, version
}

func lambdaFailure(err error) task.Result {
	refusal, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return task.Failure(errorLambdaClient, "%v", err)
	}
	name := "Lambda.AWSLambdaException"
	if code := refusal.ErrorCode(); strings.HasSuffix(code, "Exception") {
		name = "Lambda." + code
	}
	return task.Failure(name, "%v", refusal)
}

func (f *awsFunction) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, transport := range f.transports {
		transport.CloseIdleConnections()
	}
}
