package simulation

import (
	"fmt"
	"testing"
)

// TestScenariosThatOnceFailed spells each one out, since a seed's meaning changes with
// the generator. The second round's mishap comes at each durable point in turn.
func TestScenariosThatOnceFailed(t *testing.T) {
	flow := []*step{{kind: kindStandard, name: "Map", times: 2, flows: [][]*step{{{kind: kindTask, name: "Work"}}}}}
	for name, tt := range map[string]struct {
		inBucket bool
		points   int
		rounds   []round
	}{
		"an owner whose disk was full lets go": {false, 8, []round{{mishap: nothing}, {action: redrive, mishap: diskFull, seat: 1}, {action: redrive, mishap: nothing}}},
		"a claim that died blocks no redrive":  {true, 10, []round{{mishap: nothing}, {action: redrive, mishap: kill, seat: 1}}},
	} {
		for point := 1; point <= tt.points; point++ {
			t.Run(fmt.Sprint(name, "/", point), func(t *testing.T) {
				t.Parallel()
				s := &scenario{seed: uint64(point), flow: flow, inBucket: tt.inBucket, failures: 1, rounds: append([]round{}, tt.rounds...)}
				s.rounds[1].after = point
				simulate(t, s)
			})
		}
	}
}
