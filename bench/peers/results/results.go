// Package results is the file that cmd/measure writes and cmd/report reads.
package results

import (
	"math"
	"slices"
)

// The kinds of work.
const (
	Poll     = "poll"     // half a round trip, polling
	Stream   = "stream"   // time per message, lossless, single calls
	Mixed    = "mixed"    // the same with a different size each time
	Keyed    = "keyed"    // those sizes, over many keys in random order
	Batch    = "batch"    // time per message, lossless, in batches of 64
	Block    = "block"    // half a round trip, blocking
	Fanout   = "fanout"   // a round trip through several subscribers
	Paced    = "paced"    // from the intended send time to the receiver, at 1 kHz
	Paced20k = "paced20k" // the same at 20 kHz
	Idle     = "idle"     // a connected pair with a blocked receiver
	Start    = "start"    // from starting a sender until its first message is received
)

// The subjects.
const (
	Exclusive = "samepage Exclusive"
	Default   = "samepage"
	Iceoryx2  = "iceoryx2"
	Aeron     = "Aeron"
	Iceoryx   = "iceoryx"
	Zenoh     = "zenoh"
	ZenohSHM  = "zenoh SHM"
	Socket    = "Unix socket"
	Pipe      = "pipe"
	Futex     = "bare futex"
	Ring      = "bare ring"
	BatchRing = "bare batched ring"

	C              = "samepage C"
	Crossing       = "crossing into Go"
	Python         = "samepage Python"
	Iceoryx2Python = "iceoryx2 Python"
	Queue          = "multiprocessing.Queue"
)

// The payload sizes.
const (
	Small = 64
	Large = 4 << 20
	Huge  = 64 << 20
	Frame = 1920 * 1080 * 3
)

// Results is one run.
type Results struct {
	Date     string    `json:"date"`
	Machine  string    `json:"machine"`
	CPUs     [2]int    `json:"cpus"`
	Seconds  int       `json:"seconds"`
	Load     string    `json:"load_before"`
	Subjects []Subject `json:"subjects"`
	Rows     []Row     `json:"rows"`
}

// Subject is what was measured, or why it was not.
type Subject struct {
	Name     string `json:"name"`
	Version  string `json:"version,omitempty"`
	Settings string `json:"settings"`
	Absent   string `json:"absent,omitempty"`
}

// Row is one subject at one kind of work.
type Row struct {
	Work        string `json:"work"`
	Subject     string `json:"subject"`
	Bytes       int    `json:"bytes"` // the largest, if they vary
	Subscribers int    `json:"subscribers,omitempty"`
	// Slices counts all that ran, including those that fell in no band.
	Slices int               `json:"slices,omitempty"`
	Bands  map[string]Figure `json:"bands,omitempty"`
	// Work whose time does not depend on the floor has these in place of bands.
	P50         float64 `json:"p50_ns,omitempty"`
	P99         float64 `json:"p99_ns,omitempty"`
	CPUPercent  float64 `json:"cpu_percent,omitempty"`
	SharedBytes float64 `json:"shared_bytes,omitempty"`
}

// Figure is the medians of a row's slices in one band.
type Figure struct {
	Slices int     `json:"slices"`
	Floor  float64 `json:"floor_ns"`
	Time   float64 `json:"ns"`
	// If the slices came from several launches, Time is the median of each one's
	// median, and these are their number and range.
	Launches int     `json:"launches,omitempty"`
	Fastest  float64 `json:"fastest_ns,omitempty"`
	Slowest  float64 `json:"slowest_ns,omitempty"`
}

// Bands names the ranges of floors, in order.
var Bands = []string{"under 50 ns", "50 to 100 ns", "over 100 ns"}

// Band returns the band of a floor.
func Band(floor float64) string {
	switch {
	case floor < 50:
		return Bands[0]
	case floor < 100:
		return Bands[1]
	}
	return Bands[2]
}

// Alike reports whether times taken at two floors can be compared.
func Alike(a, b float64) bool { return max(a, b) <= 1.15*min(a, b) }

// Quantile returns the nearest-rank quantile q of values, which it sorts.
func Quantile(values []float64, q float64) float64 {
	slices.Sort(values)
	return values[max(0, int(math.Ceil(q*float64(len(values))))-1)]
}
