package latency

import (
	"slices"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

func TestSlicesAreKeptAndBandedByTheirFloors(t *testing.T) {
	results := newResults([]subject{{name: "row", kind: Latency}, floorSubject})
	add := func(count int, oneWay time.Duration, before, after float64) {
		for range count {
			results.add(0, slice{count: 10, elapsed: 20 * oneWay, floorBefore: before, floorAfter: after, allocs: 10})
		}
	}
	add(minBandSlices, 90, 58, 62)
	add(minBandSlices, 5000, 60, 250) // the floor jumped
	add(minBandSlices-1, 40, 28, 28)  // too few
	add(minBandSlices, 500, 250, 250)
	report := results.report()

	testkit.Equal(t, "bands", len(report.Bands), 2)
	testkit.Equal(t, "first band", report.Bands[0],
		Band{Name: "50 to 100 ns", Slices: minBandSlices, Floor: 60, FloorP10: 60, FloorP90: 60})
	row := report.Rows[0]
	testkit.Equal(t, "middle band", row.Bands["50 to 100 ns"],
		Figures{Slices: minBandSlices, Messages: 20 * minBandSlices, Mean: 90, Floor: 60, Ratio: 1.5})
	testkit.Equal(t, "ratio in the top band", row.Bands["over 100 ns"].Ratio, 2)
	testkit.Equal(t, "all slices", row.All.Slices, 4*minBandSlices-1)
	testkit.Equal(t, "allocations", row.AllocsPerMessage, 0.5)
}

func TestPercentilesAndMeansComeFromDifferentSlices(t *testing.T) {
	results := newResults([]subject{{name: "row", kind: Latency}})
	results.add(0, slice{count: 10, elapsed: 2000})
	roundTrips := slices.Concat(slices.Repeat([]int64{300}, 190), slices.Repeat([]int64{1000}, 10))
	results.add(0, slice{count: len(roundTrips), elapsed: time.Second, times: roundTrips})

	testkit.Equal(t, "figures", results.report().Rows[0].All,
		Figures{Slices: 1, Messages: 20, Mean: 100, Samples: 200, P50: 150, P99: 500})
}
