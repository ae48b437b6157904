package api

import (
	"context"
	"time"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/parent"
)

// AWS clients give up after 60 seconds unless told otherwise, so a poll ends just before.
const activityPoll = 55 * time.Second

type createActivityRequest struct {
	Name       string     `json:"name"`
	Tags       tags       `json:"tags"`
	Encryption encryption `json:"encryptionConfiguration"`
}

func (in createActivityRequest) check(c *checker) {
	c.subject = arn.ARN{Kind: arn.KindActivity, Machine: in.Name}.String()
	c.required("name", in.Name, maxName)
	in.Tags.check(c)
	in.Encryption.check(c)
}

type activityReply struct {
	ActivityArn  string `json:"activityArn"`
	Name         string `json:"name,omitzero"`
	CreationDate date   `json:"creationDate"`
}

func (s *Server) createActivity(ctx context.Context, in createActivityRequest) (activityReply, error) {
	a, err := s.engine.CreateActivity(ctx, in.Name, in.Tags.asMap())
	return activityReply{ActivityArn: a.ActivityArn, CreationDate: dateOf(a.CreationDate)}, err
}

type activityRef struct {
	ActivityArn string `json:"activityArn"`
}

func (in activityRef) check(c *checker) { c.arn("activityArn", in.ActivityArn, arn.KindActivity) }

func (s *Server) describeActivity(ctx context.Context, in activityRef) (activityReply, error) {
	a, err := s.engine.Activity(ctx, in.ActivityArn)
	return activityReply{a.ActivityArn, a.Name, dateOf(a.CreationDate)}, err
}

func (s *Server) deleteActivity(ctx context.Context, in activityRef) (nothing, error) {
	if err := s.engine.DeleteActivity(ctx, in.ActivityArn); !refused(err, parent.CodeNoActivity) {
		return nothing{}, err
	}
	return nothing{}, nil
}

type activityList struct {
	Activities []activityReply `json:"activities"`
	NextToken  string          `json:"nextToken,omitzero"`
}

func (s *Server) listActivities(ctx context.Context, in paging) (out activityList, err error) {
	activities, err := s.engine.Activities(ctx)
	if err != nil {
		return out, err
	}
	activities, out.NextToken, err = pageOf(activities, in, "activities", func(a parent.Activity) string { return a.Name })
	for _, a := range activities {
		out.Activities = append(out.Activities, activityReply{a.ActivityArn, a.Name, dateOf(a.CreationDate)})
	}
	return out, err
}

type activityTaskRequest struct {
	activityRef
	WorkerName string `json:"workerName"`
}

func (in activityTaskRequest) check(c *checker) {
	in.activityRef.check(c)
	c.atMost("workerName", in.WorkerName, maxName)
}

type activityTask struct {
	TaskToken string `json:"taskToken,omitzero"`
	Input     string `json:"input,omitzero"`
}

func (s *Server) getActivityTask(ctx context.Context, in activityTaskRequest) (activityTask, error) {
	// An empty answer at once would have workers ask again without a pause.
	if s.draining.Err() != nil {
		return activityTask{}, parent.ErrInterrupted
	}
	ctx, done := s.poll(ctx, activityPoll)
	defer done()
	token, input, err := s.engine.NextActivityTask(ctx, in.ActivityArn, in.WorkerName)
	return activityTask{token, string(input)}, err
}

type taskRef struct {
	TaskToken string `json:"taskToken"`
}

func (in taskRef) check(c *checker) { c.required("taskToken", in.TaskToken, maxTaskToken) }

func (s *Server) sendTaskHeartbeat(ctx context.Context, in taskRef) (nothing, error) {
	return nothing{}, s.engine.ReportTask(ctx, parent.TaskReport{Token: in.TaskToken, Heartbeat: true})
}

type taskSuccess struct {
	taskRef
	Output string `json:"output"`
}

func (in taskSuccess) check(c *checker) {
	in.taskRef.check(c)
	if in.Output == "" {
		c.refuse(parent.CodeInvalidOutput, "Invalid Output: 'the output is empty; send JSON, such as {}'")
	}
}

func (s *Server) sendTaskSuccess(ctx context.Context, in taskSuccess) (nothing, error) {
	return nothing{}, s.engine.ReportTask(ctx, parent.TaskReport{Token: in.TaskToken, Output: []byte(in.Output)})
}

type taskFailure struct {
	taskRef
	errorAndCause
}

func (in taskFailure) check(c *checker) {
	in.taskRef.check(c)
	in.errorAndCause.check(c)
}

func (s *Server) sendTaskFailure(ctx context.Context, in taskFailure) (nothing, error) {
	return nothing{}, s.engine.ReportTask(ctx, parent.TaskReport{Token: in.TaskToken, Error: in.Error, Cause: in.Cause})
}
