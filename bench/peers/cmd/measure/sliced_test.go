package main

import (
	"maps"
	"slices"
	"testing"

	"github.com/samepage-ipc/samepage/bench/peers/results"
)

func TestBandsKeepOnlySteadySlices(t *testing.T) {
	timed := slices.Concat(
		slices.Repeat([]timedSlice{{54, 70, 56}}, minSlices),
		[]timedSlice{{55, 9000, 55}},                              // preempted
		slices.Repeat([]timedSlice{{28, 40, 110}}, 20),            // the floor moved
		slices.Repeat([]timedSlice{{250, 300, 250}}, minSlices-1), // too few
	)
	want := map[string]results.Figure{"50 to 100 ns": {Slices: minSlices + 1, Floor: 55, Time: 70}}
	if got := bands(timed); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
