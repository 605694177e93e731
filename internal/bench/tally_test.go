package bench

import (
	"slices"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

func TestSlicesAreKeptAndBandedByTheirFloors(t *testing.T) {
	tally := newTally([]subject{{name: "row", kind: Latency}, floorSubject})
	add := func(times int, oneWay time.Duration, before, after float64) {
		for range times {
			tally.add(0, slice{count: 10, elapsed: 20 * oneWay, floorBefore: before, floorAfter: after, allocs: 10})
		}
	}
	add(minSlices, 90, 58, 62)
	add(minSlices, 5000, 60, 250) // the floor jumped
	add(minSlices-1, 40, 28, 28)  // too few
	add(minSlices, 500, 250, 250)
	report := tally.report()

	testkit.Equal(t, "bands", len(report.Bands), 2)
	testkit.Equal(t, "first band", report.Bands[0],
		Band{Name: "50 to 100 ns", Slices: minSlices, Floor: 60, FloorP10: 60, FloorP90: 60})
	row := report.Rows[0]
	testkit.Equal(t, "middle band", row.Bands["50 to 100 ns"],
		Figures{Slices: minSlices, Messages: 20 * minSlices, Mean: 90, Floor: 60, Ratio: 1.5})
	testkit.Equal(t, "ratio in the top band", row.Bands["over 100 ns"].Ratio, 2)
	testkit.Equal(t, "all slices", row.All.Slices, 4*minSlices-1)
	testkit.Equal(t, "allocations", row.AllocsPerMessage, 0.5)
}

func TestPercentilesAndMeansComeFromDifferentSlices(t *testing.T) {
	tally := newTally([]subject{{name: "row", kind: Latency}})
	tally.add(0, slice{count: 10, elapsed: 2000})
	roundTrips := slices.Concat(slices.Repeat([]int64{300}, 190), slices.Repeat([]int64{1000}, 10))
	tally.add(0, slice{count: len(roundTrips), elapsed: time.Second, times: roundTrips})

	testkit.Equal(t, "figures", tally.report().Rows[0].All,
		Figures{Slices: 1, Messages: 20, Mean: 100, Samples: 200, P50: 150, P99: 500})
}

func TestCheckSeesEveryByte(t *testing.T) {
	payload := make([]byte, touched)
	fill(payload, 7)
	testkit.OK(t, check(payload, 7))
	for i := range payload {
		payload[i] ^= 1
		if check(payload, 7) == nil {
			t.Errorf("a change to byte %d went unseen", i)
		}
		payload[i] ^= 1
	}
}
