package main

import (
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/bench/peers/results"
	"github.com/samepage-ipc/samepage/bench/peers/traffic"
)

func polled(subject string, floor, time float64) results.Row {
	return results.Row{Work: results.Poll, Subject: subject, Bytes: results.Small,
		Bands: map[string]results.Figure{results.Band(floor): {Slices: 9, Floor: floor, Time: time}}}
}

func TestVerdictsFollowTheData(t *testing.T) {
	d := data{results.Results{Rows: []results.Row{
		polled(results.Exclusive, 60, 90), polled(results.Iceoryx2, 62, 270), polled(results.Aeron, 90, 200),
	}}}
	table := d.sections()["targets"]
	for _, want := range []string{
		"| at most 1.3× the floor | 1.50× (floor 50 to 100 ns) | **missed** |",
		"| at least 3× as fast as iceoryx2 | 3.00× (floor 50 to 100 ns) | met |",
		"| at least 1× as fast as Aeron |  | not measured |", // the floors differ
		"| under 0.05% of a core |  | not measured |",        // there is no row
	} {
		if !strings.Contains(table, want) {
			t.Errorf("no %q in:\n%s", want, table)
		}
	}
}

func TestKeysAreJudgedAgainstAeronsMixedRowAtEachFloor(t *testing.T) {
	row := func(work, subject string, near, far float64) results.Row {
		return results.Row{Work: work, Subject: subject, Bytes: traffic.MaxBytes, Bands: map[string]results.Figure{
			results.Bands[1]: {Floor: 60, Time: near},
			results.Bands[2]: {Floor: 280, Time: far},
		}}
	}
	d := data{results.Results{Rows: []results.Row{
		row(results.Mixed, results.Aeron, 20, 30), row(results.Keyed, results.Exclusive, 50, 120),
	}}}
	const want = "Aeron with no keys | 0.400× (floor 50 to 100 ns) | met | 0.250× (floor over 100 ns) |"
	if table := d.sections()["targets"]; !strings.Contains(table, want) {
		t.Errorf("no %q in:\n%s", want, table)
	}
	if text := d.plainText(); !strings.Contains(text, "0.400×") || strings.Contains(text, "not measured") {
		t.Errorf("the terminal should show just the measured target:\n%s", text)
	}
}

func TestFillChangesOnlyMarkedText(t *testing.T) {
	sections := map[string]string{"a": "new\n"}
	got, err := fill("before\n<!-- begin a -->\nold\n<!-- end a -->\nafter\n", sections)
	if want := "before\n<!-- begin a -->\n\nnew\n\n<!-- end a -->\nafter\n"; got != want || err != nil {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
	for _, page := range []string{"<!-- begin b --><!-- end b -->", "<!-- begin a -->prose<!-- begin b --><!-- end b -->"} {
		if _, err := fill(page, sections); err == nil {
			t.Errorf("%q was accepted", page)
		}
	}
}
