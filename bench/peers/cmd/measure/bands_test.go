package main

import (
	"maps"
	"slices"
	"testing"

	"github.com/samepage-ipc/samepage/bench/peers/results"
)

func TestBandsKeepOnlySteadySlices(t *testing.T) {
	timed := slices.Concat(
		slices.Repeat([]timedSlice{{54, 70, 56, 0}}, minSlices),
		[]timedSlice{{55, 9000, 55, 0}},                              // preempted
		slices.Repeat([]timedSlice{{28, 40, 110, 0}}, 20),            // the floor moved
		slices.Repeat([]timedSlice{{250, 300, 250, 0}}, minSlices-1), // too few
	)
	want := map[string]results.Figure{"50 to 100 ns": {Slices: minSlices + 1, Floor: 55, Time: 70}}
	if got := bands(timed); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestEachLaunchCountsOnce(t *testing.T) {
	timed := slices.Concat(
		slices.Repeat([]timedSlice{{55, 20, 55, 0}}, 30),
		slices.Repeat([]timedSlice{{55, 10, 55, 1}}, 5),
		slices.Repeat([]timedSlice{{55, 12, 55, 2}}, 5),
	)
	want := results.Figure{Slices: 40, Floor: 55, Time: 12, Launches: 3, Fastest: 10, Slowest: 20}
	if got := bands(timed)["50 to 100 ns"]; got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
