package console

import (
	"testing"
	"time"

	"github.com/maprun/maprun/parent"
)

// steady is a run that ended 100 items in each of its first ten seconds, and has 3,000 to go.
func steady(start time.Time) parent.MapRun {
	run := parent.MapRun{Status: parent.Running, ItemCounts: parent.Counts{Succeeded: 1000, Running: 10, Pending: 2990, Total: 4000}}
	for i := range int64(11) {
		run.Throughput = append(run.Throughput, parent.Sample{Time: start.Add(time.Duration(i) * time.Second), Ended: 100 * i})
	}
	return run
}

func TestPaceAndChartShowAStall(t *testing.T) {
	start := time.Unix(1_800_000_000, 0)
	for _, tt := range []struct {
		after         time.Duration
		pace          pace
		columns, busy int
	}{
		{10 * time.Second, pace{"100", "30 s"}, 10, 10},
		{40 * time.Second, pace{"3.23", "15m 31s"}, 40, 10},
		{400 * time.Hour, pace{"0.0000694", "over a year"}, 48, 1},
	} {
		run, now := steady(start), start.Add(tt.after)
		c, busy := throughputChart(run, now), 0
		for _, column := range c.Columns {
			if column.Height > 0 {
				busy++
			}
		}
		if got := paceOf(run, now); got != tt.pace || len(c.Columns) != tt.columns || busy != tt.busy {
			t.Errorf("after %v: %v, and %d of %d columns busy; want %+v", tt.after, got, busy, len(c.Columns), tt)
		}
	}
}

func TestProgressNeitherHidesAFailureNorEndsEarly(t *testing.T) {
	b := progress(parent.Counts{Succeeded: 999_998, Failed: 1, Running: 1, Total: 1_000_000})
	if failed := b.Shares[1]; b.Percent != 99 || failed.Status != parent.Failed || failed.Width < 0.5 || failed.X+failed.Width > 100 {
		t.Errorf("got %+v", b)
	}
}
