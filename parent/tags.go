package parent

import (
	"context"
	"maps"

	"github.com/maprun/maprun/internal/arn"
)

const maxTags = 50

func checkTags(tags map[string]string) error {
	if len(tags) > maxTags {
		return refuse(CodeTooManyTags, "a resource can have at most %d tags", maxTags)
	}
	return nil
}

func retag(tags *map[string]string, set map[string]string, remove []string) error {
	if *tags == nil {
		*tags = map[string]string{}
	}
	maps.Copy(*tags, set)
	for _, key := range remove {
		delete(*tags, key)
	}
	return checkTags(*tags)
}

func isActivity(resource string) bool {
	a, _ := arn.Parse(resource)
	return a.Kind == arn.KindActivity
}

// untaggable words a missing machine or activity as AWS's calls on tags do.
func untaggable(resource string, err error) error {
	if refused(err, CodeNoMachine) || refused(err, CodeNoActivity) {
		return refuse(CodeNotFound, "Resource not found: '%s'", resource)
	}
	return err
}

// Tags returns the tags of a machine or an activity.
func (e *Engine) Tags(ctx context.Context, resource string) (map[string]string, error) {
	if isActivity(resource) {
		a, err := e.Activity(ctx, resource)
		return a.Tags, untaggable(resource, err)
	}
	m, err := e.Machine(ctx, resource)
	return m.Tags, untaggable(resource, err)
}

// Tag sets and removes tags of a machine or an activity.
func (e *Engine) Tag(ctx context.Context, resource string, set map[string]string, remove []string) (err error) {
	if isActivity(resource) {
		err = e.changeActivity(ctx, resource, func(a *Activity) (*Activity, error) { return a, retag(&a.Tags, set, remove) })
	} else {
		_, err = e.changeMachine(ctx, resource, func(m *registration) (*registration, error) { return m, retag(&m.Tags, set, remove) })
	}
	return untaggable(resource, err)
}
