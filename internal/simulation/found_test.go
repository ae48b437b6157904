package simulation

import (
	"fmt"
	"slices"
	"testing"
)

// TestScenariosThatOnceFailed spells each one out, since a seed's meaning changes with
// the generator. One round's mishap comes at each durable point in turn.
func TestScenariosThatOnceFailed(t *testing.T) {
	work := [][]*step{{{kind: kindTask, name: "Work"}}}
	standard := []*step{{kind: kindStandard, name: "Map", times: 2, flows: work}}
	express := []*step{{kind: kindExpress, name: "Map", times: 12, limit: 4, flows: work}}
	for name, tt := range map[string]struct {
		scenario
		swept, points int
	}{
		"an owner whose disk was full lets go": {scenario{flow: standard, failures: 1, rounds: []round{
			{mishap: nothing}, {action: redrive, mishap: diskFull, seat: 1}, {action: redrive, mishap: nothing}}}, 1, 7},
		"a claim that died blocks no redrive": {scenario{flow: standard, failures: 1, inBucket: true, rounds: []round{
			{mishap: nothing}, {action: redrive, mishap: kill, seat: 1}}}, 1, 6},
		"a stopped run's workers are waited for after a crash": {scenario{flow: express, rounds: []round{
			{mishap: stop, hasty: true}, {action: redrive, mishap: powerCut, after: 1}, {action: redrive, mishap: nothing}}}, 0, 14},
	} {
		for point := 1; point <= tt.points; point++ {
			t.Run(fmt.Sprint(name, "/", point), func(t *testing.T) {
				t.Parallel()
				s := tt.scenario
				s.seed, s.rounds = uint64(point), slices.Clone(s.rounds)
				s.rounds[tt.swept].after = point
				simulate(t, &s)
			})
		}
	}
}
