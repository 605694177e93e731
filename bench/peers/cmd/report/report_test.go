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

func runOf(rows ...results.Row) run { return run{results.Results{Rows: rows}} }

func expectLines(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(text, line) {
			t.Errorf("no %q in:\n%s", line, text)
		}
	}
}

func TestOnlyFiguresAtLikeFloorsAreCompared(t *testing.T) {
	r := runOf(polled(results.Exclusive, 60, 90), polled(results.Iceoryx2, 62, 270), polled(results.Aeron, 90, 200))
	table := r.pageText()["comparisons"]
	expectLines(t, table, "| 90.0 ns | iceoryx2 | 270 ns | 3.00× faster | 60.0 ns |")
	for _, subject := range []string{results.Aeron, results.Socket} { // an unlike floor, and no row
		if strings.Contains(table, subject) {
			t.Errorf("%s is compared in:\n%s", subject, table)
		}
	}
}

func TestKeysAreComparedWithAeronsMixedRowAtTheMiddleFloor(t *testing.T) {
	row := func(work, subject string, near, far float64) results.Row {
		return results.Row{Work: work, Subject: subject, Bytes: traffic.MaxBytes, Bands: map[string]results.Figure{
			results.Bands[1]: {Floor: 60, Time: near},
			results.Bands[2]: {Floor: 280, Time: far},
		}}
	}
	r := runOf(row(results.Mixed, results.Aeron, 20, 30), row(results.Keyed, results.Exclusive, 50, 120))
	expectLines(t, r.pageText()["comparisons"], "| 20.0 M/s | Aeron | 50.0 M/s | 2.50× slower | 60.0 ns |")
	if text := r.terminalText(); !strings.Contains(text, "2.50× slower") || strings.Contains(text, "Polling") {
		t.Errorf("the terminal should show just what was measured:\n%s", text)
	}
}

func TestFramesAreComparedWhateverTheirFloors(t *testing.T) {
	frames := func(subject string, floor, time float64) results.Row {
		row := polled(subject, floor, time)
		row.Work = results.Block
		row.Bytes = results.Frame
		return row
	}
	page := runOf(frames(results.Python, 30, 5e5), frames(results.Queue, 70, 2e7)).pageText()
	expectLines(t, page["frames"], "| samepage Python | 500 µs |  |", "| multiprocessing.Queue | 20.0 ms | 40.0× faster |")
	expectLines(t, page["blocking"], "no such figures")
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
