package asl

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/maprun/maprun/internal/expr"
)

// builtInErrors are the names that a mistyped "States." name is held against.
var builtInErrors = []string{
	"States.ALL", "States.BranchFailed", "States.DataLimitExceeded", "States.ExceedToleratedFailureThreshold",
	"States.HeartbeatTimeout", "States.IntrinsicFailure", "States.ItemReaderFailed", "States.NoChoiceMatched",
	"States.ParameterPathFailure", "States.Permissions", "States.QueryEvaluationError", "States.ReferencePathConflict",
	"States.ResultPathMatchFailure", "States.ResultWriterFailed", "States.Runtime", "States.TaskFailed", "States.Timeout",
}

func (c *compiler) retriers(n *node) []Retrier {
	var retriers []Retrier
	nodes := c.elements(n)
	for i, n := range nodes {
		o := c.object(n)
		if o == nil {
			continue
		}
		o.comment()
		retriers = append(retriers, Retrier{
			Errors:      c.errorNames(o, i == len(nodes)-1),
			Interval:    c.duration(o.take("IntervalSeconds"), c.fineSeconds(), time.Second),
			MaxAttempts: int(c.literal(o.take("MaxAttempts"), bounds{max: maxSeconds}, 3)),
			BackoffRate: c.literal(o.take("BackoffRate"), bounds{min: 1, max: math.MaxFloat64, fractional: true}, 2),
			MaxDelay:    c.duration(o.take("MaxDelaySeconds"), bounds{min: 1, max: 31_622_400}, 0),
			FullJitter:  c.oneOf(o.take("JitterStrategy"), "NONE", "FULL", "NONE") == "FULL",
		})
		o.close()
	}
	return retriers
}

func (c *compiler) catchers(n *node) []Catcher {
	var catchers []Catcher
	nodes := c.elements(n)
	for i, n := range nodes {
		o := c.object(n)
		if o == nil {
			continue
		}
		o.comment()
		to := c.passOn(o, expr.Allow{ErrorOutput: true})
		catchers = append(catchers, Catcher{
			Errors:     c.errorNames(o, i == len(nodes)-1),
			ResultPath: c.resultPath(o.jsonPathOnly("ResultPath")),
			Next:       to.next,
			Output:     to.output,
			Assign:     to.assign,
		})
		o.close()
	}
	return catchers
}

func (c *compiler) errorNames(o *object, last bool) []string {
	var names []string
	nodes := c.someElements(o.require("ErrorEquals"))
	for _, n := range nodes {
		name, _ := c.text(n)
		if name == "States.ALL" && (len(nodes) > 1 || !last) {
			c.refuse(n, "States.ALL must appear alone and at end of list")
		}
		if strings.HasPrefix(name, "States.") && !slices.Contains(builtInErrors, name) {
			if hint := c.hint(name, builtInErrors); hint != "" {
				c.refuse(n, "No error is named '%s'%s", name, hint)
			}
		}
		names = append(names, name)
	}
	return names
}
