package latency

// A Report is the result of a benchmark. All times are in nanoseconds.
type Report struct {
	Go      string    `json:"go"`   // version, system and architecture
	CPUs    [2]int    `json:"cpus"` // the driver's and the echo's
	Seconds float64   `json:"seconds"`
	Bands   []Band    `json:"bands"` // those that any row has figures for
	Rows    []Row     `json:"rows"`
	Skipped []Skipped `json:"skipped"`
}

// A Band is a range of floors. A wide gap between FloorP10 and FloorP90 means
// that the host switched between several floors within it.
type Band struct {
	Name     string  `json:"name"`
	Slices   int     `json:"slices"`
	Floor    float64 `json:"floor_ns"` // the median
	FloorP10 float64 `json:"floor_p10_ns"`
	FloorP90 float64 `json:"floor_p90_ns"`
}

// A Kind says what a row measures.
type Kind string

// The kinds.
const (
	Latency    Kind = "latency"    // half a round trip, back to back
	Throughput Kind = "throughput" // time per message of a one-way stream
	Paced      Kind = "paced"      // from the intended send time to the receiver, at 1 kHz
)

// messagesPerIteration returns how many messages one iteration of a loop moves.
func (k Kind) messagesPerIteration() int {
	if k == Latency {
		return 2
	}
	return 1
}

// A Row is the result for one subject.
type Row struct {
	Name             string             `json:"name"`
	Kind             Kind               `json:"kind"`
	Bytes            int                `json:"bytes"`
	AllocsPerMessage float64            `json:"allocs_per_message"`            // both processes
	CPUPercent       float64            `json:"receiver_cpu_percent,omitzero"` // of one CPU; Paced only
	All              Figures            `json:"all"`                           // every slice, whatever its floors
	Bands            map[string]Figures `json:"bands"`                         // by Band.Name
}

// Figures sum up some of a row's slices. A figure that does not apply, or that has
// too few samples behind it, is zero.
type Figures struct {
	Slices    int     `json:"slices"`   // behind the mean
	Messages  int     `json:"messages"` // in those slices
	Mean      float64 `json:"mean_ns"`
	PerSecond float64 `json:"messages_per_second,omitzero"`
	Floor     float64 `json:"floor_ns,omitzero"`       // the median
	Ratio     float64 `json:"ratio_to_floor,omitzero"` // the median of each slice's mean over its own floor
	Samples   int64   `json:"samples,omitzero"`        // behind the percentiles
	P50       float64 `json:"p50_ns,omitzero"`
	P99       float64 `json:"p99_ns,omitzero"`
	P999      float64 `json:"p99_9_ns,omitzero"`
}

// Skipped names rows that could not be measured on this machine.
type Skipped struct {
	Names  []string `json:"names"`
	Reason string   `json:"reason"`
}
