package api

import (
	"context"
	"maps"
	"slices"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/parent"
)

type tag struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

type tags []tag

const maxTags = 50

func (list tags) check(c *checker) {
	if len(list) > maxTags {
		c.refuse(parent.CodeTooManyTags, "a resource can have at most %d tags", maxTags)
		return
	}
	for _, t := range list {
		c.required("tags.member.key", t.Key, 128)
		c.atMost("tags.member.value", t.Value, 256)
	}
}

func (list tags) asMap() map[string]string {
	m := make(map[string]string, len(list))
	for _, t := range list {
		m[t.Key] = t.Value
	}
	return m
}

type resourceRef struct {
	ResourceArn string `json:"resourceArn"`
}

func (in resourceRef) check(c *checker) {
	c.arn("resourceArn", in.ResourceArn, arn.KindMachine, arn.KindActivity)
}

type tagRequest struct {
	resourceRef
	Tags tags `json:"tags"`
}

func (in tagRequest) check(c *checker) {
	in.resourceRef.check(c)
	in.Tags.check(c)
}

func (s *Server) tagResource(ctx context.Context, in tagRequest) (nothing, error) {
	return nothing{}, s.engine.Tag(ctx, in.ResourceArn, in.Tags.asMap(), nil)
}

type untagRequest struct {
	resourceRef
	TagKeys []string `json:"tagKeys"`
}

func (s *Server) untagResource(ctx context.Context, in untagRequest) (nothing, error) {
	return nothing{}, s.engine.Tag(ctx, in.ResourceArn, nil, in.TagKeys)
}

type tagList struct {
	Tags tags `json:"tags"`
}

func (s *Server) listTags(ctx context.Context, in resourceRef) (out tagList, err error) {
	m, err := s.engine.Tags(ctx, in.ResourceArn)
	for _, key := range slices.Sorted(maps.Keys(m)) {
		out.Tags = append(out.Tags, tag{key, m[key]})
	}
	return out, err
}
